package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A run is what one canary has made of one part of its life: its start, its pull or its stop.
type run struct {
	uid string
	// failedAt is the stage at which it had an error or hung, if it did. It may have passed on a later try.
	failedAt       evidence.Stage
	failed, passed time.Time
}

// runs are those that have failed or passed, oldest first.
type runs []run

const (
	// A fault that spares one pod in two lets passesNeeded through once in eight times.
	// One that is known to spare some pods must let passesIfPartial through.
	passesNeeded, passesIfPartial = 3, 5
	// RatedRuns is how many runs a rate covers.
	RatedRuns = 5
	keptRuns  = 10
	runsKept  = 30 * time.Minute
)

// partOf gives the stage under which the runs that test a stage are kept.
func partOf(stage evidence.Stage) evidence.Stage {
	if stage == evidence.StageImage || stage == evidence.StageStop {
		return stage
	}
	return evidence.StageContainer
}

// streak returns the runs that have passed since the last failure.
func (all runs) streak() runs {
	for i, r := range slices.Backward(all) {
		switch {
		case r.passed.IsZero():
			return all[i+1:]
		case r.failedAt != 0:
			return all[i:]
		}
	}
	return all
}

// lastFailure is zero if no run has failed.
func (all runs) lastFailure() run {
	for _, r := range slices.Backward(all) {
		if r.failedAt != 0 {
			return r
		}
	}
	return run{}
}

// needed is how many passes in a row show that a stage works. The kubelet admits
// pods and makes their cgroups by itself, and a fault there spares none.
func (all runs) needed(stage evidence.Stage) int {
	if max(stage, all.lastFailure().failedAt) <= evidence.StageCgroup {
		return 1
	}
	failed, passedSince := false, false
	for _, r := range all {
		if r.failedAt != 0 && passedSince {
			return passesIfPartial
		}
		failed = failed || r.failedAt != 0
		passedSince = passedSince || failed && !r.passed.IsZero()
	}
	return passesNeeded
}

// enough returns the times of the first and the last of the passes that show a stage to work. They are zero if there are too few.
func (all runs) enough(stage evidence.Stage) (first, last time.Time) {
	streak, needed := all.streak(), all.needed(stage)
	if len(streak) < needed {
		return first, last
	}
	return streak[len(streak)-needed].passed, streak[len(streak)-1].passed
}

// owed is the stage of a failure that too few passes have followed, or zero.
func (all runs) owed() evidence.Stage {
	stage := all.lastFailure().failedAt
	if _, last := all.enough(stage); !last.IsZero() {
		return 0
	}
	return stage
}

// rate leaves out the passes that came long before the first failure, since they are from before the fault.
func (all runs) rate() (rate evidence.Rate) {
	all = all[max(0, len(all)-RatedRuns):]
	first := slices.IndexFunc(all, func(r run) bool { return r.failedAt != 0 })
	for i, r := range all {
		if first < 0 || i < first && all[first].failed.Sub(r.passed) > time.Minute {
			continue
		}
		if rate.Of++; r.failedAt != 0 {
			rate.Failed++
		}
	}
	return rate
}

// tests is what the canaries have shown.
type tests struct {
	byPart map[evidence.Stage]runs
	// vouched is when an earlier agent's canaries last passed.
	vouched time.Time
	// mended is when each stage that had failed was shown to work again.
	mended map[evidence.Stage]time.Time
	// stopping is the UID of a canary that has started, until it has gone.
	stopping string
	// pulledBefore means that this node has had the canary's image from its registry.
	pulledBefore bool
}

func (t tests) of(stage evidence.Stage) runs { return t.byPart[partOf(stage)] }

// passedFrom is a time since which enough canaries have passed the stage, and passedAt is when the last of them did.
func (t tests) passedFrom(stage evidence.Stage) time.Time {
	first, _ := t.of(stage).enough(stage)
	return latest(first, t.vouched)
}

func (t tests) passedAt(stage evidence.Stage) time.Time {
	_, last := t.of(stage).enough(stage)
	return latest(last, t.vouched)
}

// present returns the run of that canary, which is zero until it has failed or passed.
func (t tests) present(uid string, stage evidence.Stage) run {
	if all := t.of(stage); len(all) > 0 && all[len(all)-1].uid == uid {
		return all[len(all)-1]
	}
	return run{}
}

// note replaces a canary's run, or adds it. It copies what it changes, since the last state shares it.
func (t *tests) note(stage evidence.Stage, r run) {
	before := t.of(stage)
	all := slices.DeleteFunc(slices.Clone(before), func(other run) bool { return other.uid == r.uid })
	all = append(all[max(0, len(all)+1-keptRuns):], r)
	t.byPart = with(t.byPart, partOf(stage), all)
	if owed := before.owed(); owed != 0 && all.owed() == 0 {
		t.mended = with(t.mended, owed, r.passed)
	}
}

func (t *tests) fail(uid string, stage evidence.Stage, at time.Time) {
	if r := t.present(uid, stage); at.After(r.failed) {
		t.note(stage, run{uid, stage, at, r.passed})
	}
}

func (t *tests) pass(uid string, stage evidence.Stage, at time.Time) {
	if r := t.present(uid, stage); r.passed.IsZero() {
		t.note(stage, run{uid, r.failedAt, r.failed, at})
	}
}

func (t *tests) forgetOld(now time.Time) {
	old := func(r run) bool { return now.Sub(latest(r.failed, r.passed)) > runsKept }
	for part, all := range t.byPart {
		if len(all) > 0 && old(all[0]) {
			t.byPart = with(t.byPart, part, slices.DeleteFunc(slices.Clone(all), old))
		}
	}
}

// with returns a copy of the map that has the value.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	changed := map[K]V{}
	maps.Copy(changed, m)
	changed[key] = value
	return changed
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
