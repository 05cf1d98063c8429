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
  # A dry run has slots of its own, which no real run counts. The agent makes them with PUT, whose name RBAC can see.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, update, delete]
    resourceNames: [
      dry-run-quarantine-0, dry-run-quarantine-1, dry-run-quarantine-2, dry-run-quarantine-3, dry-run-quarantine-4,
      dry-run-quarantine-5, dry-run-quarantine-6, dry-run-quarantine-7, dry-run-quarantine-8, dry-run-quarantine-9,
      dry-run-quarantine-10, dry-run-quarantine-11, dry-run-quarantine-12, dry-run-quarantine-13, dry-run-quarantine-14,
      dry-run-quarantine-15, dry-run-quarantine-16, dry-run-quarantine-17, dry-run-quarantine-18, dry-run-quarantine-19,
      dry-run-quarantine-20, dry-run-quarantine-21, dry-run-quarantine-22, dry-run-quarantine-23, dry-run-quarantine-24,
      dry-run-quarantine-25, dry-run-quarantine-26, dry-run-quarantine-27, dry-run-quarantine-28, dry-run-quarantine-29,
      dry-run-quarantine-30, dry-run-quarantine-31, dry-run-quarantine-32, dry-run-quarantine-33, dry-run-quarantine-34,
      dry-run-quarantine-35, dry-run-quarantine-36, dry-run-quarantine-37, dry-run-quarantine-38, dry-run-quarantine-39,
      dry-run-quarantine-40, dry-run-quarantine-41, dry-run-quarantine-42, dry-run-quarantine-43, dry-run-quarantine-44,
      dry-run-quarantine-45, dry-run-quarantine-46, dry-run-quarantine-47, dry-run-quarantine-48, dry-run-quarantine-49,
      dry-run-quarantine-50, dry-run-quarantine-51, dry-run-quarantine-52, dry-run-quarantine-53, dry-run-quarantine-54,
      dry-run-quarantine-55, dry-run-quarantine-56, dry-run-quarantine-57, dry-run-quarantine-58, dry-run-quarantine-59,
      dry-run-quarantine-60, dry-run-quarantine-61, dry-run-quarantine-62, dry-run-quarantine-63, dry-run-quarantine-64,
      dry-run-quarantine-65, dry-run-quarantine-66, dry-run-quarantine-67, dry-run-quarantine-68, dry-run-quarantine-69,
      dry-run-quarantine-70, dry-run-quarantine-71, dry-run-quarantine-72, dry-run-quarantine-73, dry-run-quarantine-74,
      dry-run-quarantine-75, dry-run-quarantine-76, dry-run-quarantine-77, dry-run-quarantine-78, dry-run-quarantine-79,
      dry-run-quarantine-80, dry-run-quarantine-81, dry-run-quarantine-82, dry-run-quarantine-83, dry-run-quarantine-84,
      dry-run-quarantine-85, dry-run-quarantine-86, dry-run-quarantine-87, dry-run-quarantine-88, dry-run-quarantine-89,
      dry-run-quarantine-90, dry-run-quarantine-91, dry-run-quarantine-92, dry-run-quarantine-93, dry-run-quarantine-94,
      dry-run-quarantine-95, dry-run-quarantine-96, dry-run-quarantine-97, dry-run-quarantine-98, dry-run-quarantine-99,
    ]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-quarantine-read
  namespace: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-quarantine-read}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
