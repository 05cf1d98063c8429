apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-canary
  namespace: nodeagent-canary
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [apps]
    resources: [daemonsets]
    # The list finds a template that an overlay has renamed.
    verbs: [get, list]
  # This marker allows nothing. The policy nodeagent-canary-namespace finds the role by it, wherever an overlay has put the role.
  - apiGroups: [nodeagent]
    resources: [canaries]
    verbs: [confine]
