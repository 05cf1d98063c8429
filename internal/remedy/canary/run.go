package canary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// watchLag is how long a pod that was made may take to show in the watch.
	watchLag = 30 * time.Second
	// deleteEvery is the least time between two requests to delete.
	deleteEvery = 10 * time.Second
	// stopPatience is how long the kubelet gets to stop a canary. What it has not
	// torn down by then it must clean up as an orphan, so that the next can be made.
	stopPatience = 5 * time.Minute
)

// A run is one canary, from the request that makes it until it has gone.
type run struct {
	uid     string
	trigger Trigger
	// own is false for one that an earlier agent made.
	own, seen bool
	// started is when it was seen to start, and ended when its result was given.
	began, started, ended time.Time
	failure               evidence.CanaryRun
	nextDelete            time.Time
}

func unknown(why string) evidence.CanaryRun {
	return evidence.CanaryRun{Result: evidence.CanaryUnknown, Message: "The canary cannot tell: " + text.Quote(why)}
}

// noteResult takes in what came of a request to create.
func (p *planner) noteResult() {
	switch {
	case p.Last.Task != Create:
	case p.Last.Err == nil:
		p.Memory.run.uid = p.Last.UID
	default:
		// If the pod was made all the same, the next look finds it and takes it over.
		p.conclude(unknown(p.Last.Err.Error()))
		p.Memory.run = run{}
	}
}

// follow judges the run, and then removes its pod, which is nil if the watch does not show it.
func (p *planner) follow(pod *evidence.Pod) {
	r := &p.Memory.run
	if pod != nil && pod.UID != r.uid {
		*r = run{uid: pod.UID, trigger: Start, began: p.now}
		if pod.Terminating {
			r.ended = p.now
		}
	}
	r.seen = r.seen || pod != nil
	if r.ended.IsZero() {
		p.judge(pod)
	}
	switch {
	case r.ended.IsZero():
		p.out.Busy = true
	case pod == nil:
		*r = run{}
		p.out.Busy = true // The next may be due already.
	default:
		p.remove(pod)
	}
}

func (p *planner) judge(pod *evidence.Pod) {
	r, e := &p.Memory.run, &p.Evidence
	if pod != nil && r.started.IsZero() && !pod.Started.IsZero() {
		r.started = p.now
	}
	// A new kubelet or runtime gets its own time with the pod.
	late := p.ago(latest(r.began, e.Kubelet.Started, e.Runtime.Started)) >= p.Policy.Timeout
	failure, failing := p.failure(late)
	switch {
	case pod == nil && !r.seen && p.ago(r.began) < watchLag:
	case pod != nil && pod.Phase == "Succeeded":
		p.conclude(p.pass())
	case pod == nil || pod.Terminating:
		p.conclude(cmp.Or(r.failure, unknown("it was deleted before it had run")))
	case pod.Phase == "Failed":
		p.conclude(cmp.Or(r.failure, unknown("the kubelet refused or ended it: "+cmp.Or(pod.RejectionMessage, "see the node's pressure"))))
	case p.Pod.Excused:
		p.conclude(unknown(excuse(p.Pod.Error)))
	case p.Node.Closed != "" && r.trigger != Request:
		p.conclude(unknown(p.Node.Closed))
	case late && failing:
		p.conclude(failure)
	case late && p.Pod.Stage == evidence.StageImage:
		pulling := fmt.Sprintf("it had not started after %s, and may still have been pulling its image", text.Age(p.Policy.Timeout))
		p.conclude(cmp.Or(r.failure, unknown(pulling)))
	case late:
		slow := fmt.Sprintf("it was still at the %s stage after %s, on a node that is busy", p.Pod.Stage, text.Age(p.Policy.Timeout))
		p.conclude(cmp.Or(r.failure, unknown(slow)))
	case failing && r.failure.Result == "":
		// The pod stays, since the kubelet's own retries are the cheapest way to see a mend.
		r.failure = failure
		p.tell(r.trigger, failure, false)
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

// failure returns the engine's word on the canary. Once the run is late, any
// fault that the node itself shows accounts for it.
func (p *planner) failure(late bool) (_ evidence.CanaryRun, failing bool) {
	faults := p.faults()
	at := slices.IndexFunc(faults, func(f engine.Finding) bool { return !f.Standing && (f.StopsCanary() || late) })
	if at < 0 {
		return evidence.CanaryRun{}, false
	}
	reason := cmp.Or(faults[at].Cause, faults[at].Reason)
	message := fmt.Sprintf("The canary is stuck at the %s stage: see %s", p.Pod.Stage, reason)
	if p.Pod.Stage == evidence.StageRunning {
		message = "The canary's program does not end well: see " + string(reason)
	}
	return evidence.CanaryRun{Result: evidence.CanaryFailed, Stage: p.Pod.Stage.String(), Message: message}, true
}

// pass also names the pods whose wait it shows to be their own.
func (p *planner) pass() evidence.CanaryRun {
	r := &p.Memory.run
	passed := evidence.CanaryRun{Result: evidence.CanaryPassed, Message: "The canary ran"}
	if took := r.started.Sub(r.began); r.own {
		passed.Seconds = took.Round(100 * time.Millisecond).Seconds()
		passed.Message = "The canary started in " + text.Age(took)
	}
	var names []string
	for _, w := range p.suspects() {
		// After a fault they are its victims, and their next try may well pass.
		if w.Since.Before(r.began) && p.Memory.faultSeen.Before(w.Since) {
			if p.Memory.acquitted == nil {
				p.Memory.acquitted = map[string]time.Time{}
			}
			p.Memory.acquitted[w.Owner] = p.now
			names = append(names, fmt.Sprintf("%s (at %s)", w.Name, w.Stage))
		}
	}
	if len(names) > 0 {
		passed.Message += ", so the node can start pods. Look for the fault in what these ask for: " + text.List(names, 3)
	}
	return passed
}

func (p *planner) conclude(result evidence.CanaryRun) {
	m := &p.Memory
	m.run.ended, m.ends = p.now, append(m.ends, p.now)
	if m.run.trigger == Request {
		m.answered = p.now
	}
	p.tell(m.run.trigger, result, true)
}

func (p *planner) remove(pod *evidence.Pod) {
	r := &p.Memory.run
	patience := stopPatience
	if p.Node.Closed != "" {
		patience = deleteEvery // A drain waits for every pod to have gone.
	}
	task := Delete
	switch {
	case p.now.Before(r.nextDelete):
		return
	case !pod.Terminating:
	case pod.StopGrace > 0 && p.ago(r.ended) >= patience:
		task = ForceDelete
	default:
		return
	}
	r.nextDelete = p.now.Add(max(deleteEvery, p.ago(r.ended)/4))
	p.out.Intent = Intent{Task: task, UID: pod.UID}
}
