package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A PathState is where the test of paths stands, and what calls for one.
type PathState struct {
	// Record is to be kept on the node. Its Time is zero if the paths have never been tested.
	Record evidence.PathRecord
	// Steady is false while the node or a pod that may serve its network has only just started.
	Steady   bool
	Suspects []PathSuspect
	// Owed holds the paths that have failed, and have yet to pass or to be excused.
	Owed evidence.Path

	// Reported means that the canary has begun its tries. Judged means that each path has Passed, or has Failed for its grace.
	Reported, Judged bool
	Passed, Failed   evidence.Path
}

// A PathSuspect is a reason to test the paths.
type PathSuspect struct {
	// Budget is what the run is counted against: a pod's namespace, or else a check of the agent's, whose name no namespace can have.
	Budget string
	Test   evidence.Test
	Due    time.Time
}

const (
	// startingUp is how long a new pod is left to become ready.
	startingUp = 20 * time.Second
	// alone is how much longer one workload must be in trouble than several.
	alone = 2 * time.Minute
)

func (n *node) pathState() PathState {
	p := &n.progress.paths
	if !p.loaded || !n.Network.Testable {
		return PathState{}
	}
	return PathState{
		Record: p.record, Steady: !n.pluginIsStarting(n.mayServeNetwork), Suspects: n.pathSuspects(), Owed: p.failing(),
		Reported: p.run.uid != "", Judged: p.run.judged, Passed: p.run.passed, Failed: p.run.failed,
	}
}

// followReadiness takes the moments for which a crashing pod is ready as part of one trouble.
func (p *podProgress) followReadiness(pod *PodState, changed, now time.Time) {
	switch {
	case pod.Ready:
		if p.ready = cmp.Or(p.ready, changed); now.Sub(p.ready) >= statusLag {
			p.unready = time.Time{}
		}
	case pod.Stage == evidence.StageRunning && p.unready.IsZero():
		p.unready, p.wasReady, p.ready = changed, !p.ready.IsZero(), time.Time{}
	default:
		p.ready = time.Time{}
	}
}

// troubledSince is since when a running pod has not been ready or not been reached, and due is when that is
// worth a test. They are zero for a pod that is well, or whose own answer fails its probe.
func (n *node) troubledSince(pod *PodState) (since, due time.Time) {
	if pod.Canary || pod.Agent || !pod.Active() || pod.Stage != evidence.StageRunning {
		return since, due
	}
	answers := false
	for _, line := range pod.Probes {
		if answers = answers || line.Cause == evidence.ProbeAnswered; line.Cause == evidence.ProbeUnreached && line.Tries >= 2 {
			return line.First, line.First
		}
	}
	switch followed := n.progress.pods[keyOfPod(pod)]; {
	case pod.Ready || answers || followed.unready.IsZero():
		return since, due
	case followed.wasReady:
		return followed.unready, followed.unready.Add(twoTicks / 2)
	default:
		return followed.unready, followed.unready.Add(startingUp + pod.ReadyDelay)
	}
}

// pathSuspects returns the troubles that no run has followed. Only those that stale rules could explain call for a new endpoint.
func (n *node) pathSuspects() (suspects []PathSuspect) {
	p := &n.progress.paths
	// A trouble of the whole node's that a run did not explain is tested again, since it may hide a later fault.
	suspectNode := func(budget string, since, tested time.Time, test evidence.Test) {
		if since.After(tested) || n.ago(tested) >= excuseLasts {
			suspects = append(suspects, PathSuspect{budget, test, since})
		}
	}
	if proxy := n.Network.Proxy; proxy.Ticks >= 2 && (!n.Network.ProxyGone || proxy.Since.After(p.endpointTested)) {
		suspectNode("/kube-proxy", proxy.Since, p.endpointTested, evidence.EndpointTest)
	}
	if dns := n.Network.DNS; dns.Ticks >= enoughTries {
		suspectNode("/dns", dns.Since, p.record.Time, evidence.PathTest)
	}
	for i := range n.Log.Series {
		switch line := &n.Log.Series[i]; {
		case line.Tries < 2 || !n.current(line) || !line.Ongoing(n.Now) || line.Pod.Namespace == evidence.CanaryNamespace:
		case line.Cause == evidence.ProbeExecBroken:
			suspectNode("/log", line.First, p.record.Time, evidence.PathTest)
		case line.Stage == evidence.StageProxy:
			suspectNode("/log", line.First, p.endpointTested, evidence.EndpointTest)
		}
	}
	return append(suspects, n.suspectPods()...)
}

func (n *node) suspectPods() (suspects []PathSuspect) {
	byOwner := map[string]PathSuspect{}
	for i := range n.listed() {
		pod := &n.states[i]
		switch since, due := n.troubledSince(pod); {
		case !since.After(n.progress.paths.record.Time):
		case n.mayServeNetwork(pod):
			suspects = append(suspects, PathSuspect{pod.Namespace, evidence.EndpointTest, due})
		case byOwner[pod.Owner].Due.IsZero() || due.Before(byOwner[pod.Owner].Due):
			byOwner[pod.Owner] = PathSuspect{pod.Namespace, evidence.PathTest, due}
		}
	}
	workloads := slices.SortedFunc(maps.Values(byOwner), func(a, b PathSuspect) int {
		return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Budget, b.Budget))
	})
	for _, s := range workloads {
		suspects = append(suspects, PathSuspect{s.Budget, evidence.PathTest, s.Due.Add(alone)})
		if len(workloads) >= n.Owners {
			suspects = append(suspects, PathSuspect{s.Budget, evidence.EndpointTest, latest(s.Due, workloads[n.Owners-1].Due)})
		}
	}
	return suspects
}
