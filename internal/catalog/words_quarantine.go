package catalog

// QuarantineHoldWord is the kind of the holds that only a quarantine has. It shares Paused and NodeLeaving with repair.
const QuarantineHoldWord = "What holds a quarantine"

func quarantineWords() []Word {
	return []Word{
		{"QuarantineHeld", StepWord, "Something stands in the way of a taint, a move or a release. The message names it."},
		{"QuarantineDryRun", StepWord, "In a real run the agent would have tainted the node, moved a pod or lifted the taint. The message says which."},
		{"Quarantined", StepWord, "The node cannot start pods, so the agent has tainted it. Running pods stay."},
		{"PodMoved", StepWord, "The agent has deleted a stuck pod of a tainted node, so that its ReplicaSet makes another elsewhere."},
		{"QuarantineProbation", StepWord, "The taint is off so that a new pod can verify the recovery. It returns if a test fails again."},
		{"QuarantineLifted", StepWord, "The quarantine is over. The message says what verified the recovery, or why else it ended."},
		{"LogOnly", QuarantineHoldWord, "Only pods or the log show the fault. A taint needs a failed canary or a measurement, and none can be had."},
		{"AwaitingCanary", QuarantineHoldWord, "Pods are stuck, and the canary has yet to show that the fault is the node's."},
		{"AwaitingWitness", QuarantineHoldWord, "The canary fails, and other nodes have yet to show whether theirs do too."},
		{"SharedFault", QuarantineHoldWord, "The same test fails on other nodes. Closing this one would only send its pods to them."},
		{"NotSeenNow", QuarantineHoldWord, "The problem has not cleared, but nothing shows it at this moment."},
		{"FleetSizeUnknown", QuarantineHoldWord, "No DaemonSet of the agent's tells the fleet's size. Set quarantine.maxNodes to a number."},
		{"OnlyNode", QuarantineHoldWord, "No other node can take pods, in the fleet or in a pool or zone that has a cap. The agent never taints the last that can."},
		{"CapReached", QuarantineHoldWord, "Other nodes fill the cap of the fleet, or of this node's pool or zone. Look for a fault that they share in 'nodeagent status'."},
		{"RequestFailed", QuarantineHoldWord, "The API server refused a request of the quarantine's, or did not answer. The message says which."},
	}
}
