package restart

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

// An action is one thing that the agent may do to a node.
type action struct {
	name catalog.Repair
	// noun is what it acts on, for messages.
	noun string
	// unit is nil for an action on a pod.
	unit func(evidence.Evidence) Unit
	// holds are the reasons not to act on this node now. The first that applies is reported.
	holds []check
}

// A Unit is one run of a systemd service.
type Unit struct {
	Name    string
	Started time.Time
	// State is systemd's ActiveState, or empty if that is not known.
	State string
	// Runtime means that it is the container runtime's, and not the kubelet's.
	Runtime bool
}

func kubeletUnit(e evidence.Evidence) Unit {
	return Unit{Name: e.Kubelet.Unit, Started: e.Kubelet.Started, State: e.Kubelet.State}
}

func runtimeUnit(e evidence.Evidence) Unit {
	return Unit{Name: e.Runtime.Unit, Started: e.Runtime.Started, State: e.Runtime.State, Runtime: true}
}

// actions lists every action, in no order: a finding's ladder gives that. They share one budget and one verification.
func actions() []action {
	return []action{{
		name: catalog.RestartKubelet,
		noun: "kubelet",
		unit: kubeletUnit,
		holds: []check{
			paused, leaving, updating, kubeletInactive, notSeenNow, kubeletYoung, awaitingRetry, overloaded, pluginHangsAgain, runtimeHangs, kubeletRisky,
		},
	}, {
		name: catalog.RestartRuntime,
		noun: "runtime",
		unit: runtimeUnit,
		holds: []check{
			paused, leaving, updating, kubeletInactive, runtimeInactive, notSeenNow, runtimeYoung, awaitingRetry, overloaded, runtimeRisky,
			ifKubeletRestartsToo(kubeletYoung), ifKubeletRestartsToo(kubeletRisky),
		},
	}, {
		name:  catalog.ReplaceSystemPod,
		noun:  "pod",
		holds: []check{paused, leaving, updating, kubeletInactive, notSeenNow, kubeletYoung, awaitingRetry, overloaded, podUnfit, podCannotReturn, podRisky},
	}}
}

// actionNamed takes no name for the kubelet's restart, as the oldest attempts have it.
func actionNamed(name catalog.Repair) action {
	all := actions()
	return all[max(0, slices.IndexFunc(all, func(a action) bool { return a.name == name }))]
}

func actionOf(attempt Attempt) action { return actionNamed(attempt.Action) }

// A candidate is a step on a finding's ladder, with all that its checks need.
type candidate struct {
	*situation
	action  action
	finding engine.Finding
	// trial means that the action is not known to cure the finding. isLast means that no other step comes after it.
	trial, isLast bool
	// pod is the one to replace, and owner its entry in the policy.
	pod   engine.SystemPod
	owner DaemonSet
	// survey holds only what the watches show, until the host and the API server have been asked.
	survey Survey
	// offlineWait is what is left of the random wait with no API server.
	offlineWait time.Duration
}

// hold returns the first reason not to act, or nil.
func (c *candidate) hold() *remedy.Hold {
	for _, check := range slices.Concat(c.action.holds, []check{attemptsLeft, slotAvailable}) {
		if hold := check(c); hold != nil {
			return hold
		}
	}
	return nil
}

func (c *candidate) faultAge() time.Duration { return c.Evidence.Now.Sub(c.finding.Since) }

func (c *candidate) replacesPod() bool { return c.action.unit == nil }

// unit gives a pod as a Unit too, so that a survey of one pod is never taken for another's.
func (c *candidate) unit() Unit {
	if c.replacesPod() {
		return Unit{Name: c.pod.FullName(), Started: c.pod.Created}
	}
	return c.action.unit(c.Evidence)
}

// verb gives the action's word in its two forms, as in "restart" and "Restarting".
func (c *candidate) verb() (plain, starting string) {
	if c.replacesPod() {
		return "replace the pod ", "Replacing the pod "
	}
	return "restart ", "Restarting "
}

// withSlot is false with no API server.
func (c *candidate) withSlot() bool { return c.survey.Cluster.Err == nil }

func (c *candidate) event(step remedy.Step, message string) remedy.Event {
	return remedy.Event{Step: step, Action: c.action.name, Reason: c.finding.Reason, Message: message, Time: c.Now.Time}
}

func (c *candidate) describe() string {
	description := fmt.Sprintf("%s for %s", c.unit().Name, c.finding.Reason)
	if c.trial {
		description += ", to see whether that cures it"
	}
	if !c.withSlot() {
		description += ", with no API server and so no slot"
	}
	if dependents := c.survey.Risks.Dependents; len(dependents) > 0 {
		description += ". With it systemd restarts " + text.List(dependents, 3)
	}
	if why := c.survey.Risks.NoQuit; c.wantsStacks() && why != "" {
		description += ". Its stacks cannot be had safely: " + why
	}
	return description
}
