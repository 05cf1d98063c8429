# Replaces an OpenShift worker that a kubelet restart cannot cure. The timeouts
# outlast the agent's own attempts. Never list SystemPodProblem or Unknown here:
# a bad release, or a removed mount, would then replace the whole fleet.
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: nodeagent
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machine-role: worker
  maxUnhealthy: 1
  unhealthyConditions:
    - {type: SystemdProblem, status: "True", timeout: 15m}
    - {type: PodCgroupProblem, status: "True", timeout: 1h}
