apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, quota.yaml, rbac.yaml, config.yaml, daemonset.yaml]
configurations: [names.yaml]
