# With this, medik8s reboots a worker that has had one of three conditions for too long. The agent never
# restarts dbus and never reboots, so SystemdProblem is handed over soon. The other durations outlast its restarts
# of the kubelet and the runtime. With quarantine on, its taint keeps new pods off the node meanwhile.
#
# It acts on a condition alone, and cannot see whether the finding was tested: pods or log text alone can set one,
# above all with the canary off. KubeletSyncProblem may also mean that only some pods fail, as with one damaged image
# or stuck pulls. Remove that line if a reboot is too much for those.
#
# It does nothing while the cluster has a MachineHealthCheck, other than a single one for the condition
# Terminating. Source: medik8s/node-healthcheck-operator, internal/controller/mhc/checker.go.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: nodeagent
spec:
  selector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  # A fault on several nodes at once reboots none. Before the operator's v0.10, write minHealthy: 51% instead.
  # That rounds up, so 90% would never act under ten workers.
  # Source: medik8s/node-healthcheck-operator, internal/controller/nodehealthcheck_controller.go.
  maxUnhealthy: 1
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    namespace: openshift-workload-availability
  # The conditions that can stop new pods, whatever their reason, and never Unknown.
  unhealthyConditions:
    - {type: SystemdProblem, status: "True", duration: 15m}
    - {type: PodCgroupProblem, status: "True", duration: 1h}
    - {type: KubeletSyncProblem, status: "True", duration: 1h}
