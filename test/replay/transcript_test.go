package replay

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/history"
)

// A kind is the first word of a line in a transcript.
type kind string

const (
	lab       kind = "lab"
	started   kind = "agent"
	found     kind = "found"
	changed   kind = "changed"
	cleared   kind = "cleared"
	condition kind = "condition"
	event     kind = "event"

	// The rest are what the remedies ask of the API server and the host.
	runCanary kind = "canary"
	tainted   kind = "taint"
	moved     kind = "move"
	restarted kind = "restart"
	released  kind = "release"
	// tried is a restart that is not known to cure. The recorded agent may not have made it.
	tried kind = "try"
)

// The subjects of the lab's lines.
const (
	labMakes = "makes the fault"
	labFixes = "fixes the fault"
)

// A line is one thing that happened in a replay.
type line struct {
	// at counts from the making of the fault.
	at   time.Duration
	kind kind
	// subject is a reason, a condition, a pod or a unit.
	subject, detail string
}

// A transcript is all that the agent found and did.
type transcript struct {
	made, now time.Time
	lines     []line
	// findings and verdicts are those of the last tick.
	findings []engine.Finding
	verdicts []engine.Verdict
	// blamed holds the reasons for which a condition has been True, each with the surest basis that it had.
	blamed map[evidence.Reason]evidence.Basis
	// history is what is on record at the end.
	history []history.Record
}

func (t *transcript) add(k kind, subject, detail string) {
	t.lines = append(t.lines, line{t.now.Sub(t.made), k, subject, detail})
}

// all returns the lines of a kind, for that subject or with none for any.
func (t *transcript) all(k kind, subject string) []line {
	return slices.DeleteFunc(slices.Clone(t.lines), func(l line) bool { return l.kind != k || subject != "" && l.subject != subject })
}

// diagnosed adds what has changed since the last tick. A finding's message is given once, since it changes with each pod.
func (t *transcript) diagnosed(d engine.Diagnosis) {
	for _, f := range d.Findings {
		if last, known := findingOf(t.findings, f.Reason); !known {
			t.add(found, string(f.Reason), describe(f)+": "+f.Message)
		} else if describe(last) != describe(f) {
			t.add(changed, string(f.Reason), describe(f))
		}
	}
	for _, last := range t.findings {
		if _, stays := findingOf(d.Findings, last.Reason); !stays {
			t.add(cleared, string(last.Reason), "")
		}
	}
	for _, v := range d.Verdicts {
		last := engine.Verdict{Status: engine.False, Reason: v.Reason}
		if at := slices.IndexFunc(t.verdicts, func(old engine.Verdict) bool { return old.Condition == v.Condition }); at >= 0 {
			last = t.verdicts[at]
		}
		if v.Status != last.Status || v.Reason != last.Reason {
			t.add(condition, string(v.Condition), fmt.Sprintf("%s %s", v.Status, v.Reason))
		}
		if v.Status == engine.True {
			f, _ := findingOf(d.Findings, v.Reason)
			t.blamed[v.Reason] = max(t.blamed[v.Reason], f.Basis)
		}
	}
	t.findings, t.verdicts = d.Findings, d.Verdicts
}

func findingOf(findings []engine.Finding, reason evidence.Reason) (engine.Finding, bool) {
	for _, f := range findings {
		if f.Reason == reason {
			return f, true
		}
	}
	return engine.Finding{}, false
}

func describe(f engine.Finding) string {
	about := "by " + f.Basis.String()
	if f.Cause != "" {
		about += ", caused by " + string(f.Cause)
	}
	if f.Standing {
		about += ", no longer seen"
	}
	return "(" + about + ")"
}

func (t *transcript) String() string {
	var text strings.Builder
	for _, l := range t.lines {
		text.WriteString(strings.TrimRight(fmt.Sprintf("%4ds %-9s %s %s", l.at.Round(time.Second)/time.Second, l.kind, l.subject, l.detail), " ") + "\n")
	}
	return text.String()
}
