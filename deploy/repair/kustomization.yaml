# Kubernetes 1.30 or later, with repair on.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes]
components: [../components/repair]
