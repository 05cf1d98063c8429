# The agent deletes pods and does not evict them, since a policy that is asked about an eviction does not see the pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-system-pods
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  # These markers allow nothing. The policies know the agent by the first, whatever an overlay names the account.
  # By the second, the policy of move-pods knows that DaemonSets' pods have a policy of their own.
  - apiGroups: [nodeagent]
    resources: [agents]
    verbs: [confine, replace-system-pods]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-system-pods
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-system-pods}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
