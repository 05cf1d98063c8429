//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
)

// recoveryLimit has room for a probation, which is the slowest way to a release.
const recoveryLimit = 8 * time.Minute

// lookAlikeWorkloads is twice what any finding takes. All their pods stop at once, and twenty swamp an emulated node.
const lookAlikeWorkloads = 6

// actsWithin is how long a brief turn leaves the fault after the finding or the taint, which is time for a move.
const actsWithin = seconds(20)

var agentConditions = []corev1.NodeConditionType{
	"PodCgroupProblem", "SystemdProblem", "KubeletSyncProblem", "PodVolumeProblem", "PodTerminationProblem", "PodNetworkProblem",
}

// A nodeState is what the Node shows at one moment.
type nodeState struct {
	// reasons are those of the agent's conditions that are True, and healthy counts those that are False.
	reasons []string
	healthy int
	tainted bool
	// kubernetesNames and kubernetesFences are what the kubelet and the node controller do by themselves.
	kubernetesNames, kubernetesFences bool
}

func (s nodeState) isHealthy() bool {
	return s.healthy == len(agentConditions) && !s.tainted && !s.kubernetesNames && !s.kubernetesFences
}

func (n *node) readState(ctx context.Context) (s nodeState, err error) {
	object, err := n.GetNode(ctx)
	for _, c := range object.Status.Conditions {
		ours, isTrue := slices.Contains(agentConditions, c.Type), c.Status == corev1.ConditionTrue
		switch {
		case ours && isTrue:
			s.reasons = append(s.reasons, c.Reason)
		case ours && c.Status == corev1.ConditionFalse:
			s.healthy++
		case c.Type == corev1.NodeReady && !isTrue, strings.HasSuffix(string(c.Type), "Pressure") && isTrue:
			s.kubernetesNames = true
		}
	}
	for _, taint := range object.Spec.Taints {
		s.tainted = s.tainted || cluster.IsQuarantine(taint)
		s.kubernetesFences = s.kubernetesFences || strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}
	return s, err
}

// A turn is one fault, from its making until the node is healthy again.
type turn struct {
	*stream
	fault faults.Fault
	now   nodeState
	outcome
	// told holds the events that have been printed.
	told map[string]bool
}

// drill makes the fault on a node whose agent remembers no earlier one.
func (n *node) drill(ctx context.Context, f faults.Fault) (outcome, error) {
	if err := n.forget(ctx); err != nil {
		return outcome{}, err
	}
	return n.runFault(ctx, f)
}

// runFault makes the fault, and fixes it when its time is up unless the agent has cured it.
func (n *node) runFault(ctx context.Context, f faults.Fault) (outcome, error) {
	if err := n.awaitFirstCanary(ctx); err != nil {
		return outcome{}, err
	}
	say("%s", f.Title)
	n.latest = f.Key
	if f.EndsAgent && n.setup.name != watching.name {
		if err := n.installService(ctx); err != nil {
			return outcome{}, err
		}
	}
	use, fix, err := f.Make(ctx, n.Node)
	if err != nil {
		return outcome{}, err
	}
	t := &turn{stream: n.newStream(ctx, use), fault: f, outcome: outcome{began: time.Now()}, told: map[string]bool{}}
	if t.every = cmp.Or(f.Every, streamEvery); !use.StuckSince.IsZero() {
		t.began, t.HasStuck = use.StuckSince, true
	}
	if f.IsLookAlike() {
		t.most = cmp.Or(f.Workloads, lookAlikeWorkloads)
	}
	t.HealthyStart, t.HasPeer = n.healthyStart.Seconds(), n.hasPeer
	if err := t.until(ctx, t.timeToFix); err != nil {
		return t.outcome, err
	}
	if t.Cured == 0 {
		t.Fixed, t.fixed = t.seconds(), time.Now()
		if err := fix(ctx); err != nil {
			return t.outcome, err
		}
	}
	over := time.Now()
	recovered := func() bool { return t.now.isHealthy() && (t.Cured > 0 || f.IsLookAlike() || t.ranSince(over)) }
	late := func() bool { return time.Since(over) > recoveryLimit }
	if err := t.until(ctx, func() bool { return t.now.isHealthy() || late() }); err != nil {
		return t.outcome, err
	}
	if !recovered() {
		// Only a pod that runs is still wanted, so the next comes at once.
		t.last = time.Time{}
		if err := t.until(ctx, func() bool { return recovered() || late() }); err != nil {
			return t.outcome, err
		}
	}
	if first := t.firstStuck(f.AtStop); !t.HasStuck && !first.IsZero() && !f.IsLookAlike() {
		t.FirstStuck, t.HasStuck = seconds(first.Sub(t.began).Round(time.Second).Seconds()), true
	}
	if t.Hit, t.Made = t.countHit(), t.Count; !recovered() {
		return t.outcome, fmt.Errorf("%s after the fix no pod has run, or the node shows %+v", recoveryLimit, t.now)
	}
	// A fault that the agent has cured can still leave things to clean up, such as a stub plugin.
	if t.Cured > 0 {
		err = fix(ctx)
	}
	err = cmp.Or(err, t.End(ctx, func() error {
		// A look-alike's pods are no fault of the node's while they are deleted, either.
		if !f.IsLookAlike() {
			return nil
		}
		return cmp.Or(t.observe(ctx), t.readEvents(ctx))
	}))
	return t.outcome, err
}

func (t *turn) timeToFix() bool {
	switch {
	case t.Cured > 0:
		return true
	case t.setup.brief && t.Named > 0 && !t.fault.Curable:
		return t.seconds() >= max(t.Named, t.Fenced)+actsWithin
	default:
		return time.Since(t.began) >= t.fault.Lasts
	}
}

func (t *turn) seconds() seconds {
	return max(1, seconds(time.Since(t.began).Round(time.Second).Seconds()))
}

func (t *turn) until(ctx context.Context, done func() bool) error {
	for ; ; time.Sleep(500 * time.Millisecond) {
		if err := cmp.Or(t.step(ctx), t.observe(ctx), t.readEvents(ctx)); err != nil || done() {
			return err
		}
	}
}

// note sets at to the present time, the first time that holds is true.
func (t *turn) note(at *seconds, holds bool) {
	if holds && *at == 0 {
		*at = t.seconds()
	}
}

func (t *turn) observe(ctx context.Context) (err error) {
	if t.now, err = t.readState(ctx); err != nil {
		return err
	}
	for _, reason := range t.now.reasons {
		t.note(&t.Named, slices.Contains(t.fault.Reasons, reason))
		if !slices.Contains(t.Reasons, reason) {
			t.Reasons = append(t.Reasons, reason)
		}
	}
	t.note(&t.Fenced, t.now.tainted)
	// A fault that is made by a restart of the kubelet leaves the node NotReady for a moment. That does not count as naming it.
	if t.Fixed == 0 && !t.now.kubernetesNames && !t.now.kubernetesFences {
		t.KubernetesNamed, t.KubernetesFenced = 0, 0
	}
	t.note(&t.KubernetesNamed, t.now.kubernetesNames)
	t.note(&t.KubernetesFenced, t.now.kubernetesFences)
	if t.acted = t.acted || t.now.tainted; len(t.now.reasons) > 0 || t.now.tainted {
		t.Released = 0
	}
	if len(t.now.reasons) > 0 {
		t.Cleared = 0
	}
	t.note(&t.Cleared, len(t.Reasons) > 0 && len(t.now.reasons) == 0)
	t.note(&t.Released, len(t.Reasons) > 0 && len(t.now.reasons) == 0 && !t.now.tainted)
	return nil
}

// readEvents prints what the agent and the peer say of the node. Each rule of the peer's gives an event.
func (t *turn) readEvents(ctx context.Context) error {
	events, err := lab.Get[corev1.EventList](ctx, t.Cluster, "/api/v1/namespaces/default/events?fieldSelector=involvedObject.kind=Node")
	for _, e := range events.Items {
		byPeer := strings.HasSuffix(e.Source.Component, "-monitor")
		if t.told[e.Name] || !e.LastTimestamp.After(t.began) || !byPeer && e.Source.Component != "nodeagent" {
			continue
		}
		t.told[e.Name] = true
		say("  %3d s  %s %s: %.400s", t.seconds(), e.Source.Component, e.Reason, e.Message)
		// The peer also tells of each start of the kubelet and the runtime, which names no fault.
		t.note(&t.PeerNamed, byPeer && !strings.HasSuffix(e.Reason, "Start"))
		t.note(&t.Restarted, e.Reason == "RepairStarted")
		if e.Reason == "RepairStarted" {
			select {
			case t.repairs <- struct{}{}:
			default:
			}
		}
		t.note(&t.Cured, e.Reason == "RepairCured" && t.Fixed == 0)
		if t.acted = t.acted || t.Restarted > 0; e.Reason == "PodMoved" {
			t.Moved++
		}
	}
	return err
}
