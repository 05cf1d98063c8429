package analyze

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A healthy kubelet logs many errors, so these ask for much.
const (
	// An error lasts for a workload if it comes this often, over this long.
	lastingLines, lastingFor = 5, 3 * time.Minute
	// widespread is the number of workloads for which it must last at once.
	widespread = 3
	// An error that names no pod must come this often, over this long.
	persistentLines, persistentFor = 30, 10 * time.Minute
	// maxUnknown bounds the series of one node.
	maxUnknown = 500
)

// unknownErrors holds the errors of one kubelet that no pattern knows.
type unknownErrors struct {
	series map[unknownKey]*unknownSeries
	// full means that nearly all the series are lasting, so that none can go.
	full bool
}

type unknownKey struct{ wording, workload string }

type unknownSeries struct {
	runs
	// pod is the first of the workload's that had the error.
	pod string
}

func (u *unknownErrors) add(record kubeletlog.Record, at logformat.Moment, quote func() Quote) {
	key := unknownKey{wording: wordingOf(record)}
	pod := ""
	if record.Pod.Name != "" {
		key.workload = text.Clip(evidence.OwnerByName(record.Pod.Namespace, record.Pod.Name), 320)
		pod = record.Pod.Namespace + "/" + record.Pod.Name
	}
	if s := u.seriesFor(key, pod); s != nil {
		// Most errors come once or twice, and their text would be most of the memory.
		if r := s.add(at); r.lines >= lastingLines {
			r.quote("", quote)
		}
	}
}

func (u *unknownErrors) seriesFor(key unknownKey, pod string) *unknownSeries {
	if s := u.series[key]; s != nil || u.full {
		return s
	}
	if u.series == nil {
		u.series = map[unknownKey]*unknownSeries{}
	}
	if len(u.series) >= maxUnknown {
		u.makeRoom()
	}
	u.series[key] = &unknownSeries{pod: text.Quote(pod)}
	return u.series[key]
}

// makeRoom drops the slightest series, until half are left or all are lasting.
func (u *unknownErrors) makeRoom() {
	for _, keep := range []func(*run) bool{func(r *run) bool { return r.lines > 1 }, lasts} {
		if len(u.series) > maxUnknown/2 {
			maps.DeleteFunc(u.series, func(_ unknownKey, s *unknownSeries) bool { return !slices.ContainsFunc(s.runs, keep) })
		}
	}
	u.full = len(u.series) > maxUnknown*9/10
}

func (u *unknownErrors) absorb(other *unknownErrors) {
	for key, theirs := range other.series {
		if s := u.seriesFor(key, theirs.pod); s != nil {
			s.absorb(theirs.runs)
		}
	}
}

// wordingOf gives an error's first few plain words, which leaves out its names, paths and numbers.
func wordingOf(record kubeletlog.Record) string {
	const mostWords, mostBytes = 8, 300
	var wording strings.Builder
	wording.Grow(96)
	wording.WriteString(text.Clip(record.Source, mostBytes))
	words := 0
	for _, part := range [...]string{record.Message, record.Err} {
		for word := range strings.SplitSeq(part[:min(len(part), mostBytes)], " ") {
			word = strings.TrimRight(word, ":,.")
			if word == "" || word == record.Pod.Name || strings.ContainsFunc(word, isNoLetter) {
				continue
			}
			wording.WriteByte(' ')
			wording.WriteString(word)
			if words++; words == mostWords {
				return wording.String()
			}
		}
	}
	return wording.String()
}

func isNoLetter(r rune) bool { return !unicode.IsLetter(r) }

func lasts(r *run) bool { return r.lines >= lastingLines && r.length() >= lastingFor }

type workloadRun struct {
	*run
	workload, pod string
}

// lasting gives each wording's lasting runs, the earliest first.
func (u *unknownErrors) lasting() map[string][]workloadRun {
	byWording := map[string][]workloadRun{}
	for key, s := range u.series {
		for _, r := range s.runs {
			if lasts(r) {
				byWording[key.wording] = append(byWording[key.wording], workloadRun{r, key.workload, s.pod})
			}
		}
	}
	for _, all := range byWording {
		slices.SortFunc(all, func(a, b workloadRun) int {
			return cmp.Or(a.first.Time.Compare(b.first.Time), cmp.Compare(a.workload, b.workload))
		})
	}
	return byWording
}

// unknownErrors returns the few worst, but for those that the other findings may explain.
func (n *node) unknownErrors(others []Finding) (found []Finding) {
	const mostShown = 3
	byWording := n.unknown.lasting()
	for _, wording := range slices.Sorted(maps.Keys(byWording)) {
		for all := byWording[wording]; len(all) > 0; {
			// The runs that overlap are one stretch of trouble.
			together, count := all[0].span, 1
			for ; count < len(all) && all[count].meets(together, 0); count++ {
				together.join(all[count].span)
			}
			explained := slices.ContainsFunc(others, func(other Finding) bool {
				return other.weight == weighsAsProblem && other.span.meets(together, 0)
			})
			if f, worthShowing := n.unknownError(all[:count]); worthShowing && !explained {
				found = append(found, f)
			}
			all = all[count:]
		}
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Or(cmp.Compare(b.weight, a.weight), b.Lines-a.Lines) })
	return found[:min(len(found), mostShown)]
}

func (n *node) unknownError(together []workloadRun) (Finding, bool) {
	var whole run
	var pods []string
	for _, r := range together {
		whole.absorb(r.run)
		if r.pod != "" && !slices.Contains(pods, r.pod) {
			pods = append(pods, r.pod)
		}
	}
	problem, _ := catalog.Describe(catalog.UnknownErrors)
	if len(pods) < widespread {
		return n.findingOf(problem, &whole, ""), len(pods) == 0 && whole.lines >= persistentLines && whole.length() >= persistentFor
	}
	f := n.findingOf(problem, &whole, fmt.Sprintf(", for %s", text.Count(len(pods), "workload")))
	f.Pods, f.weight = slices.Sorted(slices.Values(pods)), weighsAsDoubt
	return f, true
}
