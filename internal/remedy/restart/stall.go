package restart

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// wantsStacks reports whether only the kubelet's stacks can tell what went wrong.
func (c *candidate) wantsStacks() bool { return c.finding.Reason == catalog.KubeletStalled }

// awaitedPlugin returns the resource of the device plugin that a stalled kubelet
// waits for, if any. Deleting the pod that asked for the device does not end that wait.
func (s *situation) awaitedPlugin(f engine.Finding) string {
	var first evidence.Pod
	for _, pod := range s.Evidence.Pods.All {
		waits := pod.Devices != "" && pod.Phase == "Pending" && pod.Admitted.IsZero()
		if waits && f.Reason == catalog.KubeletStalled && (first.Devices == "" || pod.Created.Before(first.Created)) {
			first = pod
		}
	}
	return first.Devices
}

// pluginHangsAgain allows one restart for a plugin that stays broken. Each would
// free the kubelet only until the next pod asks for the device.
func pluginHangsAgain(c *candidate) *remedy.Hold {
	const soon = time.Hour
	plugin := c.awaitedPlugin(c.finding)
	for _, attempt := range c.State.without(Withdrawn, NotSent) {
		age := c.Now.Since(attempt.At)
		if plugin != "" && attempt.Plugin == plugin && age < c.Policy.Window && age-c.faultAge() < soon {
			return newHold(PluginHangsAgain, "the device plugin of "+plugin+" has stalled the kubelet again since its restart. "+
				"Restart or remove the plugin's pod on this node, which also frees the kubelet")
		}
	}
	return nil
}

// mayBlameKubeletForRuntime reports whether a runtime that hangs would look like this fault. The
// kubelet reports such a runtime only when its calls time out, after two minutes, and stays Ready until then.
func (c *candidate) mayBlameKubeletForRuntime() bool {
	return c.action.name == catalog.RestartKubelet && (c.wantsStacks() || c.trial) && c.Evidence.Runtime.Unit != ""
}

func runtimeHangs(c *candidate) *remedy.Hold {
	if c.survey.RuntimeHangs {
		return newHold(RuntimeHangs, c.Evidence.Runtime.Unit+" does not answer the kubelet, and a new kubelet could not start without it")
	}
	return nil
}

// mayBeStallingAgain reports whether a pod waits for admission, though not yet for long enough to be a finding.
func (a *Attempt) mayBeStallingAgain(s *situation) bool {
	const usualWait = 5 * time.Second
	return a.Reason == catalog.KubeletStalled && slices.ContainsFunc(s.Waiters, func(w engine.Waiter) bool {
		return w.Stage == evidence.StageAdmission && s.Evidence.Now.Sub(w.Since) >= usualWait
	})
}
