package restart

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

func frozenRuntime() engine.Finding {
	return engine.Finding{
		Reason: catalog.RuntimeUnavailable, Condition: catalog.KubeletSyncProblem, Repair: catalog.RestartRuntime,
		Basis: evidence.OnMeasurement, Since: noon().Add(-40 * time.Second),
	}
}

// frozenNode has a frozen runtime, and nothing in the way of its restart.
func frozenNode() situation {
	s := brokenNode()
	s.Evidence.Runtime = evidence.Runtime{Unit: "containerd.service", State: "active", Started: noon().Add(-time.Hour)}
	s.Evidence.Cgroups.Missing, s.Findings, s.Policy.Actions = nil, []engine.Finding{frozenRuntime()}, Actions()
	return s
}

func TestWhichUnitIsRestarted(t *testing.T) {
	const kubelet, containerd = "kubelet.service", "containerd.service"
	onlyKubelet, onlyRuntime := DefaultPolicy().Actions, []catalog.Repair{catalog.RestartRuntime}
	onLog := func(f engine.Finding) engine.Finding {
		f.Basis, f.Repair = evidence.OnLog, catalog.NoRepair
		return f
	}
	for name, test := range map[string]struct {
		finding engine.Finding
		actions []catalog.Repair
		added   bool
		want    string
	}{
		"a stall":                            {stall(), onlyKubelet, false, kubelet},
		"a stall, with only the runtime's":   {stall(), onlyRuntime, false, ""},
		"a stall in the log, though added":   {onLog(stall()), Actions(), true, ""},
		"a frozen runtime, by default":       {frozenRuntime(), onlyKubelet, false, ""},
		"a frozen runtime":                   {frozenRuntime(), Actions(), false, containerd},
		"a frozen runtime that is added":     {frozenRuntime(), onlyKubelet, true, kubelet},
		"added, and with its own action":     {frozenRuntime(), Actions(), true, containerd},
		"a runtime in the log, though added": {onLog(frozenRuntime()), Actions(), true, ""},
	} {
		s := frozenNode()
		s.Findings, s.Policy.Actions = []engine.Finding{test.finding}, test.actions
		if test.added {
			s.Policy.AlsoRepair = []catalog.Reason{test.finding.Reason}
		}
		if result := cmp.Or(s.preview(), &DryRunResult{}); result.Unit != test.want {
			t.Errorf("%s: got %+v", name, result)
		}
	}
}

func TestHoldsOfTheRuntime(t *testing.T) {
	along := func(change func(*candidate)) func(*candidate) {
		return func(c *candidate) {
			c.survey.Risks.Dependents = []string{c.Evidence.Kubelet.Unit}
			change(c)
		}
	}
	device := func(c *candidate) { c.Evidence.Pods.All[0].Devices = gpu }
	youngKubelet := func(c *candidate) { c.survey.Kubelet.JustStarted = true }
	kubeletConfig := func(c *candidate) { c.survey.Kubelet.ConfigChanged.Seen = "changed" }
	for name, test := range map[string]struct {
		want   remedy.HoldCode
		change func(*candidate)
	}{
		"nothing":                {"", func(*candidate) {}},
		"a pause":                {remedy.Paused, func(c *candidate) { c.survey.Cluster.Pause = "by a person" }},
		"a shutdown":             {remedy.NodeLeaving, func(c *candidate) { c.survey.Risks.Stopping = true }},
		"an update":              {MachineConfigBusy, func(c *candidate) { c.survey.Cluster.Update = "new" }},
		"a silent systemd":       {SystemdSilent, func(c *candidate) { c.survey.Risks.SystemdSilent = true }},
		"a stopped kubelet":      {KubeletStopped, func(c *candidate) { c.survey.Kubelet.Inactive = true }},
		"k3s":                    {RuntimeStopped, func(c *candidate) { c.Evidence.Runtime = evidence.Runtime{} }},
		"a stopped runtime":      {RuntimeStopped, func(c *candidate) { c.Evidence.Runtime.State = "inactive" }},
		"stopped since the tick": {RuntimeStopped, func(c *candidate) { c.survey.Risks.Inactive = true }},
		"systemctl freeze":       {RuntimeStopped, func(c *candidate) { c.survey.Risks.Suspended = true }},
		"a young runtime":        {RuntimeYoung, func(c *candidate) { c.Evidence.Runtime.Started = noon().Add(-29 * time.Second) }},
		"a standing finding":     {NotConfirmed, func(c *candidate) { c.finding.Standing = true }},
		"a standing finding, and a young runtime": {NotConfirmed, func(c *candidate) { c.finding.Standing, c.survey.Risks.JustStarted = true, true }},
		"the wrong KillMode":                      {StopsContainers, func(c *candidate) { c.survey.Risks.StopsContainers = "KillMode=mixed" }},
		"Docker":                                  {DependentUnits, func(c *candidate) { c.survey.Risks.Dependents = []string{"docker.service"} }},
		"no inotify":                              {NoInotify, func(c *candidate) { c.survey.Risks.NoInotify.Seen = "used up" }},
		"a new config":                            {ConfigChanged, func(c *candidate) { c.survey.Risks.ConfigChanged.Seen = "changed" }},
		"edits unknown":                           {ConfigChanged, func(c *candidate) { c.survey.Risks.ConfigChanged.Unknown = "no shell" }},
		"the kubelet's turn":                      {CoolingDown, func(c *candidate) { c.tried(Cured, time.Minute) }},
		"no slot":                                 {NoSlot, func(c *candidate) { c.survey.SlotErr = &NoSlotError{} }},

		"a GPU":                            {"", device},
		"a young kubelet":                  {"", youngKubelet},
		"a kubelet's config":               {"", kubeletConfig},
		"OpenShift":                        {"", along(func(*candidate) {})},
		"OpenShift and devices unknown":    {DevicePods, along(func(c *candidate) { c.Evidence.Pods.Known, c.survey.Kubelet.Devices.Unknown = false, "damaged" })},
		"OpenShift and a GPU":              {DevicePods, along(device)},
		"OpenShift and a young kubelet":    {KubeletYoung, along(youngKubelet)},
		"OpenShift and a kubelet's config": {ConfigChanged, along(kubeletConfig)},
	} {
		s := frozenNode()
		c, _ := s.choose()
		test.change(c)
		var got remedy.Hold
		if hold := c.hold(); hold != nil {
			got = *hold
		}
		if got.Code != test.want || strings.Contains(got.Message, "new kubelet") && !c.takesKubeletAlong() {
			t.Errorf("%s: got %+v, want %q", name, got, test.want)
		}
		c.Policy.Ignore = Ignorable()
		mayIgnore := test.want == "" || strings.Contains(got.Message, "repair.ignore")
		if hold := c.hold(); (hold == nil) != mayIgnore {
			t.Errorf("%s: ignoring every risk gave %+v", name, hold)
		}
	}
}

func TestVerificationOfTheRuntime(t *testing.T) {
	containerStarts := func(s *situation) { s.Passed = map[evidence.Stage]time.Time{evidence.StageContainer: s.Evidence.Now} }
	for name, test := range map[string]struct {
		timeline timeline
		want     Outcome
		message  string
	}{
		"a container starts":       {timeline{10: containerStarts}, Cured, "restart of the runtime"},
		"a pod gets only a cgroup": {timeline{10: starts}, Unproven, "no pod"},
		"it freezes again":         {timeline{50: func(s *situation) { s.Findings = []engine.Finding{frozenRuntime()} }}, Failed, "still"},
		"it dies":                  {timeline{10: podRuns, 20: func(s *situation) { s.Evidence.Runtime.State = "failed" }}, Failed, "new runtime"},
		"the kubelet stays down":   {timeline{10: podRuns, 20: kubeletIs("failed")}, Failed, "kubelet does not run"},
		"a container is lost":      {timeline{10: podRuns, 20: func(s *situation) { s.Evidence.Pods.All[0].Restarts++ }}, Harmed, "shop/old"},
		"only the kubelet is new": {timeline{5: func(s *situation) {
			s.Evidence.Kubelet.Started, s.Evidence.Runtime.Started = noon().Add(time.Second), noon().Add(-time.Hour)
		}, 10: podRuns}, NotSent, "same runtime"},
	} {
		if attempt, _, message := follow(frozenNode(), test.timeline); attempt.Outcome != test.want || !strings.Contains(message, test.message) {
			t.Errorf("%s: got %s: %s", name, attempt.Outcome, message)
		}
	}
}
