# Each node keeps its history in one ConfigMap. The agent lists only those that have expired,
# and reads the size of the fleet so that the whole fleet does that about once an hour.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-history
  namespace: nodeagent
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [nodeagent]
    verbs: [get]
  # This marker allows nothing. The policy knows the agent by it, whatever an overlay names the account.
  - apiGroups: [nodeagent]
    resources: [histories]
    verbs: [confine]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-history
  namespace: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-history}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
