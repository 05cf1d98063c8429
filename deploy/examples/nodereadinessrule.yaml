# With this, node-readiness-controller keeps new pods off a node that has one of three conditions.
# It taints a node whose condition is Unknown or absent too, so delete this rule
# before you remove the agent. It has no cap on the number of nodes, so leave it out where quarantine is on.
#
# It acts on a condition alone, and cannot see whether the finding was tested: pods or log text alone can set one,
# above all with the canary off. KubeletSyncProblem may also mean that only some pods fail, as with one damaged image
# or stuck pulls. Remove that line if a taint is too much for those.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: nodeagent
spec:
  enforcementMode: continuous
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  # The conditions that can stop new pods, whatever their reason.
  conditions:
    - {type: PodCgroupProblem, requiredStatus: "False"}
    - {type: SystemdProblem, requiredStatus: "False"}
    - {type: KubeletSyncProblem, requiredStatus: "False"}
  taint:
    key: readiness.k8s.io/nodeagent
    effect: NoSchedule
