package kube

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"

	corev1 "k8s.io/api/core/v1"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeagent/nodeagent/internal/engine"
)

// A statusPatch merges by type, and so leaves others' conditions alone.
type statusPatch struct {
	Metadata struct {
		Annotations map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Status struct {
		Conditions []conditionPatch `json:"conditions,omitempty"`
	} `json:"status"`
}

type conditionPatch struct {
	Type       string      `json:"type"`
	Directive  string      `json:"$patch,omitempty"`
	Status     string      `json:"status,omitempty"`
	Reason     string      `json:"reason,omitempty"`
	Message    string      `json:"message,omitempty"`
	Heartbeat  metav1.Time `json:"lastHeartbeatTime,omitzero"`
	Transition metav1.Time `json:"lastTransitionTime,omitzero"`
}

func (p *statusPatch) annotate(key, value string) {
	if p.Metadata.Annotations == nil {
		p.Metadata.Annotations = map[string]*string{}
	}
	if p.Metadata.Annotations[key] = &value; value == "" {
		p.Metadata.Annotations[key] = nil
	}
}

func (c *Client) patchStatus(ctx context.Context, patch statusPatch) (*corev1.Node, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{}
	err = c.core.Patch(types.StrategicMergePatchType).Resource("nodes").Name(c.node).SubResource("status").
		Timeout(requestTimeout).Body(body).Do(ctx).Into(node)
	return node, explain(err, "patch nodes/status")
}

func (r *Reporter) writeConditions(ctx context.Context) (wrote bool, err error) {
	node, err := r.view.Node()
	// Without the node a patch would reset its transition times. But one that
	// may not be read must still be told so.
	if node == nil && !refused(err) {
		return false, err
	}
	now := time.Now()
	patch, due := r.plan(node, now)
	if !due {
		return false, nil
	}
	if node, err = r.view.client.patchStatus(ctx, patch); err != nil {
		return false, err
	}
	r.nextBeat = now.Add(wait.Jitter(r.Heartbeat, 0.2))
	r.noteRemoved(patch)
	r.view.mu.Lock()
	defer r.view.mu.Unlock()
	r.view.putNode(node)
	return true, nil
}

func (r *Reporter) noteRemoved(patch statusPatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unwanted = slices.DeleteFunc(r.unwanted, func(key string) bool {
		_, removed := patch.Metadata.Annotations[key]
		return removed
	})
}

// plan builds the patch, and says whether it is worth sending. A change of
// message alone waits for the heartbeat.
func (r *Reporter) plan(node *corev1.Node, now time.Time) (patch statusPatch, due bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if node == nil {
		node = &corev1.Node{}
	}
	if r.nextBeat.IsZero() {
		lastBeat := conditionOf(node, string(r.conditions[0].Condition)).LastHeartbeatTime.Time
		r.nextBeat = now.Add(wait.Jitter(r.Heartbeat, 0.2) - max(0, now.Sub(lastBeat)))
	}
	due = !now.Before(r.nextBeat)
	for _, c := range r.conditions {
		shown := conditionOf(node, string(c.Condition))
		r.inherit(c, shown, now)
		due = due || string(shown.Status) != string(c.Status) || shown.Reason != string(c.Reason)
		patch.Status.Conditions = append(patch.Status.Conditions, conditionPatch{
			Type: string(c.Condition), Status: string(c.Status), Reason: string(c.Reason), Message: c.Message,
			Heartbeat: metav1.NewTime(now), Transition: metav1.NewTime(c.since),
		})
	}
	for name := range strings.SplitSeq(node.Annotations[cluster.RuleConditionsAnnotation], ",") {
		if name != "" && !slices.Contains(r.fromRules, name) && !catalog.Reserved(catalog.Condition(name)) {
			patch.Status.Conditions = append(patch.Status.Conditions, conditionPatch{Type: name, Directive: "delete"})
		}
	}
	r.annotations[cluster.RuleConditionsAnnotation] = strings.Join(r.fromRules, ",")
	for key, value := range r.annotations {
		if node.Annotations[key] != value {
			patch.annotate(key, value)
			due = true
		}
	}
	for _, key := range r.unwanted {
		patch.annotate(key, "")
		due = true
	}
	return patch, r.planRecords(&patch, node) || due
}

// planRecords adds the findings to a patch. Their times move at every look, so
// only one that has come, gone, or become tested or untested makes it due.
func (r *Reporter) planRecords(patch *statusPatch, node *corev1.Node) (due bool) {
	var encoded []byte
	if len(r.records) > 0 {
		encoded, _ = json.Marshal(r.records) // They hold nothing that cannot be encoded.
	}
	shown := node.Annotations[cluster.FindingsAnnotation]
	if shown != string(encoded) {
		patch.annotate(cluster.FindingsAnnotation, string(encoded))
	}
	var before []engine.Record
	_ = json.Unmarshal([]byte(shown), &before) // What cannot be read is written again.
	return !slices.EqualFunc(before, r.records, func(a, b engine.Record) bool {
		return a.Reason == b.Reason && a.Condition == b.Condition && a.Basis.Named().Tested() == b.Basis.Named().Tested()
	})
}

// inherit carries on from the agent that wrote the condition before this one.
func (r *Reporter) inherit(c *condition, shown corev1.NodeCondition, now time.Time) {
	if c.first == nil {
		return
	}
	if string(shown.Status) == string(c.Status) && !shown.LastTransitionTime.IsZero() {
		c.since = shown.LastTransitionTime.Time
	}
	before := engine.Verdict{Status: engine.Status(shown.Status), Reason: catalog.Reason(shown.Reason)}
	// What it said while it could not yet see the node is not news.
	if c.first.Status != engine.Unknown || c.Status == engine.Unknown {
		r.announce(before, *c.first, now)
	}
	c.first = nil
}
