apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent-selftest
  namespace: nodeagent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-selftest
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-selftest
  namespace: nodeagent
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-selftest
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-selftest}
subjects:
  - {kind: ServiceAccount, name: nodeagent-selftest, namespace: nodeagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-selftest
  namespace: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-selftest}
subjects:
  - {kind: ServiceAccount, name: nodeagent-selftest, namespace: nodeagent}
