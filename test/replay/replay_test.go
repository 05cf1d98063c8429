package replay

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/history"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// An outcome is what the agent must make of a recording, whatever its transcript says.
type outcome struct {
	// reason is empty for a look-alike, which must raise no condition.
	reason evidence.Reason
	basis  evidence.Basis
	// within is how soon after the fault is made the reason must be found.
	within time.Duration
	// actions are all that must happen, in the order in which each first does. The canary is apart.
	actions []kind
	// canary is the result that some run must have had after the fault was made.
	canary evidence.CanaryResult
	// unit is the one that is restarted.
	unit string
}

// runtimeUnit stands for that of the recording's runtime.
const runtimeUnit = "the runtime"

// clearsWithin is how long a finding may outlast the lab's fix, or the agent's restart.
const clearsWithin = 50 * time.Second

// These are the orders in which the remedies act.
var (
	taintOnly    = []kind{tainted, released}
	taintAndMove = []kind{tainted, moved, released}
	taintAndCure = []kind{tainted, restarted, released}
	cureAndTaint = []kind{restarted, tainted, released}
)

const (
	byCanary, measured = evidence.OnCanary, evidence.OnMeasurement
	byPods             = evidence.OnStuckPods
	passes, fails      = evidence.CanaryPassed, evidence.CanaryFailed
	s                  = time.Second
)

// outcomes has a row for each recording, by its key in test/faults. Each runtime must give the same.
var outcomes = map[string]outcome{
	"plugin":     {"KubeletStalled", byCanary, 45 * s, cureAndTaint, fails, "kubelet.service"},
	"runtime":    {"RuntimeUnavailable", measured, 45 * s, cureAndTaint, passes, runtimeUnit},
	"network":    {"SandboxFailing", byCanary, 30 * s, taintAndMove, fails, ""},
	"most":       {"SandboxFailing", byCanary, 45 * s, taintAndMove, fails, ""},
	"flaky":      {"SandboxFailing", byCanary, 30 * s, taintAndMove, fails, ""},
	"addresses":  {"SandboxFailing", byCanary, 30 * s, taintAndMove, fails, ""},
	"bus":        {"DBusUnresponsive", measured, 45 * s, taintAndMove, fails, ""},
	"cgroups":    {"CgroupLimitReached", measured, 15 * s, taintAndMove, fails, ""},
	"run":        {"FilesystemFull", measured, 30 * s, taintAndMove, fails, ""},
	"read-only":  {"FilesystemReadOnly", measured, 30 * s, taintAndMove, fails, ""},
	"refusal":    {"ContainerStartFailing", byCanary, 30 * s, taintOnly, fails, ""},
	"reboot":     {"ContainerStartFailing", byCanary, 30 * s, taintOnly, fails, ""},
	"stop":       {"PodsNotStopping", byPods, 90 * s, nil, "", ""},
	"unmount":    {"PodsNotStopping", byCanary, 45 * s, nil, "", ""},
	"tmpfs":      {"MountsStuck", byCanary, 45 * s, taintAndMove, fails, ""},
	"driver":     {"VolumeDriverMissing", measured, 45 * s, nil, "", ""},
	"registry":   {"ImagePullsStuck", byCanary, 30 * s, taintAndMove, fails, ""},
	"mounts":     {"MountsStuck", byPods, 90 * s, nil, "", ""},
	"layer":      {"ImageStoreDamaged", byPods, 45 * s, nil, passes, ""},
	"pulls":      {"ImagePullsStuck", byCanary, 90 * s, taintAndMove, fails, ""},
	"lookalikes": {},
	"tenants":    {},
	"mismatch":   {"CgroupDriverMismatch", measured, 30 * s, taintAndMove, fails, ""},
	"stale":      {"StaleDBusConnection", measured, 15 * s, taintAndCure, fails, "kubelet.service"},
	"delegation": {"DelegationMismatch", measured, 20 * s, taintAndCure, fails, "kubelet.service"},
}

// firstTries has the unit with which the ladder starts, for each recording that lasts until then. Any other must lead to no trial.
var firstTries = map[string]string{
	"containerd/refusal": "containerd.service", "containerd/reboot": "containerd.service", "containerd/pulls": "containerd.service",
	"containerd/tmpfs": "kubelet.service", "containerd/unmount": "kubelet.service",
	"crio/refusal": "crio.service", "crio/reserved": "crio.service", "crio/pulls": "crio.service",
}

// outcomesOn returns the rows of a runtime, whose recordings are in the folder of that name.
func outcomesOn(runtime string) map[string]outcome {
	rows := maps.Clone(outcomes)
	if runtime == "crio" {
		delete(rows, "stale") // The old kubelets run only containerd.
		delete(rows, "delegation")
		delete(rows, "mismatch") // The kubelet takes its cgroup driver from CRI-O.
		for _, key := range []string{"flaky", "most", "addresses", "unmount", "tmpfs", "registry", "reboot"} {
			delete(rows, key) // These have been recorded only with containerd.
		}
		maps.Copy(rows, onCRIO)
	}
	return rows
}

// onCRIO has the faults that the lab makes only on CRI-O.
var onCRIO = map[string]outcome{
	"conmon":   {"ContainerStartFailing", byCanary, 30 * s, taintOnly, fails, ""},
	"reserved": {"ContainerStartFailing", byCanary, 70 * s, taintOnly, fails, ""},
	"store":    {"FilesystemFull", measured, 45 * s, taintOnly, "", ""},
	"watchdog": {"RuntimeCrashLooping", measured, 240 * s, taintOnly, passes, ""},
}

func TestRecordings(t *testing.T) {
	for _, runtime := range []string{"containerd", "crio"} {
		rows := outcomesOn(runtime)
		for key, want := range rows {
			want.unit = strings.Replace(want.unit, runtimeUnit, runtime+".service", 1)
			path := filepath.Join("testdata", runtime, key)
			t.Run(runtime+"/"+key, func(t *testing.T) {
				t.Parallel()
				recording, err := Load(path + Extension)
				if err != nil {
					t.Fatal(err)
				}
				got := play(t.Context(), t.TempDir(), recording)
				compareTranscript(t, path+".golden", got.String())
				want.check(t, got)
				if first := append(got.all(tried, ""), line{})[0].subject; first != firstTries[runtime+"/"+key] {
					t.Errorf("its first trial is of %q", first)
				}
			})
		}
		if paths, _ := filepath.Glob("testdata/" + runtime + "/*" + Extension); len(paths) != len(rows) {
			t.Errorf("%s has %d recordings for %d outcomes", runtime, len(paths), len(rows))
		}
	}
}

func compareTranscript(t *testing.T, path, got string) {
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v: run the test with -update", err)
	}
	if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); diff != "" {
		t.Errorf("the transcript differs from %s. If that is right, run the test with -update:\n%s", path, diff)
	}
}

func (want outcome) check(t *testing.T, got *transcript) {
	if want.reason != "" {
		want.checkFinding(t, got)
	} else if len(got.blamed) > 0 {
		t.Errorf("a look-alike raised %v", got.blamed)
	}
	want.checkActions(t, got)
	want.checkHistory(t, got)
	for _, v := range got.verdicts {
		if v.Status != engine.False {
			t.Errorf("at the end %s is %s: %s", v.Condition, v.Status, v.Message)
		}
	}
}

func (want outcome) checkFinding(t *testing.T, got *transcript) {
	basis, blamed := got.blamed[want.reason]
	if !blamed {
		t.Fatalf("no condition had the reason %s, only %v", want.reason, got.blamed)
	}
	if basis != want.basis {
		t.Errorf("its basis is %s, want %s", basis, want.basis)
	}
	finds, clears := got.all(found, string(want.reason)), got.all(cleared, string(want.reason))
	if len(finds) != 1 || len(clears) != 1 {
		t.Fatalf("it was found %d times and cleared %d times, want once each", len(finds), len(clears))
	}
	if finds[0].at > want.within {
		t.Errorf("it was found after %s, want at most %s", finds[0].at, want.within)
	}
	fixes := slices.Concat(got.all(lab, labFixes), got.all(restarted, ""))
	if len(fixes) != 1 {
		t.Fatalf("want one fix or one restart, got %v", fixes)
	}
	soonest, latest := time.Duration(0), clearsWithin
	if want.reason == catalog.RuntimeCrashLooping {
		// Nothing but a long enough life shows that a loop has ended, and the lab's runtime died every 72 s.
		soonest, latest = 2*time.Minute, 4*time.Minute
	}
	if after := clears[0].at - fixes[0].at; after < soonest || after > latest {
		t.Errorf("it cleared %s after the fix, want from %s to %s", after, soonest, latest)
	}
	for _, l := range got.all(released, "") {
		if l.at < clears[0].at {
			t.Errorf("the node was released at %s, before the finding cleared", l.at)
		}
	}
}

func (want outcome) checkHistory(t *testing.T, got *transcript) {
	var incidents, wanted []string
	for _, r := range got.history {
		if r.Reason == catalog.DevicesFailing {
			continue // The drill removed its device plugin shortly before some recordings.
		}
		incidents = append(incidents, fmt.Sprint(r.Reason, " ", r.Outcome == history.Cured))
		// A frozen runtime holds its pods up with no error.
		if moves := len(got.all(moved, "")); r.PodsHit < moves || r.PodsHit == 0 && r.Reason == catalog.RuntimeUnavailable {
			t.Errorf("the record of %s has %d pods hit, and %d were moved", r.Reason, r.PodsHit, moves)
		}
	}
	if want.reason != "" {
		wanted = []string{fmt.Sprint(want.reason, " ", want.unit != "")}
	}
	if !slices.Equal(incidents, wanted) {
		t.Errorf("the incidents, and whether each was cured, are %q, want %q", incidents, wanted)
	}
}

func (want outcome) checkActions(t *testing.T, got *transcript) {
	var actions []kind
	for _, l := range got.lines {
		if slices.Contains([]kind{tainted, moved, restarted, released}, l.kind) && !slices.Contains(actions, l.kind) {
			actions = append(actions, l.kind)
		}
	}
	if !slices.Equal(actions, want.actions) || len(got.all(tainted, "")) > 1 {
		t.Errorf("the actions are %v with %d taints, want %v with one at most", actions, len(got.all(tainted, "")), want.actions)
	}
	if want.unit != "" && (len(got.all(restarted, want.unit)) != 1 || len(got.all(event, "RepairCured")) != 1) {
		t.Errorf("want one restart of %s, which is verified as a cure", want.unit)
	}
	afterFault := func(l line) bool { return l.at >= 0 }
	if want.canary != "" && !slices.ContainsFunc(got.all(runCanary, string(want.canary)), afterFault) {
		t.Errorf("no canary has %s", want.canary)
	}
	if failed := got.all(runCanary, string(evidence.CanaryFailed)); want.canary != evidence.CanaryFailed && len(failed) > 0 {
		t.Errorf("a canary failed: %s", failed[0].detail)
	}
}
