package history

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A Total is what the incidents of one reason, pool or remedy add up to. Its JSON form is a promise to scripts.
type Total struct {
	Name      string `json:"name"`
	Incidents int    `json:"incidents"`
	Nodes     int    `json:"nodes"`
	PodsHit   int    `json:"podsHit"`
	// Times is how often a remedy was taken. DryRun means that it only would have been.
	Times  int  `json:"times,omitempty"`
	DryRun bool `json:"dryRun,omitempty"`
	// MedianSeconds is how long the incidents lasted that have ended.
	MedianSeconds int             `json:"medianSeconds"`
	Outcomes      map[Outcome]int `json:"outcomes"`

	nodes  map[string]bool
	lasted []time.Duration
}

// Totals are those of a report. Their JSON form is a promise to scripts.
type Totals struct {
	All Total `json:"all"`
	// DryRun has the incidents in which a dry run would have acted.
	DryRun   Total   `json:"dryRun"`
	ByReason []Total `json:"byReason"`
	ByPool   []Total `json:"byPool"`
	ByRemedy []Total `json:"byRemedy"`
}

// A Tally adds records up without keeping them.
type Tally struct {
	all, dryRun             Total
	reasons, pools, actions map[row]*Total
}

type row struct {
	name   string
	dryRun bool
}

// NewTally returns an empty one.
func NewTally() *Tally {
	return &Tally{reasons: map[row]*Total{}, pools: map[row]*Total{}, actions: map[row]*Total{}}
}

// An Action is a remedy, and how often an incident had it.
type Action struct {
	Remedy Remedy
	DryRun bool
	Times  int
}

// Actions returns what was done, or would have been, in the order of the first time.
func (r *Record) Actions() (actions []Action) {
	for _, s := range r.Steps {
		if s.Remedy() == "" {
			continue
		}
		at := slices.IndexFunc(actions, func(a Action) bool { return a.Remedy == s.Remedy() && a.DryRun == s.DryRun })
		if at < 0 {
			at, actions = len(actions), append(actions, Action{Remedy: s.Remedy(), DryRun: s.DryRun})
		}
		actions[at].Times += 1 + s.Repeats
	}
	return actions
}

// Add counts a record.
func (t *Tally) Add(r *Record) {
	add := func(table map[row]*Total, key row) *Total {
		if table[key] == nil {
			table[key] = &Total{Name: key.name, DryRun: key.dryRun}
		}
		table[key].add(r)
		return table[key]
	}
	t.all.add(r)
	add(t.reasons, row{name: string(r.Reason)})
	add(t.pools, row{name: r.Pool})
	actions := r.Actions()
	for _, a := range actions {
		add(t.actions, row{string(a.Remedy), a.DryRun}).Times += a.Times
	}
	if slices.ContainsFunc(actions, func(a Action) bool { return a.DryRun }) {
		t.dryRun.add(r)
	}
}

func (t *Total) add(r *Record) {
	if t.nodes == nil {
		t.nodes, t.Outcomes = map[string]bool{}, map[Outcome]int{}
	}
	t.Incidents, t.PodsHit, t.nodes[r.Node] = t.Incidents+1, t.PodsHit+r.PodsHit, true
	if t.Outcomes[r.Outcome]++; r.Outcome != Ongoing {
		t.lasted = append(t.lasted, r.Lasted())
	}
}

func (t Total) finished() Total {
	if t.Nodes = len(t.nodes); len(t.lasted) > 0 {
		slices.Sort(t.lasted)
		t.MedianSeconds = int(t.lasted[len(t.lasted)/2].Seconds())
	}
	if t.Outcomes == nil {
		t.Outcomes = map[Outcome]int{}
	}
	return t
}

// Totals has the rows with the most incidents first.
func (t *Tally) Totals() Totals {
	sorted := func(table map[row]*Total) []Total {
		rows := []Total{}
		for total := range maps.Values(table) {
			rows = append(rows, total.finished())
		}
		slices.SortFunc(rows, func(a, b Total) int {
			if order := cmp.Or(b.Incidents-a.Incidents, cmp.Compare(a.Name, b.Name)); order != 0 {
				return order
			} else if a.DryRun {
				return 1
			}
			return -1
		})
		return rows
	}
	return Totals{t.all.finished(), t.dryRun.finished(), sorted(t.reasons), sorted(t.pools), sorted(t.actions)}
}
