package restart

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

// The reasons not to act.
const (
	NotConfirmed      remedy.HoldCode = "NotConfirmed"
	AwaitingRetry     remedy.HoldCode = "AwaitingRetry"
	MachineConfigBusy remedy.HoldCode = "MachineConfigUpdate"
	SystemdSilent     remedy.HoldCode = "SystemdNotAnswering"
	KubeletStopped    remedy.HoldCode = "KubeletNotActive"
	KubeletYoung      remedy.HoldCode = "KubeletJustStarted"
	RuntimeStopped    remedy.HoldCode = "RuntimeNotActive"
	RuntimeYoung      remedy.HoldCode = "RuntimeJustStarted"
	StopsContainers   remedy.HoldCode = "RestartStopsContainers"
	DependentUnits    remedy.HoldCode = "DependentUnits"
	PluginHangsAgain  remedy.HoldCode = "DevicePluginHangsAgain"
	Overloaded        remedy.HoldCode = "Overloaded"
	StateUnusable     remedy.HoldCode = "StateUnusable"
	DidHarm           remedy.HoldCode = "LastRestartDidHarm"
	TooManyAttempts   remedy.HoldCode = "TooManyAttempts"
	CoolingDown       remedy.HoldCode = "Cooldown"
	NoInotify         remedy.HoldCode = "NoInotify"
	ConfigChanged     remedy.HoldCode = "ConfigChanged"
	DevicePods        remedy.HoldCode = "DevicePods"
	ControlPlaneUnit  remedy.HoldCode = "ControlPlaneUnit"
	APIUnreachable    remedy.HoldCode = "APIUnreachable"
	APIRefused        remedy.HoldCode = "APIRefused"
	OfflineDelay      remedy.HoldCode = "OfflineDelay"
	NoSlot            remedy.HoldCode = "NoSlot"
	RuntimeHangs      remedy.HoldCode = "RuntimeNotAnswering"
	StaticPod         remedy.HoldCode = "StaticPod"
	OnDelete          remedy.HoldCode = "UpdatedOnDelete"
	RollingOut        remedy.HoldCode = "RollingOut"
	PodYoung          remedy.HoldCode = "PodJustStarted"
	CannotReturn      remedy.HoldCode = "PodCouldNotReturn"
	LiveMounts        remedy.HoldCode = "LiveMounts"
	MayNotReplace     remedy.HoldCode = "MayNotReplace"
)

// Ignorable returns the holds that a policy may ignore.
func Ignorable() []remedy.HoldCode {
	return []remedy.HoldCode{NoInotify, ConfigChanged, DevicePods, ControlPlaneUnit, DependentUnits, LiveMounts}
}

const (
	// YoungKubelet is how long a new kubelet gets to take on its pods.
	YoungKubelet = 30 * time.Second
	// twoRetries is the longest that the kubelet takes to try a pod twice more.
	twoRetries = 30 * time.Second
	// longestCooldown only keeps the doubling from overflowing.
	longestCooldown = 10 * 365 * 24 * time.Hour
)

// newHold makes the message safe to print.
func newHold(code remedy.HoldCode, message string) *remedy.Hold {
	return &remedy.Hold{Code: code, Message: text.Quote(message)}
}

// SlotHold returns the hold for an error about a slot, or nil for none.
func SlotHold(err error) *remedy.Hold {
	if err == nil {
		return nil
	}
	if _, taken := errors.AsType[*NoSlotError](err); taken {
		return newHold(NoSlot, err.Error())
	}
	return newHold(APIRefused, err.Error())
}

// A check returns a reason not to act, or nil.
type check func(*candidate) *remedy.Hold

func paused(c *candidate) *remedy.Hold {
	switch cluster := c.survey.Cluster; {
	case cluster.Pause != "":
		return newHold(remedy.Paused, cluster.Pause+". Remove the annotation "+remedy.PauseAnnotation+" to go on")
	case cluster.Err != nil && c.State.Pause != "":
		return newHold(remedy.Paused, c.State.Pause+", when the API server last answered")
	}
	return nil
}

func leaving(c *candidate) *remedy.Hold {
	switch {
	case c.survey.Cluster.Leaving != "":
		return newHold(remedy.NodeLeaving, c.survey.Cluster.Leaving)
	case c.survey.Risks.Stopping || c.survey.Kubelet.Stopping:
		return newHold(remedy.NodeLeaving, "the host is shutting down")
	}
	return nil
}

func updating(c *candidate) *remedy.Hold {
	const patience = 5 * time.Minute
	cluster, booted := c.survey.Cluster, c.Now.Time.Add(-c.Now.Uptime)
	seenInEarlierBoot := c.State.Update.Config == cluster.Update && c.State.Update.Boot != c.Now.Boot
	cordonedInEarlierBoot := !cluster.Cordoned.IsZero() && booted.After(cluster.Cordoned)
	switch {
	case cluster.Update == "":
		return nil
	case !seenInEarlierBoot && !cordonedInEarlierBoot:
		return newHold(MachineConfigBusy, "the machine-config operator is updating the node, and has not rebooted it yet")
	case min(c.faultAge(), c.Now.Uptime) < patience:
		return newHold(MachineConfigBusy, "the machine-config operator is updating the node, and the fault has not lasted five minutes")
	}
	return nil
}

// kubeletInactive holds the runtime's restart too: whoever stopped the kubelet is at work on the node.
func kubeletInactive(c *candidate) *remedy.Hold {
	switch kubelet := c.Evidence.Kubelet; {
	case !c.systemdAnswers() || c.survey.Risks.SystemdSilent || c.survey.Kubelet.SystemdSilent:
		return newHold(SystemdSilent, "systemd or its bus does not answer, and a new "+c.action.noun+" would need both")
	case kubelet.State != "active" || kubelet.Started.IsZero() || c.survey.Kubelet.Inactive:
		return newHold(KubeletStopped, "the kubelet's unit is not known to be active")
	}
	return nil
}

func kubeletYoung(c *candidate) *remedy.Hold {
	if c.kubeletAge() < YoungKubelet || c.survey.Kubelet.JustStarted {
		return newHold(KubeletYoung, "the kubelet is under 30 s old")
	}
	return nil
}

// notSeenNow comes before the holds that end by themselves, which would promise a restart that is not coming.
func notSeenNow(c *candidate) *remedy.Hold {
	seen := !c.finding.Standing
	if c.trial {
		seen = !c.finding.Backlog && (seen || c.canaryFailedAt(c.finding, c.Evidence.Now.Add(-twoRetries)))
	}
	if !seen {
		return newHold(NotConfirmed, "the fault is not seen now, so a cure could not be verified")
	}
	return nil
}

// awaitingRetry holds until the fault has outlived the kubelet's own retry. The fault's age can stand in for the
// count of tries, since some faults are not logged, and a line that comes just after a pod's own text is not trusted.
func awaitingRetry(c *candidate) *remedy.Hold {
	if retried(c.finding) || c.faultAge() >= twoRetries {
		return nil
	}
	return newHold(AwaitingRetry, "the kubelet's own retry may yet get past the fault")
}

// overloaded holds for a kubelet or a runtime that may be merely slow. A new one would have more to do, and no more CPU.
func overloaded(c *candidate) *remedy.Hold {
	looksSlow := c.trial || c.finding.Reason == catalog.KubeletStalled || c.finding.Reason == catalog.RuntimeUnavailable
	if looksSlow && c.Evidence.Host.Overloaded && c.finding.Basis != evidence.OnMeasurement {
		return newHold(Overloaded, "the node's processors are overloaded, so the "+c.action.noun+" may be only slow. Find what takes them")
	}
	return nil
}

// retried reports whether the present kubelet has failed twice at one pod.
func retried(f engine.Finding) bool {
	return !f.Standing && slices.ContainsFunc(f.Victims, func(v engine.Victim) bool { return v.Tries >= 2 })
}

// attemptsLeft enforces the node's own limits.
func attemptsLeft(c *candidate) *remedy.Hold {
	if c.StateErr != nil {
		return newHold(StateUnusable, c.StateErr.Error())
	}
	made := c.State.without(Withdrawn)
	if len(made) == 0 {
		return nil
	}
	last, window := made[len(made)-1], text.Age(c.Policy.Window)
	recent := slices.DeleteFunc(made, func(a Attempt) bool { return c.Now.Since(a.At) >= c.Policy.Window })
	harmed := slices.ContainsFunc(recent, func(a Attempt) bool { return a.Outcome == Harmed })
	recent = slices.DeleteFunc(recent, func(a Attempt) bool { return a.Follows })
	cooldown := remedy.Doubled(c.Policy.Cooldown, len(recent)-1, longestCooldown)
	switch {
	case harmed:
		return newHold(DidHarm, "a restart within "+window+" killed or rejected running pods. Repair the node by hand")
	case c.follows():
		return nil
	case len(recent) >= c.Policy.MaxAttempts:
		restarts := text.Count(len(recent), "restart")
		return newHold(TooManyAttempts, fmt.Sprintf("the node has had %s in %s. Repair it by hand", restarts, window))
	case last.Outcome == Relapsed && last.Reason == c.finding.Reason:
		return nil
	case last.Outcome == Started || c.Now.Since(last.At) < cooldown:
		at := last.At.Time.UTC().Format(time.RFC3339)
		return newHold(CoolingDown, "the last restart was at "+at+", and the next must wait "+text.Age(cooldown))
	}
	return nil
}

// slotAvailable enforces the fleet's limit.
func slotAvailable(c *candidate) *remedy.Hold {
	switch cluster := c.survey.Cluster; {
	case cluster.Err == nil:
		return SlotHold(c.survey.SlotErr)
	case !cluster.Unreachable:
		return newHold(APIRefused, cluster.Err.Error())
	case !c.Offline:
		return newHold(APIUnreachable, "with no API server there is no slot to take, and --repair-offline is not set")
	case c.replacesPod():
		return newHold(APIUnreachable, "with no API server no pod can be deleted")
	case !slices.ContainsFunc(c.finding.Victims, func(v engine.Victim) bool { return v.Static }):
		return newHold(APIUnreachable, "with no API server only a stuck static pod is reason enough")
	case c.offlineWait > 0:
		return newHold(OfflineDelay, "with no API server each node waits a random time first")
	}
	return nil
}
