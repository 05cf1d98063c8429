package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/redact"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/remedy/witness"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// sameIncident is how soon a fault must come back to be no new incident.
	sameIncident = 2 * time.Minute
	// aftermath is how long an incident that has ended can still get a step, such as the release of its taint.
	aftermath = 6 * time.Hour
	// silentWait is how long a pod with no error must wait to count as hit.
	silentWait = 30 * time.Second

	podsNamed, podsCounted, linesKept = 5, 1000, 3
)

// A Node is what a record says of where it happened. UID and Boot are empty while the node's object has not been read.
type Node struct {
	Name, UID, Boot, Pool, Zone string
	Modes                       remedy.Modes
}

// A Journal turns one node's findings and events into records. It is not for concurrent use.
type Journal struct {
	// recent holds the incidents that may still change, oldest first.
	recent []*incident
	// tests are the last few, since the canary fails before its finding comes.
	tests []Step
	// adopted means that the records of earlier agents have been taken over.
	adopted bool
	// news means that a record has changed in a way that is worth a write.
	news bool
}

// An incident is a record that this agent keeps up.
type incident struct {
	Record
	key string
	// hit holds the names of its pods. watched means that this agent has seen it go on.
	hit     map[string]bool
	watched bool
	// causeSeen is when the finding that it is named after last stood.
	causeSeen time.Time
}

// HasNews reports whether anything but a count or a time has changed since the last Merge.
func (j *Journal) HasNews() bool { return j.news }

// Ongoing reports whether an incident has yet to end.
func (j *Journal) Ongoing() bool {
	return slices.ContainsFunc(j.recent, func(in *incident) bool { return in.Ended.IsZero() })
}

// Observe takes one tick. Call it before the remedies have the same tick.
func (j *Journal) Observe(e *evidence.Evidence, d *engine.Diagnosis, node Node) {
	now, standing := remedy.Stamp(e.Now), []*incident{}
	for _, in := range j.recent {
		j.noteNode(in, e, node)
	}
	for _, f := range slices.Concat(d.Findings, d.Hidden) {
		if f.Condition == "" && !f.AllowsAction() {
			continue
		}
		cause := causeOf(f, d.Findings)
		in := j.lingering(cause.Reason, now)
		if in == nil {
			in = j.open(cause, f.Reason, now)
			in.causeSeen = now
			j.describe(in, cause)
		}
		in.Seen, in.watched, standing = now, true, append(standing, in)
		in.Node, in.NodeUID, in.Boot = node.Name, cmp.Or(node.UID, in.NodeUID), cmp.Or(node.Boot, in.Boot)
		in.Pool, in.Zone, in.Modes = cmp.Or(node.Pool, in.Pool), cmp.Or(node.Zone, in.Zone), node.Modes
		in.addPods(f, d.Waiters, e.Now)
	}
	for _, in := range j.recent {
		// Until it has read its node, a new agent does not know the last one's findings.
		if in.Ended.IsZero() && !slices.Contains(standing, in) && (in.watched || node.UID != "") {
			j.end(in, now)
		}
	}
}

// causeOf returns the finding at the root of a symptom, or else the finding itself.
func causeOf(f engine.Finding, shown []engine.Finding) engine.Finding {
	for range shown {
		problem, _ := catalog.Describe(f.Reason)
		hidden := !slices.ContainsFunc(shown, func(other engine.Finding) bool { return other.Reason == f.Reason })
		at := slices.IndexFunc(shown, func(other engine.Finding) bool {
			return other.Reason == f.Cause || hidden && slices.Contains(problem.Causes, other.Reason)
		})
		if at < 0 {
			break
		}
		f = shown[at]
	}
	return f
}

// lingering returns the incident of which this reason is a symptom that has only just outlasted its cause, or nil.
func (j *Journal) lingering(reason catalog.Reason, now time.Time) *incident {
	if j.ongoing(reason) != nil {
		return nil
	}
	return j.latest(func(in *incident) bool {
		return in.Ended.IsZero() && slices.Contains(in.Symptoms, reason) && now.Sub(in.causeSeen) <= sameIncident
	})
}

func (j *Journal) ongoing(reason catalog.Reason) *incident {
	return j.latest(func(in *incident) bool { return in.Reason == reason && in.Ended.IsZero() })
}

// open returns the incident of a cause. One that was known by its symptom takes the cause's name.
func (j *Journal) open(cause engine.Finding, symptom catalog.Reason, now time.Time) *incident {
	in, bySymptom := j.ongoing(cause.Reason), j.ongoing(symptom)
	switch {
	case bySymptom != nil && in == nil:
		in, bySymptom.Reason, bySymptom.Message, j.news = bySymptom, cause.Reason, "", true
	case bySymptom != nil && bySymptom != in:
		in.absorb(bySymptom)
		j.recent, j.news = slices.DeleteFunc(j.recent, func(other *incident) bool { return other == in }), true
		j.recent[slices.Index(j.recent, bySymptom)] = in
	case in == nil:
		in, j.news = j.begin(cause, now), true
	}
	if symptom != cause.Reason && !slices.Contains(in.Symptoms, symptom) {
		in.Symptoms = append(in.Symptoms, symptom)
	}
	return in
}

func (j *Journal) latest(match func(*incident) bool) *incident {
	for _, in := range slices.Backward(j.recent) {
		if match(in) {
			return in
		}
	}
	return nil
}

func (j *Journal) begin(f engine.Finding, now time.Time) *incident {
	if in := j.latest(func(in *incident) bool { return in.Reason == f.Reason }); in != nil && in.watched && now.Sub(in.Ended) <= sameIncident {
		in.Ended = time.Time{}
		in.add(Step{Time: now, Step: StepCameBack, Message: "It had cleared, and has come back"})
		return in
	}
	in := &incident{key: keyOf(now, f.Reason), hit: map[string]bool{}}
	in.Record = Record{Version: Version, Reason: f.Reason, Began: now, Found: now, Outcome: Ongoing}
	if !f.Since.IsZero() && f.Since.Before(now) {
		in.Began = remedy.Stamp(f.Since)
	}
	for _, test := range j.tests {
		if !test.Time.Before(in.Began) && isTestable(f.Condition) {
			in.add(test)
		}
	}
	// The bound matters only while nothing can be written.
	j.recent = append(j.recent[max(0, len(j.recent)+1-MostRecords):], in)
	return in
}

// describe keeps the words from when the finding was first at its surest, since later ones only tell of its fading.
func (j *Journal) describe(in *incident, f engine.Finding) {
	surer := f.Basis > in.Basis
	in.Basis = max(in.Basis, f.Basis)
	if surer || in.Message == "" || f.Shared && !in.Shared {
		in.Condition, in.Shared, in.Message, j.news = f.Condition, in.Shared || f.Shared, clip(f.Message, 500), true
		in.Evidence = nil
	}
	for _, line := range f.Evidence[min(len(in.Evidence), len(f.Evidence)):min(linesKept, len(f.Evidence))] {
		in.Evidence = append(in.Evidence, clip(line, 300))
	}
}

func clip(s string, limit int) string { return text.Clip(redact.Line(s), limit) }

func (in *incident) addPods(f engine.Finding, waiters []engine.Waiter, now time.Time) {
	for _, name := range f.Pods {
		in.addPod(name)
	}
	// A fault that is measured lists no pods of its own.
	for _, w := range waiters {
		if (w.Failing || now.Sub(w.Since) >= silentWait) && f.HoldsUpStarts() && f.Basis.Tested() && !f.Standing {
			in.addPod(w.Name)
		}
	}
}

func (in *incident) addPod(name string) {
	if in.hit[name] || len(in.hit) >= podsCounted {
		return
	}
	in.hit[name] = true
	if in.PodsHit = max(in.PodsHit, len(in.hit)); len(in.Pods) < podsNamed && !slices.Contains(in.Pods, name) {
		in.Pods = append(in.Pods, text.Clip(name, 130))
	}
}

// absorb makes one incident of two, under the other's key.
func (in *incident) absorb(other *incident) {
	in.key, in.PodsHit, in.StepsLeftOut = other.key, max(in.PodsHit, other.PodsHit), in.StepsLeftOut+other.StepsLeftOut
	in.Began = slices.MinFunc([]time.Time{in.Began, other.Began}, time.Time.Compare)
	in.Found = slices.MinFunc([]time.Time{in.Found, other.Found}, time.Time.Compare)
	for _, name := range slices.Sorted(maps.Keys(other.hit)) {
		in.addPod(name)
	}
	in.Steps = slices.Concat(other.Steps, slices.DeleteFunc(in.Steps, func(s Step) bool { return slices.Contains(other.Steps, s) }))
	slices.SortStableFunc(in.Steps, func(a, b Step) int { return a.Time.Compare(b.Time) })
	in.trimSteps()
}

func (j *Journal) end(in *incident, now time.Time) {
	in.Ended, j.news = now, true
	if in.judge(); in.Outcome == Recovered && !in.watched {
		in.Outcome, in.Ended = Unseen, in.Seen
	}
}

// noteNode records what others have done to the node while the incident lasts.
func (j *Journal) noteNode(in *incident, e *evidence.Evidence, node Node) {
	now := remedy.Stamp(e.Now)
	switch {
	case !in.Ended.IsZero():
	case node.UID != "" && in.NodeUID != "" && node.UID != in.NodeUID:
		in.Ended, in.Outcome, j.news = in.Seen, Deleted, true
	case node.Boot != "" && in.Boot != "" && node.Boot != in.Boot:
		in.Boot, j.news = node.Boot, true
		in.add(Step{Time: now, Step: StepRebooted, Message: "The node has rebooted"})
	case node.UID != "" || in.watched:
		j.noteStart(in, "kubelet", e.Kubelet.Started, now)
		j.noteStart(in, "runtime", e.Runtime.Started, now)
	}
}

func (j *Journal) noteStart(in *incident, unit string, started, now time.Time) {
	// A restart can take its unit's whole TimeoutStopSec, and brings along the units that require it.
	const slowestRestart = 4 * time.Minute
	explains := func(s Step) bool {
		restarts := s.Step == restart.StepStarted && !s.DryRun && s.Action != catalog.ReplaceSystemPod || s.Step == StepRebooted
		return restarts && started.Sub(s.Time) <= slowestRestart || s.Step == StepRestarted && started.Sub(s.Time) <= remedy.Soon
	}
	// Seen is not yet this tick's, so a start that is known late still counts.
	if started.After(in.Found.Add(time.Second)) && in.Seen.Sub(started) < time.Minute && !slices.ContainsFunc(in.Steps, explains) {
		j.news = in.add(Step{Time: now, Step: StepRestarted, Message: "The " + unit + " was restarted, and not by the agent"}) || j.news
	}
}

func isTest(step remedy.Step) bool {
	return slices.Contains([]remedy.Step{
		canary.StepPassed, canary.StepFailed, canary.StepInconclusive, canary.StepPaths, witness.StepPassed, witness.StepFailed, witness.StepSilent,
	}, step)
}

// isTestable is false for the conditions of which no canary tells anything.
func isTestable(c catalog.Condition) bool { return catalog.BuiltIn(c) && c != catalog.SystemPodProblem }

// Note adds a remedy's event to the incident that it is for. A test goes to every incident that it bears on.
func (j *Journal) Note(e remedy.Event) {
	step := Step{Time: remedy.Stamp(e.Time), Step: cmp.Or(e.Would, e.Step), DryRun: e.Would != "", Action: e.Action, Hold: e.Hold, Message: clip(e.Message, 220)}
	if !step.isTest() {
		about := func(in *incident) bool { return in.Reason == e.Reason || slices.Contains(in.Symptoms, e.Reason) }
		in := cmp.Or(j.latest(func(in *incident) bool { return about(in) && in.Ended.IsZero() }), j.latest(about))
		if in != nil {
			j.news = in.add(step) || step.Remedy() != "" || j.news
		}
		return
	}
	const testsKept = 8
	j.tests = append(j.tests[max(0, len(j.tests)+1-testsKept):], step)
	for _, in := range j.recent {
		// The pass that clears a fault is reported just after the tick that saw it.
		if isTestable(in.Condition) && (in.Ended.IsZero() || step.Step == canary.StepPassed && step.Time.Sub(in.Ended) <= 10*time.Second) {
			j.news = in.add(step) || j.news
		}
	}
}
