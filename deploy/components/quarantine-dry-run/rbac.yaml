# The agent reads its node, the fleet's pause and size, and who holds the quarantine slots.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-quarantine-read
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [nodeagent]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-quarantine-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-quarantine-read}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-quarantine-read
  namespace: nodeagent
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [nodeagent]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-quarantine-read
  namespace: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-quarantine-read}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
