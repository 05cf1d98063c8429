package report

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
)

func (r *Reporter) writeConditions(ctx context.Context) (wrote bool, err error) {
	node, err := r.view.Node()
	// Without the node, a patch would reset its transition times. But if the agent
	// may not read the node, the conditions must still be written to say so.
	if node == nil && !refused(err) {
		return false, err
	}
	now := time.Now()
	patch, due := r.plan(node, now)
	if !due {
		return false, nil
	}
	if node, err = r.client.PatchStatus(ctx, r.client.NodeName, patch); err != nil {
		return false, kube.Explain(err, "patch nodes/status")
	}
	r.nextBeat = now.Add(wait.Jitter(r.Heartbeat, 0.2))
	r.noteRemoved(patch)
	r.view.PutNode(node)
	return true, nil
}

func (r *Reporter) noteRemoved(patch kube.StatusPatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unwanted = slices.DeleteFunc(r.unwanted, func(key string) bool {
		_, removed := patch.Metadata.Annotations[key]
		return removed
	})
}

// plan builds the patch, and says whether it is worth sending. A change of
// message alone waits for the heartbeat.
func (r *Reporter) plan(node *corev1.Node, now time.Time) (patch kube.StatusPatch, due bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if node == nil {
		node = &corev1.Node{}
	}
	if r.nextBeat.IsZero() {
		lastBeat := cluster.Condition(node, corev1.NodeConditionType(r.conditions[0].Condition)).LastHeartbeatTime.Time
		r.nextBeat = now.Add(wait.Jitter(r.Heartbeat, 0.2) - max(0, now.Sub(lastBeat)))
	}
	due = !now.Before(r.nextBeat)
	for _, c := range r.conditions {
		shown := cluster.Condition(node, corev1.NodeConditionType(c.Condition))
		r.inherit(c, shown, now)
		due = due || string(shown.Status) != string(c.Status) || shown.Reason != string(c.Reason)
		// The hand-over's message holds no times, and changes only with news.
		due = due || c.Condition == catalog.RemediationNeeded && shown.Message != c.Message
		patch.Status.Conditions = append(patch.Status.Conditions, kube.ConditionPatch{
			Type: string(c.Condition), Status: string(c.Status), Reason: string(c.Reason), Message: c.Message,
			Heartbeat: metav1.NewTime(now), Transition: metav1.NewTime(c.since),
		})
	}
	for name := range strings.SplitSeq(node.Annotations[cluster.RuleConditionsAnnotation], ",") {
		if name != "" && !slices.Contains(r.fromRules, name) && !catalog.Reserved(catalog.Condition(name)) {
			patch.Status.Conditions = append(patch.Status.Conditions, kube.ConditionPatch{Type: name, Directive: "delete"})
		}
	}
	r.annotations[cluster.RuleConditionsAnnotation] = strings.Join(r.fromRules, ",")
	for key, value := range r.annotations {
		if node.Annotations[key] != value {
			patch.Annotate(key, value)
			due = true
		}
	}
	for _, key := range r.unwanted {
		patch.Annotate(key, "")
		due = true
	}
	return patch, r.planRecords(&patch, node) || due
}

// planRecords adds the findings to a patch. Their times move at every tick, so
// only one that has come or gone, or whose test has another result, makes it due.
func (r *Reporter) planRecords(patch *kube.StatusPatch, node *corev1.Node) (due bool) {
	var encoded []byte
	if len(r.records) > 0 {
		encoded, _ = json.Marshal(r.records) // They hold nothing that cannot be encoded.
	}
	shown := node.Annotations[cluster.FindingsAnnotation]
	if shown != string(encoded) {
		patch.Annotate(cluster.FindingsAnnotation, string(encoded))
	}
	var before []evidence.Record
	_ = json.Unmarshal([]byte(shown), &before) // What cannot be read is written again.
	return !slices.EqualFunc(before, r.records, func(a, b evidence.Record) bool {
		sameTest := a.Basis.Named().Tested() == b.Basis.Named().Tested() && a.Shared == b.Shared && a.Rate == b.Rate
		return a.Reason == b.Reason && a.Condition == b.Condition && sameTest
	})
}

// inherit keeps the transition time that an earlier agent wrote, and sends an event only if the condition has changed since.
func (r *Reporter) inherit(c *condition, shown corev1.NodeCondition, now time.Time) {
	if c.first == nil {
		return
	}
	if string(shown.Status) == string(c.Status) && !shown.LastTransitionTime.IsZero() {
		c.since = shown.LastTransitionTime.Time
	}
	before := engine.Verdict{Status: engine.Status(shown.Status), Reason: catalog.Reason(shown.Reason)}
	// An Unknown from before the node could be read, and which has since passed, gets no event.
	if c.first.Status != engine.Unknown || c.Status == engine.Unknown {
		r.announce(before, *c.first, now)
	}
	c.first = nil
}
