# With this, medik8s reboots a worker that the agent has handed over. That needs quarantine and the canary: see docs/healing.md.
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
  # A worker that is handed over beside another waits for a person. Before the operator's v0.10, write minHealthy: 51% instead.
  # That rounds up, so it allows one worker of three, where 90% would never act under ten.
  # Source: medik8s/node-healthcheck-operator, internal/controller/nodehealthcheck_controller.go.
  maxUnhealthy: 1
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    namespace: openshift-workload-availability
  # The agent has waited for handOver.after already.
  unhealthyConditions:
    - {type: RemediationNeeded, status: "True", duration: 30s}
