package config

import (
	"slices"

	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

func (d document) checkRepair(p restart.Policy) error {
	if len(p.Actions) == 0 {
		return d.at("repair", "actions").errorf("name at least one of %v, or set --repair=off", restart.Actions())
	}
	for i, action := range p.Actions {
		if !slices.Contains(restart.Actions(), action) {
			return d.at("repair", "actions", index(i)).errorf("there is no action %q: choose from %v", action, restart.Actions())
		}
	}
	for i, reason := range p.AlsoRepair {
		if !restart.Repairable(reason) {
			return d.at("repair", "alsoRepair", index(i)).errorf(
				"%q cannot be repaired: name a reason of PodCgroupProblem, SystemdProblem or KubeletSyncProblem", reason)
		}
	}
	for i, code := range p.Ignore {
		if !slices.Contains(restart.Ignorable(), code) {
			return d.at("repair", "ignore", index(i)).errorf("%q cannot be ignored: choose from %v", code, restart.Ignorable())
		}
	}
	const maxSlots, maxAttempts = 100, 100
	switch {
	case p.Slots > maxSlots:
		return d.at("repair", "slots").errorf("a node that waits for a slot reads all of them: give %d or fewer", maxSlots)
	case p.MaxAttempts > maxAttempts:
		return d.at("repair", "maxAttempts").errorf("give %d or fewer", maxAttempts)
	case p.SlotHold < p.VerifyTimeout+p.Settle:
		return d.at("repair", "slotHold").errorf("it must be at least verifyTimeout plus settle")
	}
	return nil
}
