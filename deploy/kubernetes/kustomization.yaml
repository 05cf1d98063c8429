# Kubernetes 1.30 or later, with each agent held to its own node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
components: [../components/confinement]
