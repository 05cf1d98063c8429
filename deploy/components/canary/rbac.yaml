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
---
# A node whose canary fails chooses witnesses among the other nodes, and reads their answers.
# A test of paths also needs the addresses of a few other nodes, and of cluster DNS's pods there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-witness
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-witness
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-witness}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
---
# It asks them on one of four Leases.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-witness
  namespace: nodeagent
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  # The agent makes them with PUT, whose name RBAC can see. So this gives no right to a slot of another kind.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [witness-0, witness-1, witness-2, witness-3]
    verbs: [create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-witness
  namespace: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-witness}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
