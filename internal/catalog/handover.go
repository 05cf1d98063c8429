package catalog

// RemediationNeeded is True while the agent has handed the node over. It follows a taint, and no finding feeds it.
const RemediationNeeded Condition = "RemediationNeeded"

// Its reasons, for True and for False.
const (
	CuresExhausted Reason = "CuresExhausted"
	NotHandedOver  Reason = "NotHandedOver"
)

// HandOverHoldWord is the kind of the holds that only a hand-over has.
const HandOverHoldWord = "What holds a hand-over"

func handOverWords() []Word {
	return []Word{
		{Reason(RemediationNeeded), "A condition", "It is True while the agent has given up on a tainted node, so that a health check or a person " +
			"reboots or replaces it. It is never True for a fault that other nodes share."},
		{CuresExhausted, "The reason of RemediationNeeded", "The node is tainted, its test still fails and passes elsewhere, and no remedy is left. " +
			"The condition's message says what was tried. Drain and reboot the node, or replace it."},
		{NotHandedOver, HealthyWord, "The agent asks for no reboot and no new machine. The node's other conditions say whether it is well."},
		{"HandOverHeld", StepWord, "No remedy is left for a tainted node, and something keeps RemediationNeeded False. The message names it."},
		{"HandOverDryRun", StepWord, "In a real run the agent would have set RemediationNeeded to True."},
		{"RebootDidNotCure", StepWord, "The node was handed over and has rebooted, and its test still fails. Replace it, or repair it by hand."},
		{"NoWitness", HandOverHoldWord, "No other node has passed the same test, so the fault may be shared. A witness needs the canary."},
		{"RebootedAlready", HandOverHoldWord, "The node was handed over within handOver.cooldown, and has rebooted since. Repair it by hand."},
	}
}
