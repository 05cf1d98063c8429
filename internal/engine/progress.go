package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// progress is what one tick hands the next of how pods move. Its times are when
// the agent saw a change, so a step of the node's clock does not move them. Only
// the first tick goes by the times in the pods' statuses.
type progress struct {
	// passed is when a pod last got past a stage. It holds only the stages that
	// all pods pass alike: one pod's volume or image proves nothing of another's.
	passed map[evidence.Stage]time.Time
	// passedByUsers leaves the canary out.
	passedByUsers map[evidence.Stage]time.Time
	// mounted is when a pod last got a driver's volume.
	mounted time.Time

	tests   tests
	inquiry inquiry
	paths   paths
	pace    pace
	pulls   pullProgress
	drivers map[string]registration
	// apiAway is when the API server last could not be read.
	apiAway time.Time
	// readySince is when the node last became Ready, or zero if it is not.
	readySince time.Time

	readyStamp time.Time
	// overloaded is when the processors were last seen to be.
	overloaded time.Time
	// explained is when something last accounted for the errors of a reason.
	explained map[evidence.Reason]time.Time
	pods      map[podKey]podProgress
}

// A podKey tells a static pod's new mirror from its old one.
type podKey struct {
	uid     string
	created int64
}

func keyOfPod(pod *PodState) podKey { return podKey{pod.UID, pod.Created.Unix()} }

type podProgress struct {
	stage, passed  evidence.Stage
	since, started time.Time
	cleared        bool
	// replaced is when it came or began to go, and ran when a canary's program started.
	replaced, ran time.Time
	// timed is when it came, for as long as its start tells how long the node needs.
	timed time.Time
	// unready is when it began to run without being ready, and ready when it last became so.
	unready, ready time.Time
	wasReady       bool
	// crashing is when its present run of crashes was first seen, and restartsBefore its count of restarts then.
	crashing       time.Time
	restartsBefore int
}

// nextProgress also sets each pod's Since.
func (n *node) nextProgress(state State) progress {
	before, after := state.progress, state.progress
	after.pulls = before.pulls.next(&n.Host)
	after.passed, after.passedByUsers = map[evidence.Stage]time.Time{}, map[evidence.Stage]time.Time{}
	maps.Copy(after.passed, before.passed)
	maps.Copy(after.passedByUsers, before.passedByUsers)
	after.explained = map[evidence.Reason]time.Time{}
	maps.Copy(after.explained, before.explained)
	after.pass(evidence.StageCgroup, n.Cgroups.BornAfter, false)
	if n.Host.Overloaded {
		after.overloaded = n.Now
	}
	if !n.Pods.Known {
		after.apiAway = n.Now
		return after
	}
	first := before.pods == nil
	after.drivers = n.nextDrivers(before.drivers, first)
	when := func(stamp time.Time) time.Time {
		if first && stamp.Before(n.Now) {
			return n.Now.Add(-n.ago(stamp)) // This keeps Now's monotonic reading.
		}
		return n.Now
	}
	if stamp := n.Pods.ReadySince; stamp.IsZero() {
		after.readySince, after.readyStamp = stamp, stamp
	} else if !stamp.Equal(before.readyStamp) {
		after.readySince, after.readyStamp = when(stamp), stamp
	}
	if last := n.Canary.Last; first && last.Result == evidence.CanaryPassed {
		after.tests.vouched = when(last.Time)
	}
	after.pods = make(map[podKey]podProgress, len(n.Pods.All))
	for i := range n.Pods.All {
		pod := &n.states[i]
		key := keyOfPod(pod)
		last, known := before.pods[key]
		now := last
		now.stage, now.passed, now.started = pod.Stage, last.passed|stagesPassed(pod), pod.Started
		if now.stage != last.stage {
			now.since, now.cleared = when(n.stageStamp(pod)), false
		}
		if !known || now.stage == evidence.StageStop {
			now.replaced = now.since
		}
		if !known && !first {
			now.timed = n.Now
		}
		after.timeStart(&now, pod, state.testedFault(), n.Now)
		if last.stage == evidence.StageVolumes && pod.Volume != "" && pod.Stage > last.stage && !pod.Terminating {
			after.mounted = n.Now
		}
		now.followCrashes(pod, n.Now)
		now.followReadiness(pod, when(n.stageStamp(pod)), n.Now)
		for _, stage := range []evidence.Stage{evidence.StageAdmission, evidence.StageCgroup, evidence.StageSandbox} {
			// A status lags for as long as a pull takes, so the cgroups tell the time where they can.
			switch {
			case !stage.In(now.passed &^ last.passed):
			case stage == evidence.StageCgroup && n.Cgroups.Known && !first && !pod.Canary: // Its cgroup can come and go between ticks.
			case stage == evidence.StageSandbox && last.stage.In(evidence.StageImage|evidence.StageContainer):
				after.pass(stage, last.since, pod.Canary)
			default:
				after.pass(stage, when(passStamp(pod, stage)), pod.Canary)
			}
		}
		switch {
		case pod.Canary && pod.ran() && now.ran.IsZero():
			now.ran = when(pod.Started)
			after.pass(evidence.StageContainer, now.ran, true)
		case !pod.Canary && !pod.Static && !pod.Started.IsZero() && !pod.Started.Equal(last.started):
			after.pass(evidence.StageContainer, when(pod.Started), false)
		}
		pod.Since = now.since
		after.pods[key] = now
	}
	for key, last := range before.pods {
		// A pod that is deleted by force leaves the API, and keeps its cgroup.
		if _, stays := after.pods[key]; !stays && last.stage == evidence.StageStop && !n.Cgroups.Present[key.uid] {
			after.pass(evidence.StageStop, n.Now, key.uid == before.tests.stopping)
		}
	}
	return after
}

// timeStart adds an ordinary pod's start to the pace, unless an error or a fault has held it up.
func (p *progress) timeStart(followed *podProgress, pod *PodState, fault bool, now time.Time) {
	switch {
	case followed.timed.IsZero():
	case fault || len(pod.Errors) > 0 || !pod.Active() || pod.Static || pod.Volume != "" || pod.Features != 0:
		followed.timed = time.Time{}
	case pod.Stage > evidence.StageSandbox:
		p.pace, followed.timed = p.pace.add(start{now.Sub(followed.timed), now}), time.Time{}
	}
}

// followCrashes counts a pod's restarts as they come, since the count in its status also holds old ones.
func (p *podProgress) followCrashes(pod *PodState, now time.Time) {
	crash := pod.Crash
	if crash.Container == "" || !crash.Down && now.Sub(crash.UpSince) >= evidence.LongRun {
		p.crashing, p.restartsBefore = time.Time{}, 0
		return
	}
	// Slow restarts must not hide fast ones that follow.
	if p.crashing.IsZero() || now.Sub(p.crashing) > evidence.LongRun && !evidence.RestartsFast(crash.Restarts-p.restartsBefore, now.Sub(p.crashing)) {
		p.crashing, p.restartsBefore = now, crash.Restarts
	}
	pod.restartsFast = evidence.RestartsFast(crash.Restarts-p.restartsBefore, now.Sub(p.crashing))
}

func (p progress) pass(stage evidence.Stage, at time.Time, byCanary bool) {
	if at.After(p.passed[stage]) {
		p.passed[stage] = at
	}
	if !byCanary && at.After(p.passedByUsers[stage]) {
		p.passedByUsers[stage] = at
	}
}

// stagesPassed goes by the status, since a sandbox that fails has a cgroup for a moment.
func stagesPassed(pod *PodState) (passed evidence.Stage) {
	// A mirror pod can be much younger than its static pod.
	if pod.Static || pod.Admitted.IsZero() {
		return 0
	}
	passed = evidence.StageAdmission
	if pod.HasSandbox {
		passed |= evidence.StageCgroup
	}
	// The host's network needs no plugin, and so does not prove one.
	if pod.HasSandbox && !pod.HostNetwork {
		passed |= evidence.StageSandbox
	}
	return passed
}

// passStamp is as near as a status tells when the pod passed a stage.
func passStamp(pod *PodState, stage evidence.Stage) time.Time {
	if stage != evidence.StageAdmission && pod.Restarts == 0 && pod.Started.After(pod.Admitted) {
		return pod.Started
	}
	return pod.Admitted
}

// stageStamp is as near as a status tells when the pod came to its stage, by the node's clock.
func (n *node) stageStamp(pod *PodState) time.Time {
	skew := n.Pods.Skew
	missing, noCgroup := n.Cgroups.Missing[pod.UID]
	switch {
	case pod.Stage == evidence.StageStop:
		return pod.Left.Add(-skew)
	case pod.Stage == evidence.StageCgroup && noCgroup && (pod.Phase != "Pending" || n.Kubelet.Started.IsZero()):
		return missing.Since // It may have had a cgroup until just now, or the kubelet may be new.
	}
	return slices.MaxFunc([]time.Time{pod.Created.Add(-skew), pod.Admitted, pod.Started, pod.Changed}, time.Time.Compare)
}
