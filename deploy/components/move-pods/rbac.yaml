# The agent deletes pods and does not evict them, since a policy that is asked about an eviction does not see the pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-move-pods
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # These markers allow nothing. The policies know the agent by the first, whatever an overlay names the account.
  # By the second, the policy of system-pods knows that other pods have a policy of their own.
  - apiGroups: [nodeagent]
    resources: [agents]
    verbs: [confine, move-pods]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-move-pods
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-move-pods}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: nodeagent}
