# The image that you built and pushed. There is no public one.
image: ""
imagePullSecrets: []
# The API server as nodes reach it with no Service proxy, such as https://api.example:6443.
apiServer: ""
# auto, on or off: keep a record of each incident, for 'nodeagent history'. auto is on wherever the agent is confined.
history: auto
# off, dry-run or on.
repair: "off"
# auto, on or off: test the node with a pod of the agent's own, in the namespace nodeagent-canary.
# auto is on wherever the agent is confined.
canary: auto
# Never or IfNotPresent. docs/install.md says when to choose the second.
canaryPullPolicy: Never
# off, dry-run or on: taint a node that cannot start pods.
quarantine: "off"
# off or on: delete a tainted node's stuck pods, where they lose nothing. It needs quarantine.
movePods: "off"
# Hold each agent to its own node. It is left out before Kubernetes 1.30, where canary, quarantine and movePods cannot be on.
confinement: true
# Add OpenShift's SCC, and use a port that is open between its nodes.
openshift: false
# Run as super_t, the SELinux type that Bottlerocket lets talk to systemd.
bottlerocket: false
# Lift AppArmor's default profile, which keeps pods off D-Bus.
apparmor: false
# Mount RKE2's kubelet log.
rke2: false
# Serve metrics on the node's address, with a PodMonitor, alerts and a dashboard.
monitoring: false
# Labels by which your Prometheus selects the PodMonitor and the alerts.
monitoringLabels: {}
# Where your people can read the folder docs, if not in the project's repository. The alerts' runbook_url starts with it.
runbookURL: ""
# config.yaml, as docs/configuration.md has it.
config: {}
# More files beside it, by name, such as node-problem-detector's rules.
configFiles: {}
extraArgs: []
# More variables for the agent, as in a pod's spec: [{name: NO_PROXY, value: api.example}].
env: []
podLabels: {}
podAnnotations: {}
# Nothing watches a node that these three keep the agent off.
nodeSelector: {}
affinity: {}
tolerations:
  - operator: Exists
# With a lower class, or "" for none, a node under pressure may evict the agent.
priorityClassName: system-node-critical
# Replaces the DaemonSet's own, a tenth of the nodes at a time, if set. It cannot surge.
updateStrategy: {}
# Replaces the DaemonSet's own, if set.
resources: {}
