# Needs the confinement component, and goes before the openshift one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [template, policy.yaml, rbac.yaml]
patches:
  - target: {kind: DaemonSet, name: nodeagent}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --canary=on}
