package restart

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

const gpu = "a.io/gpu"

func stall() engine.Finding {
	return engine.Finding{
		Reason: catalog.KubeletStalled, Condition: catalog.KubeletSyncProblem, Repair: catalog.RestartKubelet,
		Basis: evidence.OnCanary, Since: noon().Add(-45 * time.Second), Victims: []engine.Victim{{UID: "train", Name: "shop/train"}},
	}
}

func asksForGPU(name string) evidence.Pod {
	return evidence.Pod{Namespace: "shop", Name: name, UID: name, Phase: "Pending", Devices: gpu}
}

// stalledNode has a kubelet that waits for a device plugin.
func stalledNode() situation {
	s := brokenNode()
	s.Evidence.Pods.All = append(s.Evidence.Pods.All, asksForGPU("train"))
	s.Evidence.Cgroups.Missing, s.Findings = nil, []engine.Finding{stall()}
	return s
}

func TestHoldsOfAStall(t *testing.T) {
	after := func(plugin string, outcome Outcome, ago, faultAge time.Duration) func(*situation) {
		return func(s *situation) {
			s.tried(outcome, ago)
			s.State.Attempts[0].Plugin, s.Findings[0].Since = plugin, noon().Add(-faultAge)
		}
	}
	for name, test := range map[string]struct {
		want   remedy.HoldCode
		change func(*situation)
	}{
		"only the pod that waits has a device": {"", func(*situation) {}},
		"a running pod has one":                {DevicePods, func(s *situation) { s.Evidence.Pods.All[0].Devices = gpu }},
		"it hangs again at once":               {PluginHangsAgain, after(gpu, Cured, 2*time.Minute, time.Minute)},
		"it has hung ever since":               {PluginHangsAgain, after(gpu, Failed, 10*time.Hour, 10*time.Hour)},
		"and its pod is being deleted": {PluginHangsAgain, func(s *situation) {
			after(gpu, Cured, time.Hour, time.Minute)(s)
			s.Evidence.Pods.All[1].Terminating = true
		}},
		"it worked for hours":   {"", after(gpu, Cured, 3*time.Hour, time.Minute)},
		"another plugin hung":   {"", after("b.io/nic", Cured, 20*time.Minute, time.Minute)},
		"systemd had refused":   {"", after(gpu, NotSent, 20*time.Minute, time.Hour)},
		"the window has passed": {"", after(gpu, Failed, 25*time.Hour, 25*time.Hour)},
	} {
		s := stalledNode()
		test.change(&s)
		var got remedy.Hold
		if result := s.preview(); result.Hold != nil {
			got = *result.Hold
		}
		if got.Code != test.want || got.Code != "" && !strings.Contains(got.Message, gpu) {
			t.Errorf("%s: got %+v, want %q", name, got, test.want)
		}
	}
}

func TestAnOverloadedNodeIsRestartedOnlyForWhatLoadCannotExplain(t *testing.T) {
	measured := stalledNode()
	measured.Findings[0].Basis = evidence.OnMeasurement
	for name, test := range map[string]struct {
		situation
		held bool
	}{"a stall": {stalledNode(), true}, "a measured fault": {measured, false}, "the founding bug": {brokenNode(), false}} {
		test.Evidence.Host.Overloaded = true
		if result := test.preview(); test.held != (result.Hold != nil) || test.held && result.Hold.Code != Overloaded {
			t.Errorf("%s: got %+v", name, result.Hold)
		}
	}
}

func TestVerificationOfAStall(t *testing.T) {
	freed := func(s *situation) {
		s.Evidence.Pods.All[1].Phase, s.Evidence.Pods.All[1].Rejection = "Failed", "UnexpectedAdmissionError"
		podRuns(s)
	}
	replaced := func(s *situation) {
		s.Evidence.Pods.All = append(s.Evidence.Pods.All, asksForGPU("next"))
		s.Waiters = []engine.Waiter{{Stage: evidence.StageAdmission, Since: s.Evidence.Now}}
	}
	stalls := func(s *situation) { s.Findings = []engine.Finding{stall()} }
	for name, test := range map[string]struct {
		timeline timeline
		want     Outcome
		second   int
		message  string
	}{
		"the pod that asked is rejected": {timeline{10: freed}, Cured, 50, "rejected shop/train"},
		"the new kubelet hangs on it":    {timeline{50: stalls}, Failed, 50, gpu},
		"its replacement hangs":          {timeline{10: freed, 20: replaced, 65: stalls}, Failed, 65, gpu},
		"its replacement is only slow":   {timeline{10: freed, 40: replaced, 60: func(s *situation) { s.Waiters = nil }}, Cured, 60, "no running pod"},
		"its replacement alone waits":    {timeline{10: freed, 20: replaced}, Failed, 300, "still stuck"},
	} {
		attempt, second, message := follow(stalledNode(), test.timeline)
		if attempt.Outcome != test.want || second != test.second || !strings.Contains(message, test.message) || attempt.Plugin != gpu {
			t.Errorf("%s: got %+v after %d s: %s", name, attempt, second, message)
		}
	}
}
