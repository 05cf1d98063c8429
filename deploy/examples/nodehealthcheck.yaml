# Has medik8s reboot a worker that a kubelet restart cannot cure. As for a
# MachineHealthCheck, never list SystemPodProblem or Unknown.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: nodeagent
spec:
  selector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  minHealthy: 90%
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    namespace: openshift-workload-availability
  unhealthyConditions:
    - {type: SystemdProblem, status: "True", duration: 15m}
    - {type: PodCgroupProblem, status: "True", duration: 1h}
