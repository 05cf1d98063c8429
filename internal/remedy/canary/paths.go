package canary

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// StepPaths is the reason of the event that answers a request with the paths, or says why they cannot be tested.
const StepPaths remedy.Step = "PathsTested"

const (
	// reportLag is how long a canary that runs may take to print its first report.
	reportLag = 30 * time.Second
	// freshRun is how much older than a request a run may be, and still answer it. A path that has passed is not tried again.
	freshRun = 10 * time.Second
	// longestDoubt limits the pause after runs that could not tell.
	longestDoubt = 6 * time.Hour
)

// pathMemory is what the remedy remembers of its tests of paths.
type pathMemory struct {
	// asked means that a person's request has had its test of starting, and is owed one of paths.
	asked bool
	// doubt says why the last run could not tell, which was at doubted. doubts counts such runs in a row.
	doubt   string
	doubted time.Time
	doubts  int
	// stored is the annotation's last value.
	stored string
}

// pathWants returns the reasons to test the paths. There are none while canaries may not even start.
func (r *Remedy) pathWants() (wants []want) {
	p, e := &r.Canary.Paths, &r.Evidence
	// A finding that tenants can bring about must not keep the paths from being tested.
	stopsCanaries := slices.ContainsFunc(r.faults(), func(f engine.Finding) bool { return f.Basis.Tested() })
	starts := r.Canary.Owed == 0 && !stopsCanaries && (r.last.Result == evidence.CanaryPassed || r.last.Result == "")
	if !e.Network.Testable || !starts {
		return nil
	}
	if r.paths.asked {
		return []want{{Request, evidence.EndpointTest, r.now}}
	}
	spread, earliest := r.spread(), time.Time{}
	if r.paths.doubt != "" {
		earliest = r.paths.doubted.Add(max(spread, remedy.Doubled(time.Minute, r.paths.doubts-1, longestDoubt)))
	}
	add := func(trigger Trigger, test evidence.Test, at time.Time, within time.Duration, notBefore time.Time) {
		wants = append(wants, want{trigger, test, remedy.Latest(at.Add(time.Duration(r.turn*float64(within))), notBefore, earliest)})
	}
	if p.Owed != 0 {
		add(Recheck, evidence.TestOf(p.Owed), r.started, min(spread, time.Minute), r.lastEnd().Add(r.pathPause()))
		return wants
	}
	if !p.Steady {
		return nil
	}
	for _, test := range []evidence.Test{evidence.EndpointTest, evidence.PathTest} {
		for _, s := range p.Suspects {
			if s.Test == test {
				add(Suspicion, test, s.Due, min(spread, time.Minute), r.budget.next(s.Budget))
			}
		}
	}
	switch period := r.policy.Period; {
	case p.Record.Time.IsZero():
		// What passes now is what a later failure is held against.
		add(Start, evidence.PathTest, r.started, spread, r.lastEnd().Add(r.pause()))
	case r.paths.doubt != "":
		add(Recheck, evidence.PathTest, earliest, 0, earliest)
	case period > 0:
		add(Period, evidence.PathTest, p.Record.Time.Add(period), period/5, r.lastEnd().Add(r.pause()))
	}
	return wants
}

// pathPause is the time between two canaries while a path fails. A fault that a large fleet may share is tried less often.
func (r *Remedy) pathPause() time.Duration {
	if r.Evidence.Canary.Comparison.Outcome == evidence.OwnFault {
		return eagerPause
	}
	return max(eagerPause, r.spread())
}

// judgePaths follows a canary that runs. It stays while a path fails, since its next try is the cheapest way to see a fix.
func (r *Remedy) judgePaths(late bool) {
	p := &r.Canary.Paths
	if r.run.ran.IsZero() {
		r.run.ran = r.now
	}
	if p.Judged {
		r.paths.doubt, r.paths.doubts = "", 0
		r.answerWithPaths()
	}
	recorded := p.Record.Time.After(r.run.began)
	switch {
	case !r.paths.asked || r.run.trigger != Request:
	case recorded:
		r.paths.asked = false
		r.tellOfPaths("The canary has tested the paths. "+p.Record.String(), p.Record.Faults() != 0)
	case late:
		r.paths.asked = false
		r.tellOfPaths("The canary cannot tell: it had not tried every path within canary.timeout", true)
	}
	switch {
	case !p.Reported && r.ago(r.run.ran) >= reportLag:
		r.conclude(unknown("its report is not in the host's /var/log/pods: leave the kubelet's podLogsDir at its default"))
	case p.Judged && !p.Failed.In(p.Owed):
		r.endPaths(evidence.CanaryPassed, "The canary has found no fault in the paths")
	case late || r.node.Closed != "" && !r.paths.asked || r.mustMakeWay():
		if p.Owed != 0 {
			r.endPaths(evidence.CanaryFailed, "The canary fails at "+p.Owed.String())
		} else {
			r.endPaths(evidence.CanaryUnknown, "The canary was stopped before it had tried every path")
		}
	}
}

// mustMakeWay reports whether another run is due, for which the present one cannot stand in.
func (r *Remedy) mustMakeWay() bool {
	return slices.ContainsFunc(r.wants(), func(w want) bool {
		return !w.due.After(r.now) && (w.test.Paths() == 0 || w.trigger == Witness && !r.canAnswer(w.test))
	})
}

// canAnswer reports whether the present run will answer every request for that test.
func (r *Remedy) canAnswer(test evidence.Test) bool {
	tooOld := func(request evidence.Request) bool {
		return request.Test == test && request.Time.Sub(r.run.began.Add(r.Evidence.Pods.Skew)) > freshRun
	}
	return test.Paths() != 0 && test.Paths()&^r.run.test.Paths() == 0 && !slices.ContainsFunc(r.Evidence.Canary.Requests, tooOld)
}

func (r *Remedy) answerWithPaths() {
	p := &r.Canary.Paths
	answer := evidence.Answer{Result: evidence.CanaryPassed, Passed: p.Passed, Failed: p.Failed}
	if p.Failed != 0 {
		answer.Result, answer.Stage = evidence.CanaryFailed, evidence.StageRunning.String()
	}
	for _, answer.Test = range r.unanswered() {
		if r.canAnswer(answer.Test) {
			r.give(answer)
		}
	}
}

// endPaths leaves the node's last verdict as it is, since that is about starting.
func (r *Remedy) endPaths(result evidence.CanaryResult, message string) {
	r.run.ended, r.ends = r.now, append(r.ends, r.now)
	if r.run.trigger == Suspicion && !r.run.convicted {
		r.budget.spend(r.now, r.run.suspected)
	}
	r.count(evidence.CanaryRun{Result: result, Message: message})
}

// doubtPaths ends a run that could not try the paths.
func (r *Remedy) doubtPaths(why evidence.CanaryRun) {
	if r.paths.doubt == "" || r.paths.asked {
		r.tellOfPaths(why.Message, true)
	}
	r.paths.doubt, r.paths.doubted, r.paths.asked = why.Message, r.now, false
	r.paths.doubts++
	r.answer(r.run.test, evidence.CanaryUnknown, 0)
	r.endPaths(why.Result, why.Message)
}

func (r *Remedy) tellOfPaths(message string, warning bool) {
	r.plan.Events = append(r.plan.Events, remedy.Event{Step: StepPaths, Message: message, Time: r.now, Warning: warning})
}

// rememberPaths keeps the engine's record on the node, but not each step of a run.
func (r *Remedy) rememberPaths() {
	p := &r.Canary.Paths
	r.run.convicted = r.run.convicted || slices.ContainsFunc(r.Findings, func(f engine.Finding) bool { return f.HitsRunning() && f.Basis.Tested() })
	record := p.Record
	record.Time, record.Doubt = remedy.Stamp(record.Time), r.paths.doubt
	if value := remedy.Encode(record); record != (evidence.PathRecord{}) && value != r.paths.stored && (p.Judged || !p.Reported) {
		r.paths.stored = value
		r.annotate(cluster.PathsAnnotation, value)
	}
}
