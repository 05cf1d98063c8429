package engine

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/text"
)

// podsStuck is the detector of pods that are stuck at a stage.
func (s *search) podsStuck(sign catalog.Sign) result {
	switch waits := s.waitsFor(sign); {
	case waits == nil:
		return result{}
	case sign.Stage == evidence.StageCgroup:
		return s.anyLacksCgroup(waits, s.duration(sign.For))
	default:
		return s.workloadsStuck(waits, sign)
	}
}

// A tally counts stuck workloads. An unsure one could be stuck by its own spec, in a way that no pattern knows.
type tally struct{ sure, unsure int }

func (t *tally) add(sure bool) {
	if sure {
		t.sure++
	} else {
		t.unsure++
	}
}

func (t tally) reaches(needed int) bool { return t.sure >= needed || t.sure+t.unsure > needed }

// workloadsStuck needs several unrelated workloads, since one could bring the same on itself.
func (s *search) workloadsStuck(waits []wait, sign catalog.Sign) (r result) {
	grace, needed := s.duration(sign.For), s.Owners
	if confirmed, _ := s.fact(sign.ConfirmedBy); confirmed {
		needed = 1
	}
	var stuck, nearly tally
	var registries []string
	for _, w := range s.workloads(waits, grace) {
		if w.knownError && s.ranHere(w) {
			needed = 1
		}
		sure := w.knownError || sign.Errors == catalog.NoError || sign.Errors == catalog.AnyError && !sign.Stage.In(evidence.SpecStages)
		if w.outcome < suspected || !w.keepsFailing(grace) {
			continue
		}
		if nearly.add(sure); w.outcome != present {
			continue
		}
		stuck.add(sure)
		for _, victim := range w.victims {
			s.addWait(&r, victim)
			if victim.err != nil {
				registries = append(registries, victim.err.Cause)
			}
		}
	}
	switch {
	case !nearly.reaches(needed):
		return result{}
	case !stuck.reaches(needed):
		return result{Outcome: suspected}
	case sign.Errors != catalog.OwnError:
		r.Since, r.Detail = s.describeQueue(sign.Stage)
	case r.Detail == "" && stuck.sure == 0:
		r.Detail = logmatch.Gist(r.Series[0].Text)
	}
	if sign.Registries > 0 {
		return s.acrossRegistries(r, sign.Registries, registries)
	}
	return r
}

// A workload is the waits of one owner's pods. They are taken together, since a Job's pods each fail only once.
type workload struct {
	// outcome is that of the pod that is most stuck.
	outcome outcome
	// victims are the pods that fail, or have waited out the grace.
	victims     []wait
	first, last time.Time
	tries       int
	knownError  bool
}

// ranHere reports whether several replicas fail on the way to a sandbox while another of the same template runs on this node.
func (n *node) ranHere(l *workload) bool {
	stuck := l.victims[0].pod
	runs := func(pod PodState) bool {
		return pod.Running && pod.Namespace == stuck.Namespace && pod.Controller == stuck.Controller && pod.Template == stuck.Template
	}
	replicas := slices.ContainsFunc(l.victims, func(w wait) bool { return w.pod != stuck })
	return replicas && stuck.Stage == evidence.StageSandbox && stuck.Controller != "" && slices.ContainsFunc(n.states, runs)
}

func (s *search) workloads(waits []wait, grace time.Duration) (all []*workload) {
	byOwner, failing := map[string]*workload{}, map[string]bool{}
	for _, w := range waits {
		// At later stages the back-off outlasts a fault by minutes, so old errors would add up.
		if w.err != nil && w.pod.Bound && w.pod.Stage == evidence.StageSandbox && s.failsNow(w) {
			failing[w.pod.Owner] = true
		}
	}
	for _, w := range waits {
		w.widespread = len(failing) >= manyOwners*s.Owners
		outcome := s.stuck(w, grace)
		if outcome == absent || w.pod.Canary || w.err != nil && !s.failsNow(w) {
			continue
		}
		if byOwner[w.pod.Owner] == nil {
			byOwner[w.pod.Owner] = &workload{}
			all = append(all, byOwner[w.pod.Owner])
		}
		byOwner[w.pod.Owner].add(w, outcome)
	}
	return all
}

func (l *workload) add(w wait, o outcome) {
	if l.outcome = max(l.outcome, o); w.err != nil || o == present {
		l.victims = append(l.victims, w)
	}
	if w.err == nil {
		return
	}
	if l.first.IsZero() || w.err.First.Before(l.first) {
		l.first = w.err.First
	}
	if w.err.Time.After(l.last) {
		l.last = w.err.Time
	}
	l.tries += w.err.Tries
	l.knownError = l.knownError || !w.err.Generic
}

// keepsFailing is false for a blip, whose lines stop early, though its pods may then wait long for an image.
func (l *workload) keepsFailing(grace time.Duration) bool {
	onlyWaits := len(l.victims) == 0 || l.victims[0].err == nil
	return onlyWaits || l.tries >= 2 && l.last.Sub(l.first) >= grace/3
}

// failsNow reports whether an error is about a real pod that has not got past it. Any pod can put text in the log.
func (n *node) failsNow(w wait) bool {
	pod := w.pod
	if pod.Bound {
		return !pod.Stage.In(evidence.StageRunning|evidence.NoStage) && w.err.Stage.In(evidence.NoStage|pod.Stage)
	}
	return pod.Owner != "" && (pod.Static || !n.Pods.Known) && (!n.Cgroups.Known || n.Cgroups.Present[pod.UID])
}

// acrossRegistries keeps a result about failed pulls only if the node is the one thing that they share.
func (n *node) acrossRegistries(r result, fewest int, registries []string) result {
	registries = slices.DeleteFunc(sortedSet(registries), func(registry string) bool { return registry == "" })
	if len(registries) < fewest || n.neverUsedMost(registries) {
		return result{}
	}
	r.Detail = catalog.CauseNoRegistry + " " + text.List(registries, 3)
	return r
}

// neverUsedMost reports whether most of the registries gave no running pod its image, as in a cluster that is cut off by design.
// It is false where no pod runs, or where only objects tell of the node, since those leave out its healthy pods.
func (n *node) neverUsedMost(registries []string) bool {
	used := map[string]bool{}
	for i := range n.states {
		if pod := &n.states[i]; pod.Running {
			used[pod.FirstRegistry] = true
		}
	}
	unused := slices.DeleteFunc(slices.Clone(registries), func(registry string) bool { return used[registry] })
	return n.InUse(evidence.CgroupsSource) && len(used) > 0 && 2*len(unused) >= len(registries)
}
