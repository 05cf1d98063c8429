package restart

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

func noon() time.Time { return time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC) }

func delegation() engine.Finding {
	return engine.Finding{
		Reason: catalog.DelegationMismatch, Condition: catalog.PodCgroupProblem, Repair: catalog.RestartKubelet,
		Basis: evidence.OnMeasurement, Since: noon().Add(-15 * time.Second), Victims: []engine.Victim{{UID: "stuck", Name: "shop/stuck", Tries: 2}},
	}
}

// brokenNode has the founding bug, one running pod, and nothing in the way of a repair.
func brokenNode() situation {
	old := evidence.Pod{Namespace: "shop", Name: "old", UID: "old", Phase: "Running", Running: true}
	e := evidence.Evidence{
		Now: noon(), Systemd: evidence.Systemd{Answered: true},
		Kubelet: evidence.Kubelet{Unit: "kubelet.service", State: "active", Started: noon().Add(-time.Hour)},
		Cgroups: evidence.Cgroups{Present: map[string]bool{"old": true}, Missing: map[string]evidence.Streak{"stuck": {Ticks: 1}}},
		Pods:    evidence.Pods{Known: true, All: []evidence.Pod{old}, ReadySince: noon().Add(-time.Hour)},
	}
	s := situation{Options: Options{Mode: remedy.On}, Policy: DefaultPolicy(), Now: Moment{noon(), "this boot", 2 * time.Hour}}
	s.Evidence, s.Findings = e, []engine.Finding{delegation()}
	return s
}

// preview is Preview on a host with no risks.
func (s *situation) preview() *DryRunResult {
	if c, wanted := s.choose(); wanted {
		return c.preview()
	}
	return nil
}

// decided returns the planner after a first tick.
func (s *situation) decided() *planner {
	p := &planner{situation: *s}
	p.decide()
	return p
}

// tried adds attempts that all ended alike, oldest first.
func (s *situation) tried(outcome Outcome, ago ...time.Duration) {
	for _, ago := range ago {
		at := Moment{s.Now.Time.Add(-ago), s.Now.Boot, s.Now.Uptime - ago}
		s.State.Attempts = append(s.State.Attempts, Attempt{At: at, Reason: catalog.DelegationMismatch, Outcome: outcome})
	}
}

func TestHolds(t *testing.T) {
	const minute = time.Minute
	offline := func(c *candidate) {
		c.survey.Cluster = remedy.Cluster{Err: errors.New("no route"), Unreachable: true}
		c.Offline, c.finding.Victims[0].Static = true, true
	}
	updating := func(c *candidate, seenIn string, faultAge time.Duration) {
		c.survey.Cluster.Update, c.State.Update.Config, c.State.Update.Boot = "new", "new", seenIn
		c.finding.Since = noon().Add(-faultAge)
	}
	tries := func(c *candidate, tries int, faultAge time.Duration) {
		c.finding.Victims[0].Tries, c.finding.Since = tries, noon().Add(-faultAge)
	}
	checkpoint := func(c *candidate, uid, unknown string) {
		c.Evidence.Pods, c.survey.Kubelet.Devices.Unknown = evidence.Pods{}, unknown
		if uid != "" {
			c.survey.Kubelet.Devices.Holders = map[string]string{uid: "a.io/gpu"}
		}
	}
	for name, test := range map[string]struct {
		want   remedy.HoldCode
		change func(*candidate)
	}{
		"nothing":              {"", func(*candidate) {}},
		"a pause":              {remedy.Paused, func(c *candidate) { c.survey.Cluster.Pause = "by a person" }},
		"a deletion":           {remedy.NodeLeaving, func(c *candidate) { c.survey.Cluster.Leaving = "deleted" }},
		"a shutdown":           {remedy.NodeLeaving, func(c *candidate) { c.survey.Risks.Stopping = true }},
		"an update":            {MachineConfigBusy, func(c *candidate) { updating(c, "this boot", time.Hour) }},
		"just after an update": {MachineConfigBusy, func(c *candidate) { updating(c, "last boot", minute) }},
		"a stuck update":       {"", func(c *candidate) { updating(c, "last boot", 6*minute) }},
		"a fault from before the update's reboot": {MachineConfigBusy, func(c *candidate) {
			updating(c, "last boot", time.Hour)
			c.Now.Uptime = minute
		}},
		"an update that no agent saw begin": {"", func(c *candidate) {
			updating(c, "this boot", 6*minute)
			c.survey.Cluster.Cordoned = noon().Add(-3 * time.Hour)
		}},
		"a silent systemd":                        {SystemdSilent, func(c *candidate) { c.Evidence.Systemd.Silent.Ticks = 1 }},
		"silent since the tick":                   {SystemdSilent, func(c *candidate) { c.survey.Risks.SystemdSilent = true }},
		"a stopped kubelet":                       {KubeletStopped, func(c *candidate) { c.Evidence.Kubelet.State = "inactive" }},
		"stopped since the tick":                  {KubeletStopped, func(c *candidate) { c.survey.Kubelet.Inactive = true }},
		"a young kubelet":                         {KubeletYoung, func(c *candidate) { c.Evidence.Kubelet.Started = noon().Add(-29 * time.Second) }},
		"started since the tick":                  {KubeletYoung, func(c *candidate) { c.survey.Kubelet.JustStarted = true }},
		"a standing finding":                      {NotConfirmed, func(c *candidate) { c.finding.Standing = true }},
		"a standing finding, and a young kubelet": {NotConfirmed, func(c *candidate) { c.finding.Standing, c.survey.Kubelet.JustStarted = true, true }},
		"one line":                                {AwaitingRetry, func(c *candidate) { tries(c, 1, time.Second) }},
		"one line, and no cgroup 30 s later":      {"", func(c *candidate) { tries(c, 1, 30*time.Second) }},
		"a young measured fault":                  {AwaitingRetry, func(c *candidate) { tries(c, 0, 29*time.Second) }},
		"an older measured fault":                 {"", func(c *candidate) { tries(c, 0, 30*time.Second) }},
		"one line each for two pods": {AwaitingRetry, func(c *candidate) {
			tries(c, 1, 5*time.Second)
			c.finding.Victims = append(c.finding.Victims, engine.Victim{UID: "other", Tries: 1})
		}},
		"a damaged state":               {StateUnusable, func(c *candidate) { c.StateErr = errors.New("damaged") }},
		"a recent cure":                 {CoolingDown, func(c *candidate) { c.tried(Cured, 9*minute) }},
		"an older failure":              {"", func(c *candidate) { c.tried(Failed, 11*minute) }},
		"two failures":                  {CoolingDown, func(c *candidate) { c.tried(Failed, time.Hour, 19*minute) }},
		"a step of the clock":           {CoolingDown, func(c *candidate) { c.tried(Cured, minute); c.Now.Time = noon().AddDate(1, 0, 0) }},
		"a refusal":                     {CoolingDown, func(c *candidate) { c.tried(NotSent, minute) }},
		"withdrawn attempts":            {"", func(c *candidate) { c.tried(Withdrawn, 3*minute, 2*minute, minute) }},
		"two relapses":                  {"", func(c *candidate) { c.tried(Relapsed, 2*minute, minute) }},
		"three relapses":                {TooManyAttempts, func(c *candidate) { c.tried(Relapsed, 3*minute, 2*minute, minute) }},
		"another fault's turn":          {CoolingDown, func(c *candidate) { c.tried(Relapsed, minute); c.finding.Reason = "Other" }},
		"three cures":                   {TooManyAttempts, func(c *candidate) { c.tried(Cured, 90*minute, 80*minute, time.Hour) }},
		"harm":                          {DidHarm, func(c *candidate) { c.tried(Harmed, time.Hour) }},
		"no inotify":                    {NoInotify, func(c *candidate) { c.survey.Kubelet.NoInotify.Seen = "used up" }},
		"a new config":                  {ConfigChanged, func(c *candidate) { c.survey.Kubelet.ConfigChanged.Seen = "changed" }},
		"a GPU":                         {DevicePods, func(c *candidate) { c.Evidence.Pods.All[0].Devices = "a.io/gpu" }},
		"k3s":                           {ControlPlaneUnit, func(c *candidate) { c.Evidence.Kubelet.Unit = "k3s.service" }},
		"no slot":                       {NoSlot, func(c *candidate) { c.survey.SlotErr = &NoSlotError{} }},
		"no right to a slot":            {APIRefused, func(c *candidate) { c.survey.SlotErr = errors.New("forbidden") }},
		"inotify unknown":               {NoInotify, func(c *candidate) { c.survey.Kubelet.NoInotify.Unknown = "not permitted" }},
		"edits unknown, at length":      {ConfigChanged, func(c *candidate) { c.survey.Kubelet.ConfigChanged.Unknown = strings.Repeat("why ", 999) }},
		"no pods known, and no devices": {"", func(c *candidate) { checkpoint(c, "", "") }},
		"a GPU in the checkpoint":       {DevicePods, func(c *candidate) { checkpoint(c, "old", "") }},
		"a GPU of a pod that has gone":  {"", func(c *candidate) { checkpoint(c, "gone", "") }},
		"a GPU of a pod that may have gone": {DevicePods, func(c *candidate) {
			checkpoint(c, "gone", "")
			c.Evidence.Cgroups.Unreadable = &evidence.Unreadable{}
		}},
		"a damaged checkpoint":                  {DevicePods, func(c *candidate) { checkpoint(c, "", "damaged") }},
		"a damaged checkpoint, with pods known": {"", func(c *candidate) { c.survey.Kubelet.Devices.Unknown = "damaged" }},
		"offline":                               {"", offline},
		"offline, unasked":                      {APIUnreachable, func(c *candidate) { offline(c); c.Offline = false }},
		"offline, not static":                   {APIUnreachable, func(c *candidate) { offline(c); c.finding.Victims[0].Static = false }},
		"a refusing server":                     {APIRefused, func(c *candidate) { offline(c); c.survey.Cluster.Unreachable = false }},
		"offline, at first":                     {OfflineDelay, func(c *candidate) { offline(c); c.offlineWait = time.Second }},
		"offline and paused":                    {remedy.Paused, func(c *candidate) { offline(c); c.State.Pause = "by a person" }},
		"offline, again":                        {CoolingDown, func(c *candidate) { offline(c); c.tried(Cured, minute) }},
	} {
		s := brokenNode()
		c, _ := s.choose()
		test.change(c)
		var got remedy.Hold
		if hold := c.hold(); hold != nil {
			got = *hold
		}
		if got.Code != test.want {
			t.Errorf("%s: got %+v, want %q", name, got, test.want)
		}
		c.Policy.Ignore = Ignorable()
		mayIgnore := test.want == "" || strings.Contains(got.Message, "repair.ignore")
		if hold := c.hold(); (hold == nil) != mayIgnore {
			t.Errorf("%s: ignoring every risk gave %+v", name, hold)
		}
	}
}

func TestARiskThatCannotBeCheckedIsNamedWithItsFix(t *testing.T) {
	s := brokenNode()
	c, _ := s.choose()
	c.survey.Kubelet.ConfigChanged.Unknown = "no shell"
	const want = "could not check for edits since the kubelet started: no shell. Look over its config, and restart the kubelet by hand. " +
		"To go on regardless, add ConfigChanged to repair.ignore"
	if got := c.preview(); got.Hold == nil || got.Hold.Message != want {
		t.Errorf("got %+v", got.Hold)
	}
	s.Policy.Ignore = []remedy.HoldCode{ConfigChanged}
	if got := c.preview(); got.Hold != nil || strings.Join(got.Unchecked, " ") != "ConfigChanged" {
		t.Errorf("with the risk ignored, got %+v", got)
	}
}

func TestOnlyCausesWithALadderAreWanted(t *testing.T) {
	added := []catalog.Reason{catalog.TooManyUnits, catalog.SystemPodCrashLooping}
	for name, test := range map[string]struct {
		finding engine.Finding
		want    bool
	}{
		"a known cure":             {delegation(), true},
		"an added reason":          {engine.Finding{Reason: catalog.TooManyUnits}, true},
		"a reason that is not":     {engine.Finding{Reason: catalog.DBusUnresponsive}, false},
		"a symptom":                {engine.Finding{Reason: catalog.APIConnectionStuck, Cause: catalog.DBusUnresponsive}, false},
		"a system pod's problem":   {engine.Finding{Reason: catalog.SystemPodCrashLooping}, false},
		"a ladder with no kubelet": {engine.Finding{Reason: catalog.ServicesUnreachable}, false},
		"a shared fault":           {engine.Finding{Reason: catalog.SandboxFailing, Shared: true}, false},
		"a pod that does not stop": {engine.Finding{Reason: catalog.PodsNotStopping}, true},
	} {
		s := brokenNode()
		test.finding.Basis = evidence.OnCanary
		s.Findings, s.Policy.AlsoRepair = []engine.Finding{test.finding}, added
		if result := s.preview(); (result != nil) != test.want {
			t.Errorf("%s: got %+v", name, result)
		}
	}
}

func TestARuleCannotSpoilACure(t *testing.T) {
	s := brokenNode()
	s.tried(Started, time.Minute)
	s.State.Attempts[0].PodRan = &Moment{noon().Add(-45 * time.Second), s.Now.Boot, s.Now.Uptime - 45*time.Second}
	s.Evidence.Kubelet.Started = noon().Add(-55 * time.Second)
	s.Findings = []engine.Finding{{Reason: "Marker", Condition: "Marked", FromRule: true}}
	if got := s.decided().State.Attempts[0].Outcome; got != Cured {
		t.Errorf("got %s", got)
	}
}

func TestOnlyAnActionMakesTheLoopHurry(t *testing.T) {
	for name, test := range map[string]struct {
		want   bool
		change func(*situation)
	}{
		"the retry is awaited": {true, func(s *situation) { s.Findings[0].Victims[0].Tries = 1 }},
		"a restart is judged":  {true, func(s *situation) { s.tried(Started, time.Second) }},
		"kubelets keep dying":  {false, func(s *situation) { s.Evidence.Kubelet.Started, s.Findings[0].Since = noon(), noon().Add(-time.Hour) }},
		"a pause":              {false, func(s *situation) { s.Cluster.Pause = "by a person" }},
		"a cooldown":           {false, func(s *situation) { s.tried(Failed, time.Minute) }},
		"a standing finding":   {false, func(s *situation) { s.Findings[0].Standing = true }},
		"no ladder":            {false, func(s *situation) { s.Findings[0].Reason = catalog.CgroupDriverMismatch }},
	} {
		s := brokenNode()
		test.change(&s)
		if got := s.decided().plan; (got.Again > 0) != test.want || got.Command != nil {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
