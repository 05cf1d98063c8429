package cluster

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

const (
	// RuleConditionsAnnotation lists the conditions that the user's rules own, so
	// that a later agent can remove those that it has no rule for.
	RuleConditionsAnnotation = "nodeagent/rule-conditions"
	// FindingsAnnotation holds a JSON list of evidence.Record. A condition is not enough,
	// since it has one reason, and its time does not change with that reason.
	FindingsAnnotation = "nodeagent/findings"
	// CanaryAnnotation holds the last evidence.CanaryRun, as JSON.
	CanaryAnnotation = "nodeagent/last-canary"
	// WitnessAnnotation holds a JSON list of evidence.Answer: the latest for each test that another node has asked for.
	WitnessAnnotation = "nodeagent/witness"
	// PathsAnnotation holds an evidence.PathRecord, as JSON.
	PathsAnnotation = "nodeagent/paths"
	// RunCanaryAnnotation asks for a run, whatever its value. The agent removes it.
	RunCanaryAnnotation = "nodeagent/run-canary"
)

// Condition returns a zero condition if the node is nil or has none of that type.
func Condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	if node != nil {
		for _, condition := range node.Status.Conditions {
			if condition.Type == kind {
				return condition
			}
		}
	}
	return corev1.NodeCondition{}
}

// Complains reports whether the condition is one of Kubernetes' own, other than Ready, and says that something is wrong.
func Complains(c corev1.NodeCondition) bool {
	return c.Type != corev1.NodeReady && catalog.OfKubernetes(catalog.Condition(c.Type)) && c.Status == corev1.ConditionTrue
}

// ReadySince is when the node last became Ready, or zero if it is not.
func ReadySince(node *corev1.Node) time.Time {
	ready := Condition(node, corev1.NodeReady)
	if ready.Type != "" && ready.Status != corev1.ConditionTrue {
		return time.Time{}
	}
	return cmp.Or(ready.LastTransitionTime.Time, node.CreationTimestamp.Time)
}

// AgentConditions returns the conditions in which an agent has judged the node. RemediationNeeded is none of them.
func AgentConditions(node *corev1.Node) []corev1.NodeCondition {
	fromRules := strings.Split(node.Annotations[RuleConditionsAnnotation], ",")
	return slices.DeleteFunc(slices.Clone(node.Status.Conditions), func(c corev1.NodeCondition) bool {
		kind := catalog.Condition(c.Type)
		return kind == catalog.RemediationNeeded || !catalog.BuiltIn(kind) && !slices.Contains(fromRules, string(kind))
	})
}

// Remediation returns the condition RemediationNeeded, which is zero if the node has none.
func Remediation(node *corev1.Node) corev1.NodeCondition {
	return Condition(node, corev1.NodeConditionType(catalog.RemediationNeeded))
}

// Records returns the findings that an agent has left on the node. The
// conditions decide which stand, since the annotation may be damaged, or left out of saved text.
func Records(node *corev1.Node) (records []evidence.Record) {
	var saved []evidence.Record
	_ = json.Unmarshal([]byte(node.Annotations[FindingsAnnotation]), &saved) // The conditions stand in for a damaged list.
	fromRules := strings.Split(node.Annotations[RuleConditionsAnnotation], ",")
	for _, c := range AgentConditions(node) {
		if c.Status != corev1.ConditionTrue {
			continue
		}
		condition, reason := catalog.Condition(c.Type), catalog.Reason(c.Reason)
		own := slices.DeleteFunc(slices.Clone(saved), func(r evidence.Record) bool { return r.Condition != condition })
		if !slices.ContainsFunc(own, func(r evidence.Record) bool { return r.Reason == reason }) {
			record := evidence.Record{Reason: reason, Condition: condition, Since: c.LastTransitionTime.Time, Seen: c.LastTransitionTime.Time}
			if record.FromRule = slices.Contains(fromRules, string(c.Type)); record.FromRule {
				record.Detail = c.Message
			}
			own = []evidence.Record{record}
		}
		records = append(records, own...)
	}
	return records
}

// listedNode reads what an agent has written on the node.
func listedNode(node *corev1.Node) *evidence.ListedNode {
	n, records := &evidence.ListedNode{Name: node.Name}, Records(node)
	for _, c := range AgentConditions(node) {
		n.HasAgent, n.Heartbeat = true, later(n.Heartbeat, c.LastHeartbeatTime.UTC())
		first := len(n.Reported)
		for _, r := range records {
			switch {
			case string(r.Condition) != string(c.Type):
			case string(r.Reason) == c.Reason:
				n.Reported = slices.Insert(n.Reported, first, evidence.Reported{Record: r, Message: c.Message})
			default:
				n.Reported = append(n.Reported, evidence.Reported{Record: r})
			}
		}
	}
	if taint := QuarantineTaint(node); taint != nil {
		n.Tainted, n.TaintedFor = true, evidence.Reason(taint.Value)
	}
	return n
}

// LastCanary reads CanaryAnnotation. It reports false if no canary has run on the node.
func LastCanary(node *corev1.Node) (run evidence.CanaryRun, ok bool) {
	if node == nil || json.Unmarshal([]byte(node.Annotations[CanaryAnnotation]), &run) != nil || run.Result == "" {
		return evidence.CanaryRun{}, false
	}
	return run, true
}

// Paths reads PathsAnnotation. It is zero if that is absent or damaged, and the paths are then tested as on a new node.
func Paths(node *corev1.Node) (record evidence.PathRecord) {
	if node == nil || json.Unmarshal([]byte(node.Annotations[PathsAnnotation]), &record) != nil {
		return evidence.PathRecord{}
	}
	return record
}

// IsQuarantine reports whether a taint is the agent's. The agent sets only
// NoSchedule, so a taint with its key and another effect is someone else's.
func IsQuarantine(taint corev1.Taint) bool {
	return taint.Key == catalog.TaintKey && taint.Effect == corev1.TaintEffectNoSchedule
}

// QuarantineTaint returns the agent's taint, or nil if the node does not have it.
func QuarantineTaint(node *corev1.Node) *corev1.Taint {
	if at := slices.IndexFunc(node.Spec.Taints, IsQuarantine); at >= 0 {
		return &node.Spec.Taints[at]
	}
	return nil
}
