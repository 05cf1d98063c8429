apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent
  namespace: nodeagent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # This marker allows nothing. The policies know the agent by it, whatever an overlay names the account.
  - apiGroups: [nodeagent]
    resources: [agents]
    verbs: [confine]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
---
# Events about a node must be in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-events
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-events
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-events}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
