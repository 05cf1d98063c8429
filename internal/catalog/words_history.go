package catalog

// The kinds of the words that only history prints.
const (
	HistoryStepWord = "A step, in history"
	OutcomeWord     = "How an incident has ended, in history"
)

func historyWords() []Word {
	return []Word{
		{"HandedOver", HistoryStepWord, "The agent has set RemediationNeeded to True."},
		{"CameBack", HistoryStepWord, "The fault had cleared, and came back within two minutes. That is one incident."},
		{"RestartedByOther", HistoryStepWord, "A person, systemd or a watchdog restarted the kubelet or the runtime during the incident."},
		{"Found", HistoryStepWord, "The agent named the fault."},
		{"Cleared", HistoryStepWord, "The finding cleared."},
		{"LastSeen", HistoryStepWord, "The last time that an agent recorded the fault, which may have lasted longer."},
		{"cured", OutcomeWord, "A step of the agent's was verified as the cure."},
		{"repaired", OutcomeWord, "It cleared just after a step of the agent's, which was not verified as the cure."},
		{"recovered", OutcomeWord, "It cleared with no repair, restart or reboot: by itself, or by a fix that the agent cannot see."},
		{"restarted", OutcomeWord, "It cleared just after someone else restarted the kubelet or the runtime."},
		{"rebooted", OutcomeWord, "It cleared just after a reboot. As a step, it is the reboot itself."},
		{"deleted", OutcomeWord, "The node was deleted while it lasted."},
		{"unseen", OutcomeWord, "It ended while no agent watched."},
		{"ongoing", OutcomeWord, "It had not ended when its agent last wrote."},
	}
}
