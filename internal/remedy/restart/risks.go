package restart

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A risk is a hold that a policy may ignore. It holds if it is seen, and also if it could not be checked.
type risk struct {
	code remedy.HoldCode
	sign Sign
	// danger is a format for what was seen.
	danger string
	// question is what the check would answer, and fix what a person can do if it cannot.
	question, fix string
}

func (c *candidate) firstRisk(risks []risk) *remedy.Hold {
	// A hold's message is clipped, and the advice at its end must survive.
	const longestDetail = 200
	for _, risk := range risks {
		ignore := ". To go on regardless, add " + string(risk.code) + " to repair.ignore"
		switch {
		case slices.Contains(c.Policy.Ignore, risk.code):
		case risk.sign.Seen != "":
			return newHold(risk.code, fmt.Sprintf(risk.danger, text.Clip(risk.sign.Seen, longestDetail))+ignore)
		case risk.sign.Unknown != "":
			why := text.Clip(risk.sign.Unknown, longestDetail)
			return newHold(risk.code, "could not check "+risk.question+": "+why+". "+risk.fix+ignore)
		}
	}
	return nil
}

// unchecked lists the risks of the action that could not be checked.
func (c *candidate) unchecked() []string {
	var risks []risk
	if c.action.name == catalog.RestartRuntime {
		risks = c.runtimeRisks()
	}
	if c.action.name == catalog.RestartKubelet || c.takesKubeletAlong() {
		risks = append(risks, c.kubeletRisks()...)
	}
	codes := []string{}
	for _, risk := range risks {
		if risk.sign.Unknown != "" && !slices.Contains(codes, string(risk.code)) {
			codes = append(codes, string(risk.code))
		}
	}
	return codes
}

func kubeletRisky(c *candidate) *remedy.Hold { return c.firstRisk(c.kubeletRisks()) }

func (c *candidate) kubeletRisks() []risk {
	var controlPlane Sign
	controlPlaneUnits := []string{"k3s.service", "rke2-server.service", "snap.microk8s.daemon-kubelite.service"}
	if unit := c.Evidence.Kubelet.Unit; slices.Contains(controlPlaneUnits, unit) {
		controlPlane.Seen = unit
	}
	return []risk{
		{
			code: DevicePods, sign: c.devicePods(), danger: "a new kubelet may reject pods that hold devices: %s",
			question: "whether pods hold devices", fix: "Let the agent reach the API server, or restart the kubelet by hand",
		},
		{code: ControlPlaneUnit, sign: controlPlane, danger: "%s also runs the control plane"},
		inotifyRisk("kubelet", c.survey.Kubelet),
		configRisk("kubelet", c.survey.Kubelet),
	}
}

// devicePods counts only pods that run. One that waits for a device holds none yet.
func (c *candidate) devicePods() Sign {
	var pods []string
	for _, pod := range c.Evidence.Pods.All {
		if pod.Devices != "" && pod.Active() && pod.Running {
			pods = append(pods, pod.FullName()+" ("+pod.Devices+")")
		}
	}
	if len(pods) > 0 || c.Evidence.Pods.Known {
		return Sign{Seen: text.List(pods, 3)}
	}
	// The kubelet forgets a pod's devices only when it next gives one out. A pod with no cgroup has gone.
	devices, cgroups := c.survey.Kubelet.Devices, c.Evidence.Cgroups
	for _, uid := range slices.Sorted(maps.Keys(devices.Holders)) {
		if cgroups.Present[uid] || cgroups.Unreadable != nil {
			pods = append(pods, uid+" ("+devices.Holders[uid]+")")
		}
	}
	return Sign{Seen: text.List(pods, 3), Unknown: devices.Unknown}
}

func inotifyRisk(noun string, risks Risks) risk {
	return risk{
		code: NoInotify, sign: risks.NoInotify, danger: "%s, so a new " + noun + " might not start",
		question: "whether a new " + noun + " could use inotify", fix: "Allow the agent that system call",
	}
}

func configRisk(noun string, risks Risks) risk {
	fix := "Look over its config, and restart the " + noun + " by hand"
	return risk{
		code: ConfigChanged, sign: risks.ConfigChanged, danger: "%s since the " + noun + " started, and a restart would apply that. " + fix,
		question: "for edits since the " + noun + " started", fix: fix,
	}
}
