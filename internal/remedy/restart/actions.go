package restart

import (
	"cmp"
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
	noun   string
	unit   func(evidence.Evidence) Unit
	wanted func(Policy, engine.Finding) bool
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

// actions lists every action, in order of preference. They share one budget and one verification.
func actions() []action {
	return []action{{
		name:   catalog.RestartKubelet,
		noun:   "kubelet",
		unit:   kubeletUnit,
		wanted: wantsKubeletRestart,
		holds:  []check{paused, leaving, updating, kubeletInactive, notSeenNow, kubeletYoung, awaitingRetry, overloaded, pluginHangsAgain, kubeletRisky},
	}, {
		name:   catalog.RestartRuntime,
		noun:   "runtime",
		unit:   runtimeUnit,
		wanted: wantsRuntimeRestart,
		holds: []check{
			paused, leaving, updating, kubeletInactive, runtimeInactive, notSeenNow, runtimeYoung, awaitingRetry, overloaded, runtimeRisky,
			ifKubeletRestartsToo(kubeletYoung), ifKubeletRestartsToo(kubeletRisky),
		},
	}}
}

func wantsKubeletRestart(p Policy, f engine.Finding) bool {
	added := slices.Contains(p.AlsoRepair, f.Reason) && !f.AtStart()
	return (f.Repair == catalog.RestartKubelet || added) && !wantsRuntimeRestart(p, f)
}

func wantsRuntimeRestart(p Policy, f engine.Finding) bool {
	return f.Repair == catalog.RestartRuntime && slices.Contains(p.Actions, catalog.RestartRuntime)
}

func (a action) calledFor(p Policy, f engine.Finding) bool {
	return f.AllowsAction() && Repairable(f.Reason) && f.Cause == "" && slices.Contains(p.Actions, a.name) && a.wanted(p, f)
}

// actionOf returns the action that made an attempt. One that names none restarted the kubelet.
func actionOf(attempt Attempt) action {
	all := actions()
	return all[max(0, slices.IndexFunc(all, func(a action) bool { return a.name == attempt.Action }))]
}

// A candidate is an action that a finding calls for, with all that its checks need.
type candidate struct {
	*situation
	action  action
	finding engine.Finding
	// survey holds only what the watches show, until the host and the API server have been asked.
	survey Survey
	// offlineWait is what is left of the random wait with no API server.
	offlineWait time.Duration
}

// choose finds something to do. A symptom is left to its cause, and a fault
// that is seen now comes before one that only has yet to clear.
func (s *situation) choose() (_ *candidate, wanted bool) {
	for _, standing := range []bool{false, true} {
		for _, action := range actions() {
			for _, finding := range s.Findings {
				if finding.Standing == standing && action.calledFor(s.Policy, finding) && !s.awaitsClearing(finding) {
					return &candidate{situation: s, action: action, finding: finding, survey: Survey{Cluster: s.Cluster}}, true
				}
			}
		}
	}
	return nil, false
}

// awaitsClearing reports whether a finding is left over from before a restart that cured the node.
func (s *situation) awaitsClearing(f engine.Finding) bool {
	last := s.State.last()
	return f.Standing && last != nil && last.Outcome == Cured && s.Evidence.Now.Sub(f.Since) >= s.Now.Since(*cmp.Or(last.PodRan, &last.At))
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

func (c *candidate) unit() Unit { return c.action.unit(c.Evidence) }

// withSlot is false with no API server.
func (c *candidate) withSlot() bool { return c.survey.Cluster.Err == nil }

func (c *candidate) event(step remedy.Step, message string) remedy.Event {
	return remedy.Event{Step: step, Action: c.action.name, Reason: c.finding.Reason, Message: message, Time: c.Now.Time}
}

func (c *candidate) describe() string {
	description := fmt.Sprintf("%s for %s", c.unit().Name, c.finding.Reason)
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
