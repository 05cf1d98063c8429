package cluster

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

const (
	// RuleConditionsAnnotation lists the conditions that the user's rules own, so
	// that a later agent can remove those that it has no rule for.
	RuleConditionsAnnotation = "nodeagent/rule-conditions"
	// FindingsAnnotation holds a JSON list of engine.Record. A condition shows
	// one reason, and dates only its own status.
	FindingsAnnotation = "nodeagent/findings"
	// CanaryAnnotation holds the last evidence.CanaryRun, as JSON.
	CanaryAnnotation = "nodeagent/last-canary"
	// RunCanaryAnnotation asks for a run, whatever its value. The agent removes it.
	RunCanaryAnnotation = "nodeagent/run-canary"
)

// ReadySince is when the node last became Ready, or zero if it is not.
func ReadySince(node *corev1.Node) time.Time {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
			return time.Time{}
		} else if c.Type == corev1.NodeReady {
			return cmp.Or(c.LastTransitionTime.Time, node.CreationTimestamp.Time)
		}
	}
	return node.CreationTimestamp.Time
}

// AgentConditions returns the conditions that an agent has written on the node.
func AgentConditions(node *corev1.Node) []corev1.NodeCondition {
	fromRules := strings.Split(node.Annotations[RuleConditionsAnnotation], ",")
	return slices.DeleteFunc(slices.Clone(node.Status.Conditions), func(c corev1.NodeCondition) bool {
		return !catalog.BuiltIn(catalog.Condition(c.Type)) && !slices.Contains(fromRules, string(c.Type))
	})
}

// Records returns the findings that an agent has left on the node. The
// conditions decide which stand, since the annotation may be damaged, or left out of saved text.
func Records(node *corev1.Node) (records []engine.Record) {
	var saved []engine.Record
	_ = json.Unmarshal([]byte(node.Annotations[FindingsAnnotation]), &saved) // What it lacks, the conditions give.
	fromRules := strings.Split(node.Annotations[RuleConditionsAnnotation], ",")
	for _, c := range AgentConditions(node) {
		if c.Status != corev1.ConditionTrue {
			continue
		}
		condition, reason := catalog.Condition(c.Type), catalog.Reason(c.Reason)
		own := slices.DeleteFunc(slices.Clone(saved), func(r engine.Record) bool { return r.Condition != condition })
		if !slices.ContainsFunc(own, func(r engine.Record) bool { return r.Reason == reason }) {
			record := engine.Record{Reason: reason, Condition: condition, Since: c.LastTransitionTime.Time, Seen: c.LastTransitionTime.Time}
			if record.FromRule = slices.Contains(fromRules, string(c.Type)); record.FromRule {
				record.Detail = c.Message
			}
			own = []engine.Record{record}
		}
		records = append(records, own...)
	}
	return records
}

// LastCanary reads CanaryAnnotation. It reports false if no canary has run on the node.
func LastCanary(node *corev1.Node) (run evidence.CanaryRun, ok bool) {
	if node == nil || json.Unmarshal([]byte(node.Annotations[CanaryAnnotation]), &run) != nil || run.Result == "" {
		return evidence.CanaryRun{}, false
	}
	return run, true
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
