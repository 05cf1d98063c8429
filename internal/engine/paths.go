package engine

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

const (
	// excuseLasts is how long the witnesses are not asked again about a path that has worked nowhere.
	excuseLasts = 30 * time.Minute
	// closedByDesign is how long a path must fail on the witnesses too, before the cluster is taken to have given it up.
	closedByDesign = 6 * time.Hour
)

// paths is what the canaries have shown of the paths.
type paths struct {
	record evidence.PathRecord
	loaded bool
	// endpointTested and allWorked are when the last run began that tried a new endpoint, and the last that found no fault.
	endpointTested, allWorked time.Time
	// endpointPassed is when a new endpoint was last reached.
	endpointPassed time.Time
	results        [8]pathResult
	run            pathRun
	inquiry        inquiry
}

// A pathRun is the canary that is trying the paths now.
type pathRun struct {
	uid   string
	began time.Time
	// witnessing means that it runs only for another node, whose own fault could be what makes a path fail here.
	witnessing bool
	// failed holds the paths that have failed for their grace. judged means that all others have passed.
	passed, failed evidence.Path
	judged         bool
}

// A pathResult lasts from one canary to the next, until its path passes.
type pathResult struct {
	// since and failed are the first and the last failure that count toward a finding.
	since, failed time.Time
	// cleared is when the path last passed, had nothing at its end, or was excused.
	cleared, excused time.Time
	// passed means that it was a pass that cleared it.
	passed bool
	// blocked is when something else last accounted for its failure.
	blocked time.Time
	grace   time.Duration

	// These are of the present run.
	first time.Time
	try   evidence.Try

	verdict      evidence.ComparisonOutcome
	verdictSince time.Time
	witnesses    []string
}

func (p *paths) of(path evidence.Path) *pathResult {
	return &p.results[bits.TrailingZeros8(uint8(path))]
}

// failing returns the paths whose failures count toward a finding.
func (p *paths) failing() (failing evidence.Path) {
	for i := range p.results {
		if !p.results[i].since.IsZero() {
			failing |= 1 << i
		}
	}
	return failing
}

func (p *paths) clearedSince(paths evidence.Path, then time.Time) bool {
	return !slices.ContainsFunc(paths.Each(), func(path evidence.Path) bool { return !p.of(path).cleared.After(then) })
}

// pathsCanBeTested reports whether a canary's word on the paths can be waited for.
func (n *node) pathsCanBeTested() bool {
	return n.canaryCanRun() && n.Network.Testable && n.Canary.Paths.Doubt == ""
}

// followPaths takes in what the canary and the witnesses have found.
func (n *node) followPaths() {
	p := &n.progress.paths
	if !n.Pods.Known || !n.Canary.On {
		return
	}
	if !p.loaded {
		p.record, p.loaded = n.Canary.Paths, true
		p.record.Time, p.record.Doubt = slices.MinFunc([]time.Time{p.record.Time, n.Now}, time.Time.Compare), ""
		if p.endpointTested = p.record.Time; p.record.Faults() == 0 {
			p.allWorked = p.record.Time
		}
	}
	pod := n.canary()
	if pod == nil || !pod.Active() || !pod.Running || n.Network.Trial.UID != pod.UID {
		p.run = pathRun{}
	} else {
		n.takeTrial(pod)
	}
	for _, path := range p.failing().Each() {
		n.weigh(path)
	}
	n.inquireAboutPaths()
	if p.run.judged {
		n.recordRun(pod)
	}
}

func (n *node) takeTrial(pod *PodState) {
	p := &n.progress.paths
	if p.run.uid != pod.UID {
		asked := slices.ContainsFunc(n.Canary.Requests, func(r evidence.Request) bool { return r.Test.Paths() != 0 })
		suspects := slices.ContainsFunc(n.pathSuspects(), func(s PathSuspect) bool { return !s.Due.After(n.Now) })
		p.run = pathRun{uid: pod.UID, began: n.Now, witnessing: asked && !suspects && p.failing()|p.record.Faults() == 0}
		for i := range p.results {
			p.results[i].first, p.results[i].try = time.Time{}, evidence.Try{}
		}
	}
	p.run.passed, p.run.failed, p.run.judged = 0, 0, true
	for _, path := range pod.Paths.Each() {
		try, tried := n.Network.Trial.Tries[path]
		if path == evidence.PathExec {
			// The canary's readiness is the kubelet's own word that the probe has run.
			try, tried = evidence.Try{Passed: pod.Ready, Failures: int(n.ago(p.run.began) / (twoTicks / 2)), Error: "it does not become ready"}, true
		}
		// An endpoint that the control plane has not listed says nothing of the rules that were stale.
		if tried && !try.Passed || !tried && path.In(evidence.PathEndpoint&p.failing()) {
			n.takeFailure(path, try)
			continue
		}
		if *p.of(path) = (pathResult{cleared: n.Now, passed: tried}); tried {
			p.run.passed |= path
		}
	}
	if p.record.Expected |= p.run.passed; evidence.PathEndpoint.In(p.run.passed) {
		p.endpointPassed = n.Now
	}
	p.record.DNS = cmp.Or(n.Network.Trial.DNS, p.record.DNS)
}

func (n *node) takeFailure(path evidence.Path, try evidence.Try) {
	p := &n.progress.paths
	r, again := p.of(path), try.Failures > p.of(path).try.Failures
	sign, wanted := n.signOf(path)
	if r.try, r.grace = try, n.graceOf(path, sign); try.Failures > 0 {
		r.first = cmp.Or(r.first, n.Now)
	}
	// A firewall may guard other nodes' kubelets from this one's pods, which do reach pods there.
	guarded := path == evidence.PathNode && n.Network.Trial.Tries[evidence.PathPod].Passed
	switch {
	case guarded:
		r.since, r.cleared, p.record.Expected = time.Time{}, n.Now, p.record.Expected&^path
	case !wanted || !path.In(p.record.Expected) && n.ago(r.excused) < excuseLasts:
		r.since, r.cleared = time.Time{}, n.Now
	case again && try.Failures >= enoughTries && !p.run.witnessing:
		r.since, r.failed = cmp.Or(r.since, r.first), n.Now
	}
	if try.Failures >= enoughTries && n.ago(cmp.Or(r.since, r.first)) >= r.grace {
		p.run.failed |= path
	} else {
		p.run.judged = false
	}
}

// signOf returns the sign that reads the path. It reports false if that sign's problem is disabled.
func (n *node) signOf(path evidence.Path) (_ catalog.Sign, wanted bool) {
	for _, problem := range catalog.Problems() {
		if at := slices.IndexFunc(problem.Signs, func(sign catalog.Sign) bool { return path.In(sign.Paths) }); at >= 0 {
			return problem.Signs[at], !slices.Contains(n.Disabled, problem.Reason)
		}
	}
	return catalog.Sign{}, false
}

// graceOf is how long a path must fail.
func (n *node) graceOf(path evidence.Path, sign catalog.Sign) time.Duration {
	grace := n.duration(sign.For)
	switch {
	case n.overloaded():
		return max(2*grace, canaryUnderLoad)
	case path == evidence.PathEndpoint && n.Network.Proxy.Ticks == 0:
		grace *= 2 // A healthy kube-proxy may put its next sync off, as by its minSyncPeriod.
	case path == evidence.PathExec:
		grace = max(grace, n.needed()) // Of all the paths, only this one is slow where starts are.
	}
	if n.progress.paths.run.witnessing {
		return grace / 2 // The other node waits, and a witness that fails too soon can only spare it.
	}
	return grace
}

// weigh sets a failing path against its other possible causes, and against the witnesses.
func (n *node) weigh(path evidence.Path) {
	p := &n.progress.paths
	r := p.of(path)
	if r.blocked = latest(r.blocked, n.progress.apiAway); n.accountedFor(path) {
		r.blocked = n.Now
	}
	n.takeVerdict(path)
	givenUp := r.verdict == evidence.SharedFault && n.ago(r.verdictSince) >= closedByDesign
	switch {
	case r.verdict == evidence.OwnFault && !path.In(p.record.Expected):
		p.record.Expected |= path
	case givenUp || r.verdict != "" && !path.In(p.record.Expected):
		if p.record.Expected &^= path; path == evidence.PathDNS {
			p.record.DNS = evidence.Query{}
		}
		*r = pathResult{cleared: n.Now, excused: n.Now, first: r.first, try: r.try}
	case n.ago(r.failed) > runsKept:
		*r = pathResult{}
	}
}

// accountedFor reports whether the path's failure is a symptom, or may be only a moment's.
func (n *node) accountedFor(path evidence.Path) bool {
	p := &n.progress.paths
	needs := (path - 1) &^ evidence.PathExec
	if path == evidence.PathHTTP {
		needs = evidence.PathExec // If neither probe works, the kubelet is not probing.
	}
	broken := func(other evidence.Path) bool { return p.of(other).failed.Sub(p.of(other).since) >= n.CanaryGrace/2 }
	if slices.ContainsFunc((needs&p.failing()&p.record.Expected).Each(), broken) || n.kubeletDown() {
		return true
	}
	tableFull := n.Host.TableFull.Ticks > 0 && !slices.Contains(n.Disabled, catalog.NetworkTableFull)
	return path != evidence.PathExec && (tableFull || n.pluginIsStarting(n.mayServeNetwork))
}

func (n *node) takeVerdict(path evidence.Path) {
	p, c := &n.progress.paths, n.Canary.Comparison
	r, verdict, witnesses := p.of(path), evidence.NoAnswer, []string(nil)
	switch {
	case c.Question != p.inquiry.Question || c.Outcome == "" || !path.In(c.Test.Paths()) || c.Time.Before(r.since):
		return
	case path.In(c.Shared):
		verdict, witnesses = evidence.SharedFault, c.Failed
	case r.failed.Sub(c.Time) < twoTicks/2:
		return // When a shared fault ends, the witnesses may be the first to show it.
	case path.In(c.Own):
		verdict, witnesses = evidence.OwnFault, c.Passed
	}
	if verdict != r.verdict {
		r.verdict, r.verdictSince = verdict, n.Now
	}
	if r.witnesses = nil; path == c.Path {
		r.witnesses = witnesses
	}
}

// inquireAboutPaths asks when half of a path's grace is over, so that the answers are in when all of it is.
func (n *node) inquireAboutPaths() {
	p := &n.progress.paths
	failing, asked := p.failing(), p.inquiry
	var ripe evidence.Path
	for _, path := range failing.Each() {
		if r := p.of(path); r.failed.Sub(r.since) >= r.grace/2 {
			ripe |= path
		}
	}
	switch {
	case asked.Path.In(failing) && ripe&^asked.Test.Paths() == 0:
	case ripe == 0:
		p.inquiry = inquiry{}
	default:
		lead := cmp.Or(failing&p.record.Expected, failing).Each()[0]
		p.inquiry = inquiry{evidence.Question{Test: evidence.TestOf(failing), Stage: evidence.StageRunning, Path: lead}, n.Now}
	}
}

// recordRun keeps what a run has shown, once it is known of each path that failed whether that is a fault.
func (n *node) recordRun(pod *PodState) {
	p := &n.progress.paths
	if p.failing()&^p.record.Expected != 0 || p.run.witnessing && p.run.failed != 0 {
		return
	}
	p.record.Passed, p.record.Failed, p.record.Time = p.run.passed, p.run.failed, p.run.began
	if evidence.PathEndpoint.In(pod.Paths) {
		p.endpointTested = p.run.began
	}
	if p.record.Faults() == 0 {
		p.allWorked = p.run.began
	}
}
