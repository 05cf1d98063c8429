apiVersion: v1
kind: Namespace
metadata:
  name: nodeagent-canary
  labels:
    pod-security.kubernetes.io/enforce: restricted
    security.openshift.io/scc.podSecurityLabelSync: "false"
  annotations:
    # The policy admits only this image and this name, so they must be the template's. It cannot take the template as its
    # parameter: once such a binding is deleted, the API server never again sees a change to that
    # kind of object until it restarts. Source: kubernetes/kubernetes, issue 130887.
    nodeagent/canary-image: nodeagent
    nodeagent/canary-name: nodeagent-canary
    # With a cluster's default node selector, the other nodes' kubelets would refuse their canaries.
    openshift.io/node-selector: ""
    scheduler.alpha.kubernetes.io/node-selector: ""
