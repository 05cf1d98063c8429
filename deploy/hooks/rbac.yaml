apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent-lift-taints
  namespace: nodeagent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-lift-taints
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-lift-taints
  namespace: nodeagent
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  # RBAC has no patterns, so this names every quarantine slot.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [delete]
    resourceNames: [
      quarantine-0, quarantine-1, quarantine-2, quarantine-3, quarantine-4, quarantine-5, quarantine-6, quarantine-7, quarantine-8, quarantine-9,
      quarantine-10, quarantine-11, quarantine-12, quarantine-13, quarantine-14, quarantine-15, quarantine-16, quarantine-17, quarantine-18, quarantine-19,
      quarantine-20, quarantine-21, quarantine-22, quarantine-23, quarantine-24, quarantine-25, quarantine-26, quarantine-27, quarantine-28, quarantine-29,
      quarantine-30, quarantine-31, quarantine-32, quarantine-33, quarantine-34, quarantine-35, quarantine-36, quarantine-37, quarantine-38, quarantine-39,
      quarantine-40, quarantine-41, quarantine-42, quarantine-43, quarantine-44, quarantine-45, quarantine-46, quarantine-47, quarantine-48, quarantine-49,
      quarantine-50, quarantine-51, quarantine-52, quarantine-53, quarantine-54, quarantine-55, quarantine-56, quarantine-57, quarantine-58, quarantine-59,
      quarantine-60, quarantine-61, quarantine-62, quarantine-63, quarantine-64, quarantine-65, quarantine-66, quarantine-67, quarantine-68, quarantine-69,
      quarantine-70, quarantine-71, quarantine-72, quarantine-73, quarantine-74, quarantine-75, quarantine-76, quarantine-77, quarantine-78, quarantine-79,
      quarantine-80, quarantine-81, quarantine-82, quarantine-83, quarantine-84, quarantine-85, quarantine-86, quarantine-87, quarantine-88, quarantine-89,
      quarantine-90, quarantine-91, quarantine-92, quarantine-93, quarantine-94, quarantine-95, quarantine-96, quarantine-97, quarantine-98, quarantine-99,
    ]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-lift-taints
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-lift-taints}
subjects:
  - {kind: ServiceAccount, name: nodeagent-lift-taints, namespace: nodeagent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-lift-taints
  namespace: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-lift-taints}
subjects:
  - {kind: ServiceAccount, name: nodeagent-lift-taints, namespace: nodeagent}
