# The canary's account, which has no rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent-canary
  namespace: nodeagent-canary
automountServiceAccountToken: false
---
# Without a class of its own the canary would get the cluster's default, and might outrank a user's pod.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: nodeagent-canary
description: For nodeagent's canaries, which give way to any other pod.
value: -1000
preemptionPolicy: Never
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-canary
  namespace: nodeagent-canary
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [apps]
    resources: [daemonsets]
    # The list finds a template that an overlay has renamed.
    verbs: [get, list]
  # The policy nodeagent-canary-namespace finds this role by this, wherever an overlay has put it. It allows nothing.
  - apiGroups: [nodeagent]
    resources: [canaries]
    verbs: [confine]
