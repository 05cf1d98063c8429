# OpenShift gives an unprivileged pod a uid from its namespace's range, and refuses any other.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: nodeagent-canary}
    patch: |
      - {op: remove, path: /spec/template/spec/securityContext/runAsUser}
  - target: {kind: Pod, name: nodeagent-selftest}
    patch: |
      - {op: remove, path: /spec/securityContext/runAsUser}
  - target: {kind: Job, name: nodeagent-lift-taints}
    patch: |
      - {op: remove, path: /spec/template/spec/securityContext/runAsUser}
