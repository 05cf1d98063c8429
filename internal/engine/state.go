package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// State is what one tick hands the next. Step never changes the one it is given.
type State struct {
	// standing holds the last result of each problem that has not cleared.
	standing  map[key]result
	suspected map[catalog.Reason]time.Time
	// found holds when each problem last stood, for as long as catchUp.
	found map[catalog.Reason]time.Time
	// healthy holds when each condition that is False was last seen to be.
	healthy map[catalog.Condition]time.Time
	// cleared holds when an earlier agent last set each condition False, if it left it so.
	cleared  map[catalog.Condition]time.Time
	progress progress
}

// keep stores a finding for the next tick, without the parts that are only of use in this one.
func (s State) keep(reason catalog.Reason, r result) {
	r.Series, r.pods = nil, nil
	s.standing[key{reason: reason}] = r
}

// testedFault reports whether a test has shown a fault that has not cleared.
func (s State) testedFault() bool {
	for k, r := range s.standing {
		if problem, _ := catalog.Lookup(k.reason); r.Basis.Tested() && problem.Condition != "" {
			return true
		}
	}
	return false
}

// A key names a problem. A user's rules may give one reason to several conditions.
type key struct {
	reason    catalog.Reason
	condition catalog.Condition
	rule      bool
}

// Records returns the findings that have a condition, in a fixed order.
func (s State) Records() (records []evidence.Record) {
	const keptPods = 5
	for k, r := range s.standing {
		record := evidence.Record{
			Reason: k.reason, Condition: k.condition, FromRule: k.rule, Detail: text.Clip(r.Detail, maxDetail),
			Since: r.Since.UTC().Truncate(time.Second), Seen: r.Seen.UTC().Truncate(time.Second),
			Stage: r.Stage.String(), Measured: r.Measured, AtStart: r.AtStart, Basis: evidence.StoredBasis(r.Basis),
			Shared: r.Shared, Rate: r.Rate,
		}
		if problem, _ := catalog.Lookup(k.reason); !k.rule {
			record.Condition = problem.Condition
		}
		for _, victim := range r.Victims[:min(len(r.Victims), keptPods)] {
			record.Pods = append(record.Pods, victim.UID)
		}
		if record.Condition != "" {
			records = append(records, record)
		}
	}
	slices.SortFunc(records, func(a, b evidence.Record) int {
		return cmp.Or(cmp.Compare(a.Condition, b.Condition), cmp.Compare(a.Reason, b.Reason))
	})
	return records
}

// Restore adds what an earlier agent left on the node: its findings, and the
// conditions that it had found False, with the time at which each became so.
func (s State) Restore(records []evidence.Record, healthy map[catalog.Condition]time.Time, now time.Time) State {
	// This gives a time now's monotonic reading, and undoes a step back of the clock.
	rebase := func(t time.Time) time.Time { return now.Add(-max(0, now.Sub(t))) }
	standing := map[key]result{}
	for _, record := range records {
		k := key{reason: record.Reason}
		if record.FromRule {
			k = key{record.Reason, record.Condition, true}
		}
		r := result{
			Since: rebase(record.Since), Seen: rebase(record.Seen), Detail: record.Detail,
			Stage: evidence.StageNamed(record.Stage), Measured: record.Measured, AtStart: record.AtStart, Basis: record.Basis.Named(),
			Shared: record.Shared, Rate: record.Rate,
		}
		for _, uid := range record.Pods {
			r.Victims = append(r.Victims, Victim{UID: uid})
		}
		standing[k] = r
	}
	maps.Copy(standing, s.standing)
	s.standing = standing
	s.healthy, s.cleared = map[catalog.Condition]time.Time{}, map[catalog.Condition]time.Time{}
	for condition, since := range healthy {
		s.cleared[condition] = rebase(since)
		s.healthy[condition] = now // The grace for a source that is away starts now.
	}
	return s
}
