# 'make deploy' and the chart put the names of repair.systemPods here. With kustomize alone, patch them in.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-system-pods-dry-run
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [kube-proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-system-pods-dry-run
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-system-pods-dry-run}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
