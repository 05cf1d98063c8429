package restart

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// A Policy is the user's limits on repair.
type Policy struct {
	// Actions are those that the agent may take.
	Actions []catalog.Repair `yaml:"actions"`
	// SystemPods are the DaemonSets whose pods replace-system-pod may delete.
	SystemPods []DaemonSet `yaml:"systemPods"`
	// AlsoRepair adds to the reasons that a restart of the kubelet is known to cure.
	AlsoRepair []catalog.Reason `yaml:"alsoRepair"`
	// Cooldown follows the first attempt in Window, and doubles with each.
	Cooldown    time.Duration `yaml:"cooldown"`
	MaxAttempts int           `yaml:"maxAttempts"`
	Window      time.Duration `yaml:"window"`
	// Slots is how many nodes may be under repair at once, and SlotHold how long
	// one that was not cured keeps its slot.
	Slots    int           `yaml:"slots"`
	SlotHold time.Duration `yaml:"slotHold"`
	// Settle is how long the kubelet and its pods are watched after the stuck ones start.
	Settle        time.Duration `yaml:"settle"`
	VerifyTimeout time.Duration `yaml:"verifyTimeout"`
	// StepGrace is how long the test may go on failing once a trial's pod or unit is back.
	StepGrace time.Duration `yaml:"stepGrace"`
	// OfflineDelay is the longest random wait before acting with no API server.
	OfflineDelay time.Duration     `yaml:"offlineDelay"`
	Ignore       []remedy.HoldCode `yaml:"ignore"`
}

// DefaultPolicy is safe to leave on across a fleet.
func DefaultPolicy() Policy {
	return Policy{
		Actions: []catalog.Repair{catalog.RestartKubelet}, SystemPods: []DaemonSet{{"kube-system", "kube-proxy"}},
		Cooldown: 10 * time.Minute, MaxAttempts: 3, Window: 24 * time.Hour, Slots: 1, SlotHold: 6 * time.Hour,
		Settle: 40 * time.Second, VerifyTimeout: 5 * time.Minute, StepGrace: 30 * time.Second, OfflineDelay: 2 * time.Minute,
	}
}

// Replaceable returns the DaemonSets whose pods the agent needs the right to delete.
func (p Policy) Replaceable() []DaemonSet {
	if !slices.Contains(p.Actions, catalog.ReplaceSystemPod) {
		return nil
	}
	return p.SystemPods
}

// Actions returns those that a policy may list.
func Actions() (names []catalog.Repair) {
	for _, action := range actions() {
		names = append(names, action.name)
	}
	return names
}

// Repairable reports whether a policy may add the reason. It must stop new pods, since a pod that starts is what verifies a restart.
func Repairable(reason catalog.Reason) bool {
	problem, _ := catalog.Lookup(reason)
	return problem.Reason == reason && problem.StopsNewPods()
}
