package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// An AgentState says whether a listed node's conditions are current.
type AgentState string

// The states of an agent.
const (
	AgentReporting AgentState = "reporting"
	AgentMissing   AgentState = "missing"
	AgentSilent    AgentState = "silent"
)

// AgentStateOf is for the evidence of a listed node.
func AgentStateOf(e *evidence.Evidence) AgentState {
	const silentAfter = 13 * time.Minute // Two heartbeats, with their jitter.
	switch node := e.Object.Node; {
	case !node.HasAgent:
		return AgentMissing
	case e.Now.Sub(node.Heartbeat) > silentAfter:
		return AgentSilent
	}
	return AgentReporting
}

// StopsNewPods reports whether the finding keeps new pods from starting. It is false for a symptom of another finding.
func (f Finding) StopsNewPods() bool {
	return f.Cause == "" && !f.FromRule && (f.HoldsUpStarts() || f.Reason == catalog.PodsNotStarting)
}

// judgeListedNode joins what a node's agent has reported to what was found in its pods and events.
// It keeps the finding that each condition would show, and those that only a view of the cluster gives.
func judgeListedNode(state State, e *evidence.Evidence, s *Settings) (_ State, d Diagnosis) {
	if len(e.Pods.All) > 0 { // Most nodes of a large cluster have no unhealthy pod.
		state, d = judge(state, e, s)
	}
	// System pods are judged with their workloads, and a problem that gives only an event is left to the agent.
	found := slices.DeleteFunc(d.Findings, func(f Finding) bool {
		return f.Condition == catalog.SystemPodProblem || f.Condition == "" && !f.StopsNewPods()
	})
	var all, shown []Finding
	for _, report := range e.Object.Node.Reported {
		if !slices.Contains(s.Disabled, report.Reason) {
			all = append(all, reportedFinding(report))
		}
	}
	all, d.Hidden = explainSymptoms(append(all, found...), state)
	for i, f := range all {
		if f.Condition != "" && shownBy(f.Condition, all) != i {
			continue
		}
		if f.Reported {
			// The agent's message already names any cause. Its record has only a few victims, by UID, so the listed pods supply them.
			f.Message = f.summary
			if f.StopsNewPods() && !slices.ContainsFunc(shown, Finding.StopsNewPods) {
				f.Pods = notStarting(d.Waiters)
			} else if at := shownBy(f.Condition, found); at >= 0 {
				f.Pods = found[at].Pods
			}
		}
		shown = append(shown, f)
	}
	d.Findings = slices.Concat(shown, judgeObject(e, s).Findings)
	return state, d
}

// reportedFinding is Standing, since only the agent could see it now.
func reportedFinding(r evidence.Reported) Finding {
	p, _ := catalog.Describe(r.Reason)
	if r.FromRule {
		p = &catalog.Problem{}
	}
	f := Finding{
		Reason: catalog.Reason(text.Quote(string(r.Reason))), Evidence: []string{"the agent's condition"}, Basis: r.Basis.Named(),
		Since: r.Since, Shared: r.Shared, Standing: true, FromRule: r.FromRule, Reported: true,
	}
	f = completeFinding(p, f, cmp.Or(r.Message, cmp.Or(p.Title, r.Detail, string(r.Reason))+"."+f.Basis.Caveat()))
	f.Condition, f.summary, f.Advice = r.Condition, f.Message, p.AdviceFor(cmp.Or(r.Detail, p.DetailOf(r.Message)))
	return f
}

// notStarting names the pods that have no sandbox, or that fail at a later stage of their start.
func notStarting(waiters []Waiter) []string {
	names := []string{}
	for _, w := range waiters {
		if w.Stage <= evidence.StageSandbox || w.Failing && w.Stage != evidence.StageStop {
			names = append(names, w.Name)
		}
	}
	slices.Sort(names)
	return names
}

// mayBeExplained reports whether a listed node's agent, or events that were not listed, could say why its pods wait.
func (n *node) mayBeExplained() bool {
	stopsPods := func(r evidence.Reported) bool {
		return !slices.Contains(n.Disabled, r.Reason) && reportedFinding(r).StopsNewPods()
	}
	listed := n.Object.Node
	return listed != nil && (listed.EventsMissing || AgentStateOf(n.Evidence) == AgentReporting || slices.ContainsFunc(listed.Reported, stopsPods))
}
