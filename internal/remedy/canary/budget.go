package canary

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy"
)

const (
	// freeRuns is what two mistakes of one namespace's take. Each run after those doubles its pause, up to tenantPause.
	freeRuns    = 6
	tenantPause = 5 * time.Minute
	// After nodeRuns in half an hour, whatever the namespaces, runs are nodePause apart.
	nodeRuns  = 30
	nodePause = time.Minute
)

// A budget bounds the runs that suspicion causes and that find nothing. Each namespace has its own,
// so a tenant who uses it up delays no run for another's pods.
type budget struct {
	spent map[string]spending
	all   []time.Time
}

// spending is forgotten when its namespace has caused no run for a while.
type spending struct {
	runs int
	last time.Time
}

func (b *budget) spend(now time.Time, namespaces []string) {
	if b.spent == nil {
		b.spent = map[string]spending{}
	}
	b.all = append(b.all, now)
	for _, namespace := range namespaces {
		b.spent[namespace] = spending{b.spent[namespace].runs + 1, now}
	}
}

func (b *budget) forgetOld(now time.Time) {
	b.all = slices.DeleteFunc(b.all, func(at time.Time) bool { return now.Sub(at) > recent })
	maps.DeleteFunc(b.spent, func(_ string, s spending) bool { return now.Sub(s.last) > recent })
}

// next is when a pod of the namespace may have a run.
func (b *budget) next(namespace string) (at time.Time) {
	if s := b.spent[namespace]; s.runs >= freeRuns {
		at = s.last.Add(remedy.Doubled(30*time.Second, s.runs-freeRuns, tenantPause))
	}
	if len(b.all) >= nodeRuns {
		at = remedy.Latest(at, b.all[len(b.all)-1].Add(nodePause))
	}
	return at
}
