# The policy on taints has a folder of its own, since hooks/ builds on it too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [policy.yaml]
