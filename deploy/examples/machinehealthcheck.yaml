# Replaces an OpenShift worker that has had one of three conditions for too long. The agent never
# restarts dbus and never reboots, so SystemdProblem is handed over soon. The other timeouts outlast its restarts
# of the kubelet and the runtime. With quarantine on, its taint keeps new pods off the node meanwhile.
#
# It acts on a condition alone, and cannot see whether the finding was tested: pods or log text alone can set one,
# above all with the canary off. KubeletSyncProblem may also mean that only some pods fail, as with one damaged image
# or stuck pulls. Remove that line if a new machine is too much for those.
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
  # A fault on several nodes at once, such as a bad release of the network plugin, replaces none.
  maxUnhealthy: 1
  # By default it would also delete any machine that takes ten minutes to become a node.
  # Source: openshift/api, machine/v1beta1/types_machinehealthcheck.go.
  # A Machine with no node still counts as unhealthy, so one that is stuck uses up maxUnhealthy, and a Failed one is
  # deleted all the same. Source: openshift/machine-api-operator, pkg/controller/machinehealthcheck.
  nodeStartupTimeout: "0"
  # The conditions that can stop new pods, whatever their reason, and never Unknown. One bad DaemonSet, storage
  # server or removed mount gives the others to node after node, and a new machine cures none.
  unhealthyConditions:
    - {type: SystemdProblem, status: "True", timeout: 15m}
    - {type: PodCgroupProblem, status: "True", timeout: 1h}
    - {type: KubeletSyncProblem, status: "True", timeout: 1h}
