apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-canary
  namespace: nodeagent-canary
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-canary}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
---
# The agent reads the size of the fleet from its DaemonSet, to spread the canaries' runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-canary-fleet
  namespace: nodeagent
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [nodeagent]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-canary-fleet
  namespace: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-canary-fleet}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
