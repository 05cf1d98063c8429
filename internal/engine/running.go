package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// pathsFail is the detector of a path that the canary cannot use.
func (s *search) pathsFail(sign catalog.Sign) (r result) {
	// betweenRuns keeps a finding fresh while one canary makes way for the next.
	const betweenRuns = 30 * time.Second
	p := &s.progress.paths
	for _, path := range (sign.Paths & p.failing()).Each() {
		switch failure := p.of(path); {
		case s.ago(failure.failed) > betweenRuns:
			r.Outcome = max(r.Outcome, undecided)
		case !path.In(p.record.Expected) || failure.failed.Sub(latest(failure.since, failure.blocked)) < failure.grace:
			r.Outcome = max(r.Outcome, suspected)
		case r.Outcome != present:
			r = result{Outcome: present, Basis: evidence.OnCanary, Stage: evidence.StageRunning, Since: failure.since, Seen: failure.failed}
			r.Detail, r.Victims, r.Paths = s.describePaths(path), s.unreadyVictims(), sign.Paths&p.failing()
		}
	}
	if r.Outcome != present {
		return r
	}
	for _, path := range p.failing().Each() {
		if err := p.of(path).try.Error; err != "" {
			r.Evidence = append(r.Evidence, fmt.Sprintf("canary: %s: %s", path, text.Quote(err)))
		}
	}
	return r
}

// describePaths says which paths work and which do not.
func (n *node) describePaths(first evidence.Path) string {
	p := &n.progress.paths
	failing := p.failing() & p.record.Expected
	said := "the canary fails at " + first.String()
	if first.In(evidence.PathService|evidence.PathEndpoint) && n.Network.Proxy.Ticks > 0 {
		said += ", and " + n.Network.Proxy.Detail
	}
	others := evidence.PathRecord{Expected: failing, Failed: failing &^ first}
	for _, path := range (evidence.AllPaths &^ p.failing()).Each() {
		// A pass from before the fault says nothing of the path now.
		if r := p.of(path); r.passed && !r.cleared.Before(p.of(first).since) {
			others.Passed |= path
		}
	}
	rest := others.String()
	if rest == "" {
		return said
	}
	return said + ". " + strings.Replace(rest, "Failing", "Failing too", 1)
}

// comparePaths adds what the witnesses have said of the problem's first path that fails.
func (s *search) comparePaths(r *result, wasShared bool) {
	p := &s.progress.paths
	failing := (s.problem.Paths() & p.failing() & p.record.Expected).Each()
	if failing == nil || p.of(failing[0]).verdict == "" {
		r.Shared, r.Unanswered = wasShared, !wasShared
		return
	}
	r.Shared, r.Witnesses = p.of(failing[0]).verdict == evidence.SharedFault, p.of(failing[0]).witnesses
}

// unreadyVictims returns the pods that have been in trouble only since all paths last worked.
func (n *node) unreadyVictims() (victims []Victim) {
	for i := range n.listed() {
		if since, _ := n.troubledSince(&n.states[i]); since.After(n.progress.paths.allWorked) {
			victims = append(victims, VictimOf(n.states[i].Pod))
		}
	}
	return victims
}

// pathsPassedSince reports whether the node's record shows a run since then that found no fault.
func (n *node) pathsPassedSince(then time.Time) bool {
	record := n.Canary.Paths
	return record.Time.After(then) && record.Faults() == 0
}

// probesFail is the detector of probes that keep failing, for where no canary can test the node.
func (s *search) probesFail(sign catalog.Sign) (r result) {
	// A busy node's probes time out now and then, and that is no fault.
	const slowestPace = 75 * time.Second
	if s.pathsCanBeTested() {
		return r
	}
	owners, needed := map[string]bool{}, s.Owners
	if sign.Probe == evidence.ProbeTimedOut {
		needed++ // A workload that is only slow times out too.
	}
	for i := range s.states {
		pod := &s.states[i]
		if pod.Canary || pod.Bound && (!pod.Active() || pod.Ready && sign.Probe != evidence.ProbeExecBroken) {
			continue
		}
		for j := range pod.Probes {
			line := &pod.Probes[j]
			if line.Cause == sign.Probe && steadyFor(line, s.duration(sign.For), slowestPace) && !s.pathsPassedSince(line.First) {
				owners[pod.Owner], r.Stage = true, evidence.StageRunning
				r.addVictim(pod, line.Tries)
				r.addLine(line)
			}
		}
	}
	if len(owners) < needed {
		return result{}
	}
	return r
}

// proxyUnhealthy leaves out a kube-proxy that has gone, since a network plugin may have taken its place.
func (n *node) proxyUnhealthy() result {
	proxy := n.Network.Proxy
	if proxy.Ticks < enoughTries || n.Network.ProxyGone || n.ago(proxy.Since) < n.SandboxGrace || n.progress.paths.endpointPassed.After(proxy.Since) {
		return result{}
	}
	return result{
		Outcome: present, Basis: evidence.OnStuckPods, Stage: evidence.StageRunning, Since: proxy.Since, Detail: proxy.Detail,
		Evidence: []string{proxy.Detail + ", for " + text.Age(n.ago(proxy.Since))},
	}
}

// leastElsewhere is on how many other nodes a workload must be ready, for that to say anything of this one.
const leastElsewhere = 2

// readyOnlyElsewhere reports whether a listed pod has run for the grace, and is not ready as its replicas on other nodes are.
func readyOnlyElsewhere(pod *evidence.Pod, unready, grace time.Duration) bool {
	return pod.Elsewhere >= leastElsewhere && pod.Active() && pod.Phase == "Running" && !pod.Ready && unready >= grace+pod.ReadyDelay
}

func describeElsewhere(pod *evidence.Pod, node string) string {
	if pod.NeverReady {
		return fmt.Sprintf("ready on %s, and never on %s", text.Count(pod.Elsewhere, "node"), node)
	}
	return fmt.Sprintf("ready on %s, and not on %s", text.Count(pod.Elsewhere, "node"), node)
}

// unreadyOnlyHere compares workloads across the nodes of a cluster, unless the node's agent has named a cause.
func (s *search) unreadyOnlyHere() result {
	named := func(r evidence.Reported) bool { return r.Basis.Named().Tested() }
	if s.Object.Node == nil || s.Pods.ReadySince.IsZero() || slices.ContainsFunc(s.Object.Node.Reported, named) {
		return result{}
	}
	var list podList
	owners := map[string]bool{}
	for i := range s.listed() {
		pod := &s.states[i]
		since, _ := s.troubledSince(pod)
		if !since.IsZero() && !s.pathsPassedSince(since) && readyOnlyElsewhere(pod.Pod, s.ago(since), s.StartGrace) {
			owners[pod.Owner] = true
			list.add(pod.Pod, pod.Owner+" is "+describeElsewhere(pod.Pod, "this one"))
		}
	}
	if len(owners) < s.Owners {
		return result{}
	}
	list.lines = sortedSet(list.lines)
	return list.result(absent)
}
