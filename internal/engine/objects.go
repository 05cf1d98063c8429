package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// judgeObject looks for each problem's sign in e.Object. It drops a symptom whose cause it has found.
func judgeObject(e *evidence.Evidence, s *Settings) (d Diagnosis) {
	w := e.Object.Workload
	tenant := w != nil && !s.System.Includes(evidence.Pod{Namespace: w.Namespace, PriorityClass: w.PriorityClass, Static: w.Static})
	var found []catalog.Reason
	for _, p := range catalog.ObjectProblems() {
		f := detectInObject(e, p.Signs[0], s)
		if f.Message == "" || slices.ContainsFunc(found, func(cause catalog.Reason) bool { return slices.Contains(p.Causes, cause) }) {
			continue
		}
		found = append(found, p.Reason)
		f.Reason, f.Basis = p.Reason, cmp.Or(f.Basis, evidence.OnStuckPods)
		switch f = completeFinding(p, f, f.Message+f.Basis.Caveat()); {
		case slices.Contains(s.Disabled, p.Reason):
		case !tenant || p.InTenants == catalog.AsFinding:
			d.Findings = append(d.Findings, f)
		case p.InTenants == catalog.AsNotice:
			d.Notices = append(d.Notices, f)
		}
	}
	return d
}

// detectInObject returns a finding with no Message if the sign does not show.
func detectInObject(e *evidence.Evidence, sign catalog.Sign, s *Settings) Finding {
	switch w := e.Object.Workload; {
	case sign.Flaw == catalog.TaintWithoutAgent && e.Object.Node != nil:
		return abandonedTaint(e)
	case sign.Flaw == catalog.TroubleNotAdmitted && e.Object.Operator != nil:
		return misleadingOperator(e.Object.Operator)
	case w == nil:
	case sign.Count == catalog.RefusedSystemPods:
		return refusedPodsOf(w)
	case sign.Count == catalog.SystemPodRestarts:
		return crashLoopsOf(w, s.PodRestarts)
	case sign.Count == catalog.SystemPodReplacements:
		return churnOf(w, s)
	case sign.Flaw == catalog.PodOnSickNode:
		return podsOnSickNodes(w)
	case sign.Flaw == catalog.NoTemplateMatches:
		return rewrittenReplicaSets(w, e.Now)
	case sign.Flaw == catalog.PodIsFailed:
		return failedPodsOf(w)
	case sign.Flaw == catalog.ReadyOnlyElsewhere:
		return unreadyOnOneNode(w, e.Now, s.StartGrace)
	case sign.Flaw == catalog.TooFewReady:
		return shortageOf(w, e.Now)
	}
	return Finding{}
}

// completeFinding adds the problem's fields and the message, which it escapes, since anyone may have written an object.
func completeFinding(p *catalog.Problem, f Finding, message string) Finding {
	f.Condition, f.Advice, f.Repair, f.Message = p.Condition, p.Advice, p.RepairOn(f.Basis), text.Clip(text.Escape(message), 1024)
	f.Evidence, f.Pods = append([]string{}, f.Evidence...), append([]string{}, f.Pods...)
	slices.Sort(f.Pods)
	f.Nodes = slices.DeleteFunc(sortedSet(f.Nodes), func(node string) bool { return node == "" })
	return f
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func abandonedTaint(e *evidence.Evidence) Finding {
	node, agent := e.Object.Node, AgentStateOf(e)
	if !node.Tainted || agent == AgentReporting {
		return Finding{}
	}
	return Finding{
		Message: fmt.Sprintf("It has the agent's taint for %s, and its agent is %s. Nothing will remove the taint.", cmp.Or(node.TaintedFor, "no reason"), agent),
		Command: "kubectl taint node " + text.Quote(node.Name) + " " + catalog.TaintKey + ":NoSchedule-",
		Since:   node.Heartbeat, Basis: evidence.OnMeasurement,
	}
}

// misleadingOperator passes over one that admits its trouble and holds up no upgrade.
func misleadingOperator(o *evidence.Operator) Finding {
	var claims []string
	if o.Version != "" && o.Wanted != "" && o.Version != o.Wanted {
		claims = []string{fmt.Sprintf("is still at %s, where the cluster wants %s", o.Version, o.Wanted)}
	}
	if o.Healthy && claims != nil {
		claims = []string{"reports no trouble", claims[0]}
	} else if o.Healthy {
		claims = []string{"reports Available", "not Degraded"}
	}
	if claims == nil || len(o.Troubles) == 0 {
		return Finding{}
	}
	return Finding{Message: fmt.Sprintf("It %s, while %s.", strings.Join(claims, " and "), text.List(o.Troubles, 2)), Evidence: o.Troubles, Pods: o.Pods}
}
