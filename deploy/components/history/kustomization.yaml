# Needs the confinement component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [policy.yaml, rbac.yaml]
patches:
  - target: {kind: DaemonSet, name: nodeagent}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --history=on}
