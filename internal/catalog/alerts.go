package catalog

// An Alert is one of the monitoring component's, with its runbook.
type Alert struct {
	Name, Severity string
	// Fires says when, and Advice what to do.
	Fires, Advice string
}

// Alerts returns them all, those that page first.
func Alerts() []Alert {
	const byReason = "Run 'nodeagent status NODE' for the cause and its fix, and 'nodeagent history NODE' for what the agent has tried."
	return []Alert{
		{"NodeCannotStartPods", "critical", "One node has had PodCgroupProblem, SystemdProblem or KubeletSyncProblem for 5 minutes.",
			byReason + " Cordon the node if it has no taint."},
		{"NodePodsCannotWork", "critical", "One node has had PodNetworkProblem or ProbesFailing for 5 minutes.",
			byReason + " Its running pods are hit too, so drain it if the fix is not quick."},
		{"ClusterCannotStartPods", "critical", "A test has failed for 2 minutes on a node and on its witnesses. It fires once for each reason, in place of the nodes' own alerts.",
			"Nothing is done to the nodes. 'nodeagent status' shows what they have in common. Look at a zone, a pool of addresses, a registry, cluster DNS or a DaemonSet that has just changed."},
		{"NodeHandedOver", "critical", "The agent has given up on a tainted node, and RemediationNeeded is True.",
			"'nodeagent history NODE' shows what was tried. Run 'nodeagent collect NODE' for the post-mortem. Then drain and reboot the node, or replace it, unless a health check does."},
		{"NodeAgentQuarantineCapReached", "critical", "For 5 minutes a cap has kept sick nodes open, so they attract pods.",
			"'nodeagent status' lists them. Fix what they share, cordon them, or raise maxNodes."},
		{"NodeCannotMountVolumes", "warning", "One node has had PodVolumeProblem for 15 minutes.", byReason},
		{"NodeCannotStopPods", "warning", "One node has had PodTerminationProblem for 15 minutes.", byReason},
		{"NodeSystemPodProblem", "warning", "One node has had SystemPodProblem for 15 minutes.", "'nodeagent status NODE' names the pod. Read its log."},
		{"NodeAgentRepairFailed", "warning", "Within the hour, a step of a repair did harm, or did not cure a fault that it is known to.",
			"Read 'nodeagent history NODE', and fix the node by hand. It may still hold its repair slot."},
		{"NodeAgentRepairSlotStuck", "warning", "A node has held a repair slot for 15 minutes with no cure, or has waited 30 for one.",
			"'nodeagent status' shows the holder. Fix it. When you trust repair again, run " +
				"'kubectl delete lease --namespace nodeagent repair-0 repair-control-plane --ignore-not-found'."},
		{"NodeAgentTaintAbandoned", "warning", "A node has had the taint for 10 minutes, and no agent that would lift it. It needs kube-state-metrics.",
			"Bring its agent back, or run 'nodeagent cleanup --only-quarantine'."},
		{"NodeAgentSilent", "warning", "No agent has watched a node for 10 minutes, so its conditions are stale. Silence it for nodes that you keep the agent off.",
			"Describe the agent's pod there. If it hangs in ContainerCreating, the node has one of the agent's own faults: run 'nodeagent check' on it."},
		{"NodeAgentPodsMissing", "warning", "Pods of the agent's have been refused or unscheduled for 15 minutes.", "The DaemonSet's events say why."},
		{"NodeAgentCannotTell", "warning", "An agent has lost a source, or could not write its conditions or its history, for 15 minutes.",
			"Run 'nodeagent selftest NODE', which gives the fix."},
		{"NodeAgentCanaryCannotTell", "warning", "Canaries have had no answer for an hour, so only measurements can lead to an action.",
			"Run 'nodeagent selftest'. Look for a quota, a webhook or a missing image."},
		{"NodeAgentConfigRefused", "warning", "Agents refuse their config. They keep the last good one, and a new agent would not start.",
			"Try it with 'kubectl get configmap --namespace nodeagent nodeagent --output yaml | nodeagent config validate -'."},
		{"NodeAgentTainted", "info", "The agent has tainted a node, to keep new pods off it.",
			"Nothing, unless it lasts: the taint goes when the test passes. To keep the agent's hands off a node, annotate it with nodeagent/pause-repair."},
		{"NodeAgentMovedPods", "info", "Within 15 minutes the agent has deleted pods that never started on a tainted node.",
			"Check that their replacements found room."},
		{"NodeAgentRepairStarted", "info", "Within 15 minutes the agent has replaced a system pod, or restarted the runtime or the kubelet.",
			"Nothing: another alert follows if that does not cure. 'nodeagent history' shows whether it recurs."},
		{"NodeAgentTestAlert", "as asked", "Someone has run 'nodeagent selftest --alert' within 5 minutes.", "Nothing. The alerts reach you."},
	}
}
