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
  # The agent calls its canary by the Service, once that lists it.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  # This marker allows nothing. The policy nodeagent-canary-namespace finds the role by it, wherever an overlay has put the role.
  - apiGroups: [nodeagent]
    resources: [canaries]
    verbs: [confine]
