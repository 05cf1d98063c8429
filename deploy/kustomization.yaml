# The least install, for a cluster of any age. The overlays beside it add more.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
