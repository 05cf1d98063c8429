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
	// own is false for a pod that an earlier agent made. seen means that the watch has shown it.
	own, seen bool
	// started is when it was seen to start, and ended when its result was given.
	began, started, ended time.Time
	failure               evidence.CanaryRun
	deleteRetry           remedy.Retry
}

func unknown(why string) evidence.CanaryRun {
	return evidence.CanaryRun{Result: evidence.CanaryUnknown, Message: "The canary cannot tell: " + text.Quote(why)}
}

// follow judges the run, and then removes its pod, which is nil if the watch does not show it.
func (r *Remedy) follow(pod *evidence.Pod) {
	if pod != nil && pod.UID != r.run.uid {
		r.run = run{uid: pod.UID, trigger: Start, began: r.now}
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
		r.plan.Again = remedy.Soon // The next may be due already.
	default:
		r.remove(pod)
	}
}

func (r *Remedy) judge(pod *evidence.Pod) {
	e := &r.Evidence
	if pod != nil && r.run.started.IsZero() && !pod.Started.IsZero() {
		r.run.started = r.now
	}
	// A new kubelet or runtime gets its own time with the pod.
	late := r.ago(remedy.Latest(r.run.began, e.Kubelet.Started, e.Runtime.Started)) >= r.policy.Timeout
	failure, failing := r.failure(late)
	switch {
	case pod == nil && !r.run.seen && r.ago(r.run.began) < watchLag:
	case pod != nil && pod.Phase == "Succeeded":
		r.conclude(r.pass())
	case pod == nil || pod.Terminating:
		r.conclude(cmp.Or(r.run.failure, unknown("it was deleted before it had run")))
	case pod.Phase == "Failed":
		r.conclude(cmp.Or(r.run.failure, unknown("the kubelet refused or ended it: "+cmp.Or(pod.RejectionMessage, "see the node's pressure"))))
	case r.Canary.Excused:
		r.conclude(unknown(excuse(r.Canary.Error)))
	case r.node.Closed != "" && r.run.trigger != Request:
		r.conclude(unknown(r.node.Closed))
	case late && failing:
		r.conclude(failure)
	case late && r.Canary.Stage == evidence.StageImage:
		pulling := fmt.Sprintf("it had not started after %s, and may still have been pulling its image", text.Age(r.policy.Timeout))
		r.conclude(cmp.Or(r.run.failure, unknown(pulling)))
	case late:
		slow := fmt.Sprintf("it was still at the %s stage after %s, on a node that is busy", r.Canary.Stage, text.Age(r.policy.Timeout))
		r.conclude(cmp.Or(r.run.failure, unknown(slow)))
	case failing && r.run.failure.Result == "":
		// The pod stays, since the kubelet's own retries are the cheapest way to see a fix.
		r.run.failure = failure
		r.report(r.run.trigger, failure, false)
	}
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
	at := slices.IndexFunc(faults, func(f engine.Finding) bool { return !f.Standing && (f.StopsCanary() || late) })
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

// pass returns the result of a canary that ran. It names the pods that were stuck before
// the run began, since their own specs, and not the node, are then at fault.
func (r *Remedy) pass() evidence.CanaryRun {
	passed := evidence.CanaryRun{Result: evidence.CanaryPassed, Message: "The canary ran"}
	if took := r.run.started.Sub(r.run.began); r.run.own {
		passed.Seconds = took.Round(100 * time.Millisecond).Seconds()
		passed.Message = "The canary started in " + text.Age(took)
	}
	var names []string
	for _, w := range r.suspects() {
		// A pod that waited during a fault of the node's is not blamed: its next try may pass.
		if w.Since.Before(r.run.began) && r.faultSeen.Before(w.Since) {
			r.blamed[w.Owner] = r.now
			names = append(names, fmt.Sprintf("%s (at %s)", w.Name, w.Stage))
		}
	}
	if len(names) > 0 {
		passed.Message += ", so the node can start pods. Look for the fault in what these ask for: " + text.List(names, 3)
	}
	return passed
}

func (r *Remedy) conclude(result evidence.CanaryRun) {
	r.run.ended, r.ends = r.now, append(r.ends, r.now)
	r.report(r.run.trigger, result, true)
}

func (r *Remedy) remove(pod *evidence.Pod) {
	patience := stopPatience
	if r.node.Closed != "" {
		patience = deleteEvery // A drain waits until every pod has gone.
	}
	force := pod.Terminating && pod.StopGrace > 0 && r.ago(r.run.ended) >= patience
	if r.run.deleteRetry.Due(r.now) && (force || !pod.Terminating) {
		r.run.deleteRetry.BackOff(r.now, deleteEvery, stopPatience, 0)
		r.plan.Command = &deletePod{r.api, pod.UID, force}
	}
}
