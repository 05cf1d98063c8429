package detect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Waiting finds unrelated pods that are stuck at one stage, whatever the error
// says, and if there is none.
func Waiting(stage evidence.Stage, delay Delay) Detector {
	// Without the cgroups, the stages between these two look alike.
	apart := stage.In(evidence.StageAdmission | evidence.StageStop)
	d := Detector{Needs: needs(evidence.PodsSource, evidence.CgroupsSource)}
	if apart {
		d.Needs = needs(evidence.PodsSource)
	}
	// A pod's own spec can hold it up at these in ways that no pattern knows.
	extra, many := 0, "as many workloads as 'owners' says"
	if stage.In(evidence.StageVolumes | evidence.StageSandbox | evidence.StageContainer) {
		extra, many = 1, "one workload more than 'owners' says"
	}
	d.Proof = fmt.Sprintf("Pods of %s wait at the %s stage for %s, with nothing in their specs to explain it.", many, stage, delay.name)
	byCanary := stage.In(evidence.StageAdmission | evidence.StageSandbox | evidence.StageContainer)
	if byCanary {
		d.Proof += " The canary alone is enough."
	}
	d.run = func(n *Node) Result {
		if n.Cgroups.Unused && !apart {
			return Result{}
		}
		r := n.waiting(stage, delay.of(n.Thresholds), n.Owners+extra)
		if byCanary {
			return n.canaryWaits(stage).or(r)
		}
		return r
	}
	return d
}

// WaitingUnseen is Waiting for a node of which only objects tell, where a pod
// with no sandbox and no event may lack its cgroup, its volumes or its sandbox.
func WaitingUnseen(delay Delay) Detector {
	return Detector{
		Needs: needs(evidence.PodsSource, evidence.LogSource),
		Proof: "Pods of several workloads have had no sandbox and no event for " + delay.name + ", and no pod has started meanwhile.",
		run: func(n *Node) Result {
			if n.InUse(evidence.CgroupsSource) || n.ago(n.Progress.Passed[evidence.StageCgroup]) < delay.of(n.Thresholds) {
				return Result{}
			}
			silent := *n
			silent.Staged = slices.DeleteFunc(slices.Clone(n.Staged), func(pod Pod) bool { return len(pod.Errors) > 0 })
			return silent.waiting(evidence.StageVolumes|evidence.StageSandbox, delay.of(n.Thresholds), n.Owners)
		},
	}
}

// PullsHanging finds pulls that neither end nor bring anything in.
func PullsHanging() Detector {
	d := Waiting(evidence.StageImage, PullGrace)
	d.Needs = append(d.Needs, evidence.HostSource)
	d.Proof += " Their images are from two registries or more, since one may be down for every node, " +
		"and the runtime's disk has not grown in that time."
	waiting := d.run
	d.run = func(n *Node) Result {
		if n.Host.ImagesGrew.IsZero() || n.ago(n.Host.ImagesGrew) < n.PullGrace {
			return Result{}
		}
		r := waiting(n)
		var registries []string
		for _, pod := range n.waitingAt(evidence.StageImage) {
			if !slices.Contains(registries, pod.Registry) {
				registries = append(registries, pod.Registry)
			}
		}
		if len(registries) < 2 {
			return Result{}
		}
		return r
	}
	return d
}

// waits is false for a pod whose pull has failed, since that is not hanging.
func (p *Pod) waits() bool {
	failed := p.Stage == evidence.StageImage && (p.Waiting != 0 || len(p.Errors) > 0)
	return p.Bound && (p.Active() || p.Stage == evidence.StageStop) && !failed
}

// waitingAt returns the pods at a stage that nothing excuses, longest wait first.
func (n *Node) waitingAt(stages evidence.Stage) (pods []*Pod) {
	for i := range n.Staged {
		pod := &n.Staged[i]
		if pod.waits() && pod.Stage.In(stages) && !pod.excused() {
			pods = append(pods, pod)
		}
	}
	slices.SortStableFunc(pods, func(a, b *Pod) int { return cmp.Or(a.Since.Compare(b.Since), a.Created.Compare(b.Created)) })
	return pods
}

func (n *Node) waiting(stage evidence.Stage, delay time.Duration, wanted int) (r Result) {
	delay = n.allowingForLoad(delay)
	overdue, nearly := map[string]bool{}, map[string]bool{}
	pods := n.waitingAt(stage)
	for _, pod := range pods {
		waited := min(n.waited(pod), n.ago(pod.Since)-pod.StopGrace)
		// A queue that moves is no fault, and a pod that others overtake is likely its own.
		passed := n.overtaken(pod, stage)
		waited = min(waited, n.ago(passed))
		if pod.Canary || len(pod.Errors) > 0 && passed.Sub(pod.Since) > statusLag {
			continue
		}
		if waited >= delay-min(delay/3, 30*time.Second) {
			nearly[pod.Owner] = true
		}
		if waited < delay {
			continue
		}
		overdue[pod.Owner] = true
		r.Victims = append(r.Victims, VictimOf(pod.Pod))
		r.Evidence = append(r.Evidence, describeWait(pod, n.ago(pod.Since)))
	}
	switch {
	case len(overdue) >= wanted:
		r.Outcome, r.Stage, r.Since, r.Detail = Present, stage, pods[0].Since, suspect(pods)
		return r
	case len(nearly) >= wanted:
		return Result{Outcome: Suspected}
	}
	return Result{}
}

func describeWait(pod *Pod, waited time.Duration) string {
	if len(pod.Errors) > 0 {
		return Quote(pod.Errors[0].Match)
	}
	return fmt.Sprintf("pods: %s has been at the %s stage for %s", text.Quote(pod.FullName()), pod.Stage, text.Age(waited))
}

// suspect names the thing to go and look at. The kubelet admits pods and pulls
// images one at a time, so there it is what the first in line waits for.
func suspect(pods []*Pod) string {
	for _, pod := range pods {
		switch {
		case pod.Stage == evidence.StageAdmission && pod.Devices != "":
			return fmt.Sprintf("%s waits for the device plugin of %s", pod.FullName(), pod.Devices)
		case pod.Stage == evidence.StageImage:
			return fmt.Sprintf("the first in line is %s, which pulls from %s", pod.FullName(), pod.Registry)
		case len(pod.Errors) > 0:
			named := max(0, slices.IndexFunc(pod.Errors, func(s evidence.Series) bool { return s.Cause != "" }))
			return cmp.Or(pod.Errors[named].Cause, errorOf(pod.Errors[0].Match))
		case pod.Stage == evidence.StageVolumes && pod.Volume != "":
			return fmt.Sprintf("%s waits for %s", pod.FullName(), pod.Volume)
		}
	}
	return ""
}

// A Waiter is a pod that waits for the node, with nothing in its spec to explain it.
type Waiter struct {
	Victim
	Stage evidence.Stage
	Since time.Time
	// Failing means that the kubelet has said why.
	Failing bool
	// LikeCanary means that a canary's run would tell whether the node is what holds it up.
	LikeCanary bool
}

// Waiters returns the users' pods that wait to start or to stop, longest wait first.
func (n *Node) Waiters() (waiters []Waiter) {
	for _, pod := range n.waitingAt(^(evidence.NoStage | evidence.StageRunning)) {
		if !pod.Canary {
			waiters = append(waiters, pod.waiter())
		}
	}
	return waiters
}

func (p *Pod) waiter() Waiter {
	return Waiter{VictimOf(p.Pod), p.Stage, p.Since, len(p.Errors) > 0, p.likeCanary()}
}
