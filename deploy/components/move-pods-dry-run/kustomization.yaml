# The flag without the right to delete pods, for use with the quarantine-dry-run component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: nodeagent}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --move-pods=on}
