package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A DaemonSet is one whose pod on this node the agent may delete.
type DaemonSet struct {
	Namespace string `yaml:"namespace" json:"namespace"`
	Name      string `yaml:"daemonSet" json:"daemonSet"`
}

func (d DaemonSet) String() string { return d.Namespace + "/" + d.Name }

// owns is also true of a static pod of the DaemonSet's name, so that a hold can say why that stays.
func (d DaemonSet) owns(pod evidence.Pod) bool {
	return pod.Namespace == d.Namespace && (pod.Controller == "DaemonSet/"+d.Name || pod.Static && strings.HasPrefix(pod.Name, d.Name+"-"))
}

// SystemPods is the API server, as far as the replacement of a pod needs it.
type SystemPods interface {
	// SurveyPod changes nothing. With tryDelete it also asks whether the API server would delete the pod.
	SurveyPod(ctx context.Context, pod evidence.Pod, owner DaemonSet, tryDelete bool) PodSurvey
	// DeletePod gives the pod its own grace period. It returns a *RefusedError if the pod is known not to have been deleted.
	DeletePod(context.Context, evidence.Pod) error
}

// A RefusedError means that the API server has answered, and has done nothing.
type RefusedError struct {
	Cause error
	// Forbidden means that a role or a policy stands in the way.
	Forbidden bool
}

func (e *RefusedError) Error() string { return e.Cause.Error() }

// A PodSurvey is what a system pod's object and its DaemonSet's say.
type PodSurvey struct {
	Err                  error
	OnDelete, RollingOut bool
	// Untolerated holds the keys of the node's taints that would keep a new pod away.
	Untolerated         []string
	ToleratesQuarantine bool
	// NeedsService means that it finds the API server by its Service, and NeedsDNS that it resolves names by cluster DNS.
	NeedsService, NeedsDNS bool
	// Asked is false in the zero PodSurvey.
	Asked bool
}

func podErrorHold(err error) *remedy.Hold {
	if refused, ok := errors.AsType[*RefusedError](err); ok && refused.Forbidden {
		return newHold(MayNotReplace, err.Error())
	} else if err != nil {
		return newHold(APIRefused, err.Error())
	}
	return nil
}

// podUnfit holds for a pod that a deletion would not simply start afresh.
func podUnfit(c *candidate) *remedy.Hold {
	switch pod, survey := c.pod, c.survey.Pod; {
	case pod.Static:
		return newHold(StaticPod, "it is a static pod, which a deletion does not restart. Stop its container with 'crictl stop'")
	case survey.Err != nil:
		return podErrorHold(survey.Err)
	case survey.OnDelete:
		return newHold(OnDelete, "its DaemonSet is updated OnDelete, so a new pod may be an upgrade, and someone wants to choose its time")
	case survey.RollingOut:
		return newHold(RollingOut, "its DaemonSet is being rolled out, so a new pod would be an upgrade")
	case pod.Terminating || c.Evidence.Now.Sub(pod.Created.Add(-c.Evidence.Pods.Skew)) < YoungKubelet:
		return newHold(PodYoung, "it is being replaced already, or is under 30 s old")
	}
	return nil
}

// podCannotReturn holds for a pod whose successor would be kept away by a taint, or by the fault itself.
func podCannotReturn(c *candidate) *remedy.Hold {
	pod, survey, f := c.pod, c.survey.Pod, c.finding
	networkFault := pod.Part.In(evidence.PartDNS | evidence.PartProxy | evidence.PartNetwork)
	bringsTaint := c.Taints && (f.HoldsUpStarts() || f.HitsRunning())
	stopsIt := func(other engine.Finding) bool {
		return other.Reason != f.Reason && other.Cause == "" && other.Basis.Tested() && other.HoldsUpStarts()
	}
	var why string
	switch at := slices.IndexFunc(c.Findings, stopsIt); {
	case len(survey.Untolerated) > 0:
		why = "it does not tolerate the node's taint " + text.List(survey.Untolerated, 3)
	case bringsTaint && survey.Asked && !survey.ToleratesQuarantine:
		why = "it does not tolerate the agent's taint " + catalog.TaintKey
	case at >= 0:
		why = "the node also has " + string(c.Findings[at].Reason)
	case networkFault && !pod.HostNetwork:
		why = "it needs the pod network, which is broken"
	case f.Reason == catalog.ServicesUnreachable && survey.NeedsService:
		why = "it finds the API server by a Service, and the node's rules for those are broken"
	case networkFault && survey.NeedsDNS:
		why = "it resolves names by cluster DNS, which needs the network that is broken"
	default:
		return nil
	}
	return newHold(CannotReturn, "a new pod might not start, since "+why)
}

func podRisky(c *candidate) *remedy.Hold { return c.firstRisk(c.podRisks()) }

// podRisks counts every volume that needs a driver, since a pod's spec does not say which driver serves its claim.
func (c *candidate) podRisks() []risk {
	var pods []string
	for _, pod := range c.Evidence.Pods.All {
		if c.pod.Plugin.Driver != "" && pod.HasVolume && pod.Running {
			pods = append(pods, pod.FullName())
		}
	}
	return []risk{{code: LiveMounts, sign: Sign{Seen: text.List(pods, 3)}, danger: "the mounts of some drivers die with their pod, and these may have one: %s"}}
}

// replacePod saves the evidence, marks the slot, and deletes the pod.
type replacePod struct{ act }

func (c *replacePod) Do(ctx context.Context, report func(remedy.Plan)) error {
	return c.inSlot(ctx, func(announce remedy.Event, _ string) error {
		err := c.SystemPods.DeletePod(ctx, c.pod.Pod)
		if _, refused := errors.AsType[*RefusedError](err); refused {
			c.stopped = podErrorHold(err)
			return nil
		}
		report(remedy.Plan{Events: []remedy.Event{announce}, Annotations: annotation(announce)})
		return err
	})
}

// A ReplacedPod is the one that an attempt deleted.
type ReplacedPod struct {
	DaemonSet
	UID string `json:"uid"`
}

// find returns the deleted pod and its successor. Each is nil if it is not there.
func (r ReplacedPod) find(e evidence.Evidence) (old, successor *evidence.Pod) {
	for i, pod := range e.Pods.All {
		if pod.UID == r.UID {
			old = &e.Pods.All[i]
		} else if r.owns(pod) && pod.Active() {
			successor = &e.Pods.All[i]
		}
	}
	return old, successor
}

// unit describes the DaemonSet's place on the node as if it were a service, which is active while its pod is ready.
func (r ReplacedPod) unit(e evidence.Evidence, deleted time.Time) Unit {
	switch old, successor := r.find(e); {
	case !e.Pods.Known:
		return Unit{}
	case old != nil && !old.Terminating:
		return Unit{State: "active"}
	case successor != nil && successor.Running && successor.Ready:
		return Unit{State: "active", Started: remedy.Latest(successor.Started, deleted.Add(time.Millisecond))}
	}
	return Unit{State: "activating", Started: deleted.Add(time.Millisecond)}
}

// stuck says how the node keeps the pod from being replaced, if it does. The next step may get it further.
func (r ReplacedPod) stuck(s *situation, age time.Duration) string {
	old, successor := r.find(s.Evidence)
	waits := func(w engine.Waiter) bool {
		return w.UID == successor.UID && w.Stage != evidence.StageImage && s.Evidence.Now.Sub(w.Since) >= s.Policy.StepGrace
	}
	switch {
	case old != nil && old.Terminating && age >= old.StopGrace+s.Policy.StepGrace:
		return fmt.Sprintf("the pod %s does not stop", text.Quote(old.FullName()))
	case successor != nil && !successor.Running && slices.ContainsFunc(s.Waiters, waits):
		return fmt.Sprintf("the new pod %s does not start", text.Quote(successor.FullName()))
	}
	return ""
}
