# The default install, for Kubernetes 1.30 or later: confined, and with the canary. An older cluster takes base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes]
components: [components/canary]
