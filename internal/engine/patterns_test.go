package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// TestEveryPatternIsReadByADetector shows that no line is recognised and then
// dropped. At each stage where a problem has a pattern, such lines that go on
// for minutes lead to a finding or a notice, both live and in a saved log.
func TestEveryPatternIsReadByADetector(t *testing.T) {
	for _, problem := range catalog.Problems() {
		var stages evidence.Stage
		for _, pattern := range problem.Patterns {
			stages |= pattern.Stages
		}
		for stage := evidence.NoStage; stage <= evidence.StageProxy; stage <<= 1 {
			if !stage.In(stages) {
				continue
			}
			m := evidence.Match{Reason: problem.Reason, Scope: evidence.NodeScope, Stage: stage, Frequent: problem.Frequent}
			if stage == evidence.StageRuntimeDeath {
				m.Text = "crio.service: it died" // Only the unit of the node's own runtime counts.
			}
			live, saved := keepFailing(t, m)
			read := map[string][]engine.Finding{"live": live, "saved": saved}
			if stage.In(problem.MeasuredAt) {
				delete(read, "live") // There the measurement decides.
			}
			for how, findings := range read {
				if !slices.ContainsFunc(findings, func(f engine.Finding) bool { return tellsOf(f, m) }) {
					t.Errorf("%s, at the stage %q, %s: got only %v", problem.Reason, stage, how, reasonsOf(findings))
				}
			}
		}
	}
}

func tellsOf(f engine.Finding, m evidence.Match) bool {
	switch f.Reason {
	case catalog.KubeletErrorsRecur:
		return f.Reason == m.Reason || strings.Contains(f.Message, string(m.Reason))
	case catalog.KubeletCrashLooping:
		return f.Reason == m.Reason || m.Stage == evidence.StageKubeletStart // It quotes the last line.
	}
	return f.Reason == m.Reason
}

func reasonsOf(findings []engine.Finding) (reasons []catalog.Reason) {
	for _, f := range findings {
		reasons = append(reasons, f.Reason)
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}

// keepFailing repeats a match for three minutes: for three workloads that are
// stuck at its stage, or else for the whole node.
func keepFailing(t *testing.T, m evidence.Match) (live, saved []engine.Finding) {
	n := newNode(t)
	timeline := engine.NewTimeline(&n.settings)
	state, ofPods := map[evidence.Stage]string{
		evidence.StageAdmission: "", evidence.StageCgroup: "admitted", evidence.StageVolumes: "cgroup", evidence.StageSandbox: "cgroup",
		evidence.StageImage: "sandbox", evidence.StageContainer: "sandbox", evidence.StageStop: "running deleting=1s",
	}[m.Stage]
	pods := []kubeletlog.Pod{{}}
	if ofPods {
		pods = nil
		for _, name := range []string{"a", "b", "c"} {
			n.do(fmt.Sprintf("pod %s system %s", name, state))
			pods = append(pods, kubeletlog.Pod{Namespace: "kube-system", Name: name, UID: uidOf(name)})
		}
	}
	for ; n.elapsed() < 3*time.Minute; n.pass(10 * time.Second) {
		if m.Stage == evidence.StageKubeletStart {
			n.do("kubelet crash")
		}
		for _, m.Pod = range pods {
			m.Time = n.Now
			n.history.Add(m)
			timeline.Add(m, 1, 0, nil)
		}
		live = append(live, n.tick().Findings...)
	}
	for _, episode := range timeline.Episodes(n.Now) {
		saved = append(saved, episode.Finding)
	}
	return live, saved
}
