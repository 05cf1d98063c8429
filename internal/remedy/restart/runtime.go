package restart

import (
	"slices"

	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

func runtimeInactive(c *candidate) *remedy.Hold {
	switch runtime, risks := c.Evidence.Runtime, c.survey.Risks; {
	case runtime.Unit == "":
		return newHold(RuntimeStopped, "the runtime has no unit of its own that the agent knows")
	case runtime.State != "active" || runtime.Started.IsZero() || risks.Inactive:
		return newHold(RuntimeStopped, runtime.Unit+" is not known to be active, and the agent never starts it")
	case risks.Suspended:
		return newHold(RuntimeStopped, "someone has frozen the unit. Run 'systemctl thaw "+runtime.Unit+"'")
	}
	return nil
}

func runtimeYoung(c *candidate) *remedy.Hold {
	if c.Evidence.Now.Sub(c.Evidence.Runtime.Started) < YoungKubelet || c.survey.Risks.JustStarted {
		return newHold(RuntimeYoung, "the runtime is under 30 s old")
	}
	return nil
}

func runtimeRisky(c *candidate) *remedy.Hold {
	risks := c.survey.Risks
	if risks.StopsContainers != "" {
		return newHold(StopsContainers, "a restart may stop every container, since "+risks.StopsContainers)
	}
	return c.firstRisk(c.runtimeRisks())
}

func (c *candidate) runtimeRisks() []risk {
	risks := c.survey.Risks
	others := slices.DeleteFunc(slices.Clone(risks.Dependents), func(unit string) bool { return unit == c.Evidence.Kubelet.Unit })
	return []risk{
		{code: DependentUnits, sign: Sign{Seen: text.List(others, 3)}, danger: "systemd would also restart %s"},
		// Both runtimes watch the CNI's config folder, and do not serve pods without that watch.
		inotifyRisk("runtime", risks),
		configRisk("runtime", risks),
	}
}

// takesKubeletAlong reports whether systemd would restart the kubelet with the runtime, as on OpenShift.
func (c *candidate) takesKubeletAlong() bool {
	return slices.Contains(c.survey.Risks.Dependents, c.Evidence.Kubelet.Unit)
}

func ifKubeletRestartsToo(kubeletCheck check) check {
	return func(c *candidate) *remedy.Hold {
		hold := kubeletCheck(c)
		if hold == nil || !c.takesKubeletAlong() {
			return nil
		}
		return &remedy.Hold{Code: hold.Code, Message: "systemd would restart the kubelet too, and " + hold.Message}
	}
}
