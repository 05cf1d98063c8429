package config

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy/handover"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

func checkRepair(l location, p restart.Policy) error {
	if len(p.Actions) == 0 {
		return l.at("actions").errorf("name at least one of %v, or set --repair=off", restart.Actions())
	}
	for i, action := range p.Actions {
		if !slices.Contains(restart.Actions(), action) {
			return l.at("actions", index(i)).errorf("there is no action %q: choose from %v", action, restart.Actions())
		}
	}
	for i, reason := range p.AlsoRepair {
		if !restart.Repairable(reason) {
			return l.at("alsoRepair", index(i)).errorf(
				"%q cannot be repaired: name a reason of PodCgroupProblem, SystemdProblem or KubeletSyncProblem", reason)
		}
	}
	for i, code := range p.Ignore {
		if !slices.Contains(restart.Ignorable(), code) {
			return l.at("ignore", index(i)).errorf("%q cannot be ignored: choose from %v", code, restart.Ignorable())
		}
	}
	if err := checkSystemPods(l.at("systemPods"), p); err != nil {
		return err
	}
	const maxSlots, maxAttempts = 100, 100
	switch {
	case p.Slots > maxSlots:
		return l.at("slots").errorf("a node that waits for a slot reads all of them: give %d or fewer", maxSlots)
	case p.MaxAttempts > maxAttempts:
		return l.at("maxAttempts").errorf("give %d or fewer", maxAttempts)
	case p.SlotHold < p.VerifyTimeout+p.Settle:
		return l.at("slotHold").errorf("it must be at least verifyTimeout plus settle")
	}
	return nil
}

// checkSystemPods allows only real names, since the installer puts them into a policy's expression.
func checkSystemPods(l location, p restart.Policy) error {
	const most = 50
	switch count := len(p.SystemPods); {
	case count > most:
		return l.errorf("%d DaemonSets are over the limit of %d", count, most)
	case count == 0 && slices.Contains(p.Actions, catalog.ReplaceSystemPod):
		return l.errorf("name at least one DaemonSet, or take %s out of repair.actions", catalog.ReplaceSystemPod)
	}
	for i, set := range p.SystemPods {
		switch entry := l.at(index(i)); {
		case set.Namespace == "" || set.Name == "":
			return entry.errorf("give both keys, as in {namespace: kube-system, daemonSet: kube-proxy}")
		case validation.IsDNS1123Label(set.Namespace) != nil:
			return entry.at("namespace").errorf("%.80q is not a namespace's name: write it in full, with no pattern", set.Namespace)
		case validation.IsDNS1123Subdomain(set.Name) != nil:
			return entry.at("daemonSet").errorf("%.80q is not a DaemonSet's name: write it in full, with no pattern", set.Name)
		case slices.Contains(p.SystemPods[:i], set):
			return entry.errorf("%s is listed twice: remove one", set)
		}
	}
	return nil
}

func checkHandOver(l location, p handover.Policy) error {
	if p.After < 20*time.Second {
		return l.at("after").errorf("a node could be handed over before its first remedy has begun: give 20s or more")
	}
	return nil
}

func checkCanary(l location, f file) error {
	if period := f.Canary.Period; period != 0 && period < time.Minute {
		return l.at("period").errorf("each run costs the API server about ten writes: give 1m or more, or leave it out")
	}
	if f.Canary.Timeout > 9*time.Minute {
		return l.at("timeout").errorf("the kubelet stops a canary after ten minutes: give 9m or less")
	}
	if f.Canary.Timeout <= 2*f.Thresholds.CanaryGrace {
		return l.at("timeout").errorf("it must be more than twice thresholds.canaryGrace, or a canary that hangs with no error is never reported")
	}
	return nil
}

func checkQuarantine(l location, p quarantine.Policy) error {
	const maxMoves = 60
	switch err := p.MaxNodes.Check(); {
	case err != nil:
		return l.at("maxNodes").errorf("%w", err)
	case p.Probation < time.Minute:
		return l.at("probation").errorf("the taint would flap: give 1m or more")
	case p.MaxProbation < p.Probation:
		return l.at("maxProbation").errorf("%s is less than probation: raise it", p.MaxProbation)
	case p.MovesPerMinute > maxMoves:
		return l.at("movesPerMinute").errorf("give %d or fewer", maxMoves)
	}
	return nil
}
