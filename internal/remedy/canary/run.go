package canary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// watchLag is how long a pod that was made may take to show in the watch.
	watchLag = 30 * time.Second
	// deleteEvery is the least time between two requests to delete.
	deleteEvery = 10 * time.Second
	// stopPatience is how long the kubelet gets to stop a canary. After that the pod is
	// deleted by force, so that the next can be made, and the kubelet cleans it up as an orphan.
	stopPatience = 5 * time.Minute
)

// A run is one canary, from the request that makes it until it has gone.
type run struct {
	uid     string
	trigger Trigger
	test    evidence.Test
	// suspected holds the namespaces of the pods for which it was made.
	suspected []string
	// own is false for a pod that an earlier agent made. seen means that the watch has shown it.
	own, seen bool
	// ended is when its result was given.
	began, ended time.Time
	// ran is when a test of paths was seen to run. convicted means that a tested fault of running pods stood meanwhile.
	ran         time.Time
	convicted   bool
	failure     evidence.CanaryRun
	deleteRetry remedy.Retry
}

func unknown(why string) evidence.CanaryRun {
	return evidence.CanaryRun{Result: evidence.CanaryUnknown, Message: "The canary cannot tell: " + text.Quote(why)}
}

// follow judges the run, and then removes its pod, which is nil if the watch does not show it.
func (r *Remedy) follow(pod *evidence.Pod) {
	if pod != nil && pod.UID != r.run.uid {
		r.run = run{uid: pod.UID, trigger: Start, test: evidence.StartTest, began: r.now}
		if pod.AlwaysPulls {
			r.run.test = evidence.PullTest
		}
		if pod.Paths != 0 {
			r.run.test = evidence.TestOf(pod.Paths)
		}
		if pod.Terminating {
			r.run.ended = r.now
		}
	}
	r.run.seen = r.run.seen || pod != nil
	if r.run.ended.IsZero() {
		r.judge(pod)
	}
	switch {
	case r.run.ended.IsZero():
		r.plan.Again = remedy.Soon
	case pod == nil:
		r.run = run{}
		r.plan.Again = time.Millisecond // The next may be due already.
	default:
		r.remove(pod)
	}
}

func (r *Remedy) judge(pod *evidence.Pod) {
	e := &r.Evidence
	// A new kubelet or runtime gets its own time with the pod, and a slow node what it needs.
	timeout := max(r.policy.Timeout, r.Canary.Patience*3/2)
	late := r.ago(remedy.Latest(r.run.began, e.Kubelet.Started, e.Runtime.Started)) >= timeout
	failure, failing := r.failure(late)
	if r.Canary.FailedAt != 0 {
		r.answerWith(evidence.CanaryRun{Result: evidence.CanaryFailed})
	}
	switch {
	case pod == nil && !r.run.seen && r.ago(r.run.began) < watchLag:
	case pod == nil || pod.Terminating:
		r.conclude(cmp.Or(r.run.failure, unknown("it was deleted before it had run")))
	case r.Canary.Ran && r.run.test.Paths() != 0:
		r.judgePaths(late)
	case r.Canary.Ran:
		r.pass()
	case pod.Phase == "Failed":
		r.conclude(cmp.Or(r.run.failure, unknown("the kubelet refused or ended it: "+cmp.Or(pod.RejectionMessage, "see the node's pressure"))))
	case r.Canary.Excused && r.run.test == evidence.PullTest:
		r.skipPull("its registry refuses it, or has never served this node: " + r.Canary.Error)
	case r.Canary.Excused:
		r.conclude(unknown(excuse(r.Canary.Error)))
	case r.node.Closed != "" && r.run.trigger != Request:
		r.conclude(unknown(r.node.Closed))
	case failing && (late || r.worthReplacing()):
		r.conclude(failure)
	case failing && r.run.failure.Result == "":
		// The pod stays, since the kubelet's own retries are the cheapest way to see a fix.
		r.run.failure = failure
		r.report(r.run.trigger, failure, false, false)
	case r.run.failure.Result != "" && late:
		r.conclude(r.run.failure)
	case r.Canary.Stage == evidence.StageImage && r.run.test == evidence.PullTest && (late || r.Canary.FailedAt != 0 && !r.usersPull()):
		r.skipPull("its pull did not end well, and no pod is seen to be held up by that")
	case late && r.Canary.Stage == evidence.StageImage:
		r.conclude(unknown(fmt.Sprintf("it had not started after %s, and may still have been pulling its image", text.Age(timeout))))
	case late:
		r.conclude(unknown(fmt.Sprintf("it was still at the %s stage after %s, on a node that is busy", r.Canary.Stage, text.Age(timeout))))
	}
}

func (r *Remedy) usersPull() bool {
	return slices.ContainsFunc(r.Waiters, func(w engine.Waiter) bool { return w.Stage == evidence.StageImage })
}

// excuse explains an error that is about the canary's own image or spec.
func excuse(kubeletError string) string {
	// The kubelet has the same words for an image that is absent and for one that the pod may not use (KEP-2535).
	// Source: kubernetes/kubernetes, pkg/kubelet/images/image_manager.go, imageNotPresentOnNeverPolicyError.
	if strings.Contains(kubeletError, "pull policy of Never") || strings.Contains(kubeletError, "ErrImageNeverPull") {
		return "its image must be on the node already. If it is, the kubelet wants the credential that pulled it (KEP-2535): " +
			"copy the pull secret to " + evidence.CanaryNamespace + ", and install with CANARY_PULL_POLICY=IfNotPresent, " +
			"or Helm's canaryPullPolicy: " + kubeletError
	}
	return "its image must be on the node already or be pulled, and its template must work there: " + kubeletError
}

// failure reports whether a finding explains why the canary is stuck. Once the
// run is late, any fault that the node shows now counts as the explanation.
func (r *Remedy) failure(late bool) (_ evidence.CanaryRun, failing bool) {
	faults := r.faults()
	at := slices.IndexFunc(faults, func(f engine.Finding) bool {
		return !f.Standing && (f.StopsCanary() || late && r.Canary.Stage != evidence.StageImage)
	})
	if at < 0 {
		return evidence.CanaryRun{}, false
	}
	reason := cmp.Or(faults[at].Cause, faults[at].Reason)
	message := fmt.Sprintf("The canary is stuck at the %s stage: see %s", r.Canary.Stage, reason)
	if r.Canary.Stage == evidence.StageRunning {
		message = "The canary's program does not end well: see " + string(reason)
	}
	return evidence.CanaryRun{Result: evidence.CanaryFailed, Stage: r.Canary.Stage.String(), Message: message}, true
}

// worthReplacing reports whether a new pod would tell more than the kubelet's retries of this one. It would
// while the rate is still open, where the fault spares some pods, and at the stages whose retries back off.
func (r *Remedy) worthReplacing() bool {
	c := &r.Canary
	convicted := slices.ContainsFunc(r.faults(), func(f engine.Finding) bool { return f.Basis == evidence.OnCanary && f.Cause == "" })
	tellsMore := c.Rate.Failed < engine.RatedRuns || c.Overtaken || c.Stage != evidence.StageSandbox
	return convicted && c.Removable && tellsMore && r.eager()
}

// pass ends a run whose pod has started. That is a verdict only when no failure and no stuck pod calls for more runs.
// It names the pods that the passes have cleared the node of, since their own specs are then at fault.
func (r *Remedy) pass() {
	passed := evidence.CanaryRun{Result: evidence.CanaryPassed, Message: "The canary ran"}
	if took := r.ago(r.run.began); r.run.own {
		passed.Seconds = took.Round(100 * time.Millisecond).Seconds()
		passed.Message = "The canary started in " + text.Age(took)
	}
	var names []string
	open := false
	for _, s := range r.Canary.Suspects {
		open = open || !s.Cleared && !s.Due.After(r.run.began)
		// A pod that waited during a fault of the node's is not blamed: its next try may pass.
		if _, told := r.blamed[s.Owner]; s.Blamed && !told && r.faultSeen.Before(s.Since) {
			r.blamed[s.Owner] = r.now
			names = append(names, fmt.Sprintf("%s (at %s)", s.Name, s.Stage))
		}
	}
	if names != nil {
		passed.Message += ", and has passed often enough to show that the node can start pods. " +
			"Look for the fault in what these ask for: " + text.List(names, 3)
	}
	r.end(passed)
	news := names != nil || r.run.trigger == Request || r.last.Result == evidence.CanaryUnknown || r.last.Result == evidence.CanaryFailed
	if r.Canary.Owed&^evidence.StageStop != 0 || open && !news {
		r.count(passed)
		return
	}
	r.report(r.run.trigger, passed, true, names != nil)
}

// skipPull ends a pull that shows nothing. The node's last verdict stays, since a canary that does not pull can still tell.
func (r *Remedy) skipPull(why string) {
	r.end(unknown(why))
	r.count(unknown(why))
}

func (r *Remedy) conclude(result evidence.CanaryRun) {
	if result.Result == evidence.CanaryUnknown && r.run.test.Paths() != 0 {
		r.doubtPaths(result)
		return
	}
	r.end(result)
	r.report(r.run.trigger, result, true, false)
}

func (r *Remedy) end(run evidence.CanaryRun) {
	r.run.ended, r.ends, r.lastResult = r.now, append(r.ends, r.now), run.Result
	if r.rated = r.Canary.Rate.Of; r.Canary.FailedAt == 0 || run.Result != evidence.CanaryPassed {
		r.retried = 0
	} else {
		r.retried++
	}
	r.answerWith(run)
	if run.Result == evidence.CanaryUnknown {
		r.inconclusive[r.run.test] = r.run.began
	}
	if r.run.trigger == Suspicion && run.Result != evidence.CanaryFailed {
		r.budget.spend(r.now, r.run.suspected)
	}
}

func (r *Remedy) remove(pod *evidence.Pod) {
	patience := stopPatience
	switch {
	case r.node.Closed != "":
		patience = deleteEvery // A drain waits until every pod has gone.
	case r.stopIsKnown() && (r.Canary.Overtaken || r.startIsSuspect()):
		// The kubelet's retries back off for minutes, and until the pod has gone no other can run. Each that is forced may leak.
		patience = remedy.Doubled(30*time.Second, r.forced, stopPatience)
	}
	force := pod.Terminating && pod.StopGrace > 0 && r.ago(r.run.ended) >= patience
	if pod.Terminating {
		r.plan.Again = remedy.Soon
	}
	if r.run.deleteRetry.Due(r.now) && (force || !pod.Terminating) {
		r.run.deleteRetry.BackOff(r.now, deleteEvery, stopPatience, 0)
		r.plan.Command = &deletePod{r.api, pod.UID, force}
	}
}

// stopIsKnown reports whether a finding tells that canaries cannot stop.
func (r *Remedy) stopIsKnown() bool {
	return slices.ContainsFunc(r.Findings, func(f engine.Finding) bool { return f.Stage == evidence.StageStop && f.StopsCanary() })
}

func (r *Remedy) startIsSuspect() bool {
	return slices.ContainsFunc(r.suspects(), func(s engine.Suspect) bool { return s.Stage != evidence.StageStop && !s.Due.After(r.now) })
}
