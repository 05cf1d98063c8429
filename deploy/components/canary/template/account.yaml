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
