package witness

import (
	"fmt"
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// The events, one for each outcome.
const (
	StepPassed remedy.Step = "WitnessesPassed"
	StepFailed remedy.Step = "WitnessesFailed"
	StepSilent remedy.Step = "WitnessesSilent"
)

// describe gives the event that tells of an outcome.
func describe(c evidence.Comparison, silent []string) remedy.Event {
	e := remedy.Event{Step: StepSilent, Warning: true, Time: c.Time}
	verdict := "no witness could tell whether it does elsewhere"
	switch c.Outcome {
	case evidence.OwnFault:
		e.Step, e.Warning, verdict = StepPassed, false, "the fault is this node's own"
	case evidence.SharedFault:
		e.Step, verdict = StepFailed, "other nodes share the fault, so nothing is done to this one"
	}
	e.Message = fmt.Sprintf("The canary's %s test fails here at the stage %s, and %s.", c.Test, c.Stage, verdict)
	if c.Path != 0 {
		e.Message = fmt.Sprintf("The canary's test of %s fails here, and %s.", c.Path, verdict)
	}
	if c.Reason != "" {
		e.Message = fmt.Sprintf("The node has %s, and %s.", c.Reason, verdict)
	}
	add := func(what string, nodes []string) {
		if len(nodes) > 0 {
			e.Message += " " + what + " " + strings.Join(nodes, ", ") + "."
		}
	}
	add("It fails on", c.Failed)
	add("It passes on", c.Passed)
	if c.Outcome == evidence.NoAnswer {
		add("No answer from", silent)
	}
	return e
}
