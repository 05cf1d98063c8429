package restart

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A timeline says what changes on the node, by the seconds since its kubelet was restarted.
type timeline map[int]func(*situation)

func starts(s *situation) {
	s.Evidence.Cgroups.Present["stuck"] = true
	s.Evidence.Cgroups.Missing = nil
}

func failsAgain(tries int) func(*situation) {
	return func(s *situation) {
		s.Findings = []engine.Finding{delegation()}
		s.Findings[0].Victims[0].Tries = tries
	}
}

func podEnds(phase string, exitCode int) func(*situation) {
	return func(s *situation) {
		pod := &s.Evidence.Pods.All[0]
		pod.Phase, pod.Running, pod.Crash.ExitCode = phase, false, exitCode
	}
}

func agentRestarts(exitCode int) func(*situation) {
	return func(s *situation) {
		pod := &s.Evidence.Pods.All[0]
		pod.Agent, pod.Restarts, pod.Crash.ExitCode = true, pod.Restarts+1, exitCode
	}
}

func kubeletIs(state string) func(*situation) {
	return func(s *situation) { s.Evidence.Kubelet.State = state }
}

func TestVerification(t *testing.T) {
	rejected := func(s *situation) { s.Evidence.Pods.All[0].Rejection = "NodeAffinity" }
	notReady := func(s *situation) { s.Evidence.Pods.ReadySince = time.Time{} }
	newPod := func(s *situation) { s.Evidence.Cgroups.Present["new"] = true }
	deleted := func(s *situation) { s.Evidence.Cgroups.Missing = nil }
	oldKubelet := func(s *situation) { s.Evidence.Kubelet.Started = noon().Add(-time.Hour) }
	newKubelet := func(s *situation) { s.Evidence.Kubelet.Started = s.Evidence.Now.Add(-time.Second) }
	noAPI := func(s *situation) { s.Evidence.Pods = evidence.Pods{} }
	otherFault := func(s *situation) { s.Findings = []engine.Finding{{Reason: catalog.APIConnectionStuck}} }
	for name, test := range map[string]struct {
		timeline timeline
		want     Outcome
		second   int
	}{
		"the stuck pod starts":     {timeline{10: starts}, Cured, 50},
		"a new pod starts instead": {timeline{5: deleted, 10: newPod}, Cured, 50},
		"the stuck pod is deleted": {timeline{5: deleted}, Unproven, 300},
		"and a pod comes later":    {timeline{5: deleted, 400: newPod}, Cured, 440},
		"it waits, though no cgroup is due": {timeline{5: func(s *situation) {
			s.Evidence.Pods.All = append(s.Evidence.Pods.All, evidence.Pod{UID: "stuck", Phase: "Pending"})
		}, 10: deleted, 15: newPod}, Failed, 300},
		"it is still stuck": {timeline{10: newPod}, Failed, 300},

		"the new kubelet fails twice":        {timeline{10: failsAgain(1), 20: failsAgain(2)}, Relapsed, 35},
		"its tries are not counted":          {timeline{10: failsAgain(0)}, Relapsed, 50},
		"it fails once, and its retry works": {timeline{10: failsAgain(1), 20: func(s *situation) { s.Findings = nil }, 25: starts}, Cured, 65},
		"it fails twice and does harm":       {timeline{20: failsAgain(2), 25: rejected}, Harmed, 25},
		"it fails twice, unwatched":          {timeline{20: failsAgain(2), 25: noAPI}, Failed, 300},
		"it fails twice, and pods end":       {timeline{20: failsAgain(2), 25: podEnds("Running", 0)}, Harmed, 300},
		"the fault goes and returns":         {timeline{10: starts, 20: failsAgain(2)}, Failed, 300},
		"a fault with no known cure stays": {timeline{20: failsAgain(2), 25: func(s *situation) {
			s.Findings[0].Repair = catalog.NoRepair
		}}, Failed, 300},

		"the old kubelet runs on":     {timeline{5: oldKubelet}, NotSent, 300},
		"the old kubelet only stops":  {timeline{5: oldKubelet, 10: kubeletIs("deactivating")}, Failed, 300},
		"the new kubelet dies":        {timeline{10: starts, 15: kubeletIs("failed")}, Failed, 15},
		"it dies between two ticks":   {timeline{10: starts, 45: newKubelet}, Failed, 45},
		"it dies before the tick":     {timeline{5: kubeletIs("failed"), 10: starts}, Failed, 300},
		"it dies once, at its start":  {timeline{5: kubeletIs("activating"), 10: newKubelet, 15: kubeletIs("active"), 20: starts}, Cured, 60},
		"it hangs":                    {timeline{10: starts, 45: notReady}, Failed, 300},
		"it has another fault":        {timeline{10: starts, 30: otherFault}, Failed, 300},
		"systemd no longer shows it":  {timeline{10: starts, 15: func(s *situation) { s.Evidence.Systemd.Silent.Ticks = 1 }}, Unproven, 300},
		"the pods cannot be seen":     {timeline{5: noAPI, 10: starts}, Unproven, 300},
		"the cgroups cannot be read":  {timeline{10: starts, 15: func(s *situation) { s.Evidence.Cgroups.Unreadable = &evidence.Unreadable{} }}, Unproven, 300},
		"a pod is rejected":           {timeline{10: starts, 15: rejected}, Harmed, 15},
		"a pod is restarted":          {timeline{10: starts, 15: func(s *situation) { s.Evidence.Pods.All[0].Restarts++ }}, Harmed, 15},
		"the agent is killed":         {timeline{10: starts, 15: agentRestarts(137)}, Cured, 50},
		"the agent panics":            {timeline{10: starts, 15: agentRestarts(2)}, Cured, 50},
		"the kubelet stops the agent": {timeline{10: starts, 15: agentRestarts(0)}, Harmed, 15},
		"a Job is killed":             {timeline{10: starts, 15: podEnds("Failed", 137)}, Harmed, 15},
		"a pod is stopped, and stays": {timeline{10: starts, 15: podEnds("Running", 0)}, Harmed, 300},
		"a Job with a sidecar ends":   {timeline{10: starts, 15: podEnds("Running", 143), 20: podEnds("Succeeded", 143)}, Cured, 50},
		"a Job fails by itself":       {timeline{10: starts, 15: podEnds("Failed", 1)}, Cured, 50},
		"a pod's owner deletes it":    {timeline{10: starts, 15: func(s *situation) { s.Evidence.Pods.All = nil }}, Cured, 50},
		"a rejected pod is deleted": {timeline{10: starts, 15: func(s *situation) {
			rejected(s)
			s.Evidence.Pods.Departed, s.Evidence.Pods.All = s.Evidence.Pods.All, nil
		}}, Harmed, 15},
	} {
		attempt, concluded, _ := follow(brokenNode(), test.timeline)
		if attempt.Outcome != test.want || concluded != test.second {
			t.Errorf("%s: got %s after %d s, want %s after %d s", name, attempt.Outcome, concluded, test.want, test.second)
		}
	}
}

func TestAnOutcomeAfterARebootSaysSo(t *testing.T) {
	// The attempt then counts as being as old as the boot, and so is out of time.
	noBootID := func(s *situation) { s.Now.Boot = "" }
	reboots := func(s *situation) { s.Now.Boot, s.Now.Uptime = "the next boot", time.Second }
	for name, test := range map[string]struct {
		timeline timeline
		want     Outcome
		rebooted bool
	}{
		"pods start":                     {timeline{10: starts}, Cured, false},
		"the boot's ID cannot be read":   {timeline{5: noBootID}, Failed, false},
		"pods start after a reboot":      {timeline{5: reboots, 10: starts}, Cured, true},
		"it reboots while it settles":    {timeline{10: starts, 20: reboots}, Cured, true},
		"no kubelet runs after a reboot": {timeline{5: reboots, 10: kubeletIs("failed")}, Failed, true},
	} {
		attempt, _, message := follow(brokenNode(), test.timeline)
		saysSo, unharmed := strings.Contains(message, "rebooted"), strings.Contains(message, "no running pod suffered")
		if attempt.Outcome != test.want || saysSo != test.rebooted || unharmed != (test.want == Cured && !test.rebooted) {
			t.Errorf("%s: it is %s: %s", name, attempt.Outcome, message)
		}
	}
}

func TestWithNoAPIServerAnEmptiedCgroupIsHarm(t *testing.T) {
	s := brokenNode()
	s.Evidence.Pods, s.BusyPods = evidence.Pods{}, []string{"old"}
	c, _ := s.choose()
	attempt := newAttempt(c)
	s.Evidence.Kubelet.Started, s.Evidence.Now = noon().Add(time.Second), noon().Add(time.Minute)
	s.Findings, s.Now.Uptime = nil, s.Now.Uptime+time.Minute
	if got, _ := judge(attempt, &s); got.Outcome != Started {
		t.Errorf("with its processes still there, got %s", got.Outcome)
	}
	s.BusyPods = nil
	if got, _ := judge(attempt, &s); got.Outcome != Harmed {
		t.Errorf("got %s", got.Outcome)
	}
}

// follow plays a timeline after a restart, and returns the attempt with the second at which it was concluded, and why.
func follow(s situation, changes timeline) (attempt Attempt, concluded int, message string) {
	c, _ := s.choose()
	attempt = newAttempt(c)
	s.Findings = nil
	if attempt.Action == catalog.RestartRuntime {
		s.Evidence.Runtime.Started = noon().Add(time.Second)
	} else {
		s.Evidence.Kubelet.Started = noon().Add(time.Second)
	}
	for second := 5; second < 600 && attempt.open(); second += 5 {
		s.Evidence.Now = s.Evidence.Now.Add(5 * time.Second)
		s.Now = Moment{s.Evidence.Now, s.Now.Boot, s.Now.Uptime + 5*time.Second}
		if change := changes[second]; change != nil {
			change(&s)
		}
		var why string
		if attempt, why = judge(attempt, &s); why != "" {
			concluded, message = second, why
		}
	}
	return attempt, concluded, message
}

// podRuns is a pod that is seen to run, though its cgroup may never be.
func podRuns(s *situation) {
	s.Passed = map[evidence.Stage]time.Time{evidence.StageSandbox: s.Evidence.Now, evidence.StageContainer: s.Evidence.Now}
}

func canaryEnds(result evidence.CanaryResult) func(*situation) {
	return func(s *situation) { s.Evidence.Canary.Last = evidence.CanaryRun{Result: result, Time: s.Evidence.Now} }
}

func TestWithTheCanaryOnACureMeansThatAPodRan(t *testing.T) {
	canaryDies := func(s *situation) {
		s.Evidence.Pods.All[1].Phase, s.Evidence.Pods.All[1].Crash.ExitCode = "Failed", 137
	}
	for name, test := range map[string]struct {
		timeline timeline
		want     Outcome
		second   int
	}{
		"a canary comes and goes between two ticks": {timeline{10: podRuns}, Cured, 50},
		"it gets only its cgroup":                   {timeline{10: starts}, Unproven, 300},
		"and then fails":                            {timeline{10: starts, 130: canaryEnds(evidence.CanaryFailed)}, Failed, 300},
		"it fails, and the next runs":               {timeline{10: canaryEnds(evidence.CanaryFailed), 60: podRuns}, Cured, 100},
		"none can be made, and a pod gets a cgroup": {timeline{5: canaryEnds(evidence.CanaryUnknown), 10: starts}, Cured, 50},
		"the one that ran is killed":                {timeline{5: canaryDies, 10: podRuns}, Cured, 50},
		"the next meets the fault again":            {timeline{20: failsAgain(2)}, Relapsed, 35},
	} {
		s := brokenNode()
		podRuns(&s) // Before the restart, so it verifies nothing.
		s.Evidence.Canary.On, s.Findings[0].Victims[0].Canary, s.Evidence.Cgroups.Present["canary"] = true, true, true
		s.Evidence.Pods.All = append(s.Evidence.Pods.All, evidence.Pod{UID: "canary", Canary: true, Phase: "Running", Running: true})
		if attempt, second, _ := follow(s, test.timeline); attempt.Outcome != test.want || second != test.second {
			t.Errorf("%s: got %s after %d s, want %s after %d s", name, attempt.Outcome, second, test.want, test.second)
		}
	}
}
