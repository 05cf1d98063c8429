# Replaces an OpenShift worker that the agent has handed over. That needs quarantine and the canary: see docs/healing.md.
#
# While this exists, medik8s disables every NodeHealthCheck in the cluster, whatever nodes they select.
# Use one or the other. Source: medik8s/node-healthcheck-operator, internal/controller/mhc/checker.go.
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: nodeagent
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machine-role: worker
  # The default is 100%. With this, a worker that is handed over beside another waits for a person.
  maxUnhealthy: 1
  # By default it would also delete any machine that takes ten minutes to become a node.
  # Source: openshift/api, machine/v1beta1/types_machinehealthcheck.go.
  # A Machine with no node still counts as unhealthy, so one that is stuck uses up maxUnhealthy, and a Failed one is
  # deleted all the same. Source: openshift/machine-api-operator, pkg/controller/machinehealthcheck.
  nodeStartupTimeout: "0"
  # The agent has waited for handOver.after already.
  unhealthyConditions:
    - {type: RemediationNeeded, status: "True", timeout: 30s}
