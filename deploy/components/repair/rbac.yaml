# The agent reads its node's pause and the fleet's just before it acts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-repair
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
  name: nodeagent-repair
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-repair}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-repair
  namespace: nodeagent
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-repair
  namespace: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-repair}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
