apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-quarantine
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # This marker allows nothing. The policies know the agent by it, whatever an overlay names the account.
  - apiGroups: [nodeagent]
    resources: [agents]
    verbs: [confine]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-quarantine
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-quarantine}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
---
# Each tainted node holds a quarantine slot, which is a Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-quarantine
  namespace: nodeagent
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-quarantine
  namespace: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-quarantine}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
