apiVersion: v1
kind: Namespace
metadata:
  name: nodeagent
  labels:
    # Pod Security has no level between baseline and privileged for host mounts.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
    security.openshift.io/scc.podSecurityLabelSync: "false"
  annotations:
    # A cluster's default node selector would keep the agent off the control plane.
    openshift.io/node-selector: ""
    scheduler.alpha.kubernetes.io/node-selector: ""
