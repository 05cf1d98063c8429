package slots

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
)

func TestWhenAQuarantineSlotCounts(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	hourAgo, justNow := metav1.NewTime(now.Add(-time.Hour)), metav1.NewTime(now.Add(-time.Minute))
	ours := corev1.Taint{Key: catalog.TaintKey, Effect: corev1.TaintEffectNoSchedule}
	theirs := func(key string, added *metav1.Time) corev1.Taint {
		return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule, TimeAdded: added}
	}
	node := func(ready corev1.ConditionStatus, taints ...corev1.Taint) *corev1.Node {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "holder"}, Spec: corev1.NodeSpec{Taints: taints}}
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastTransitionTime: hourAgo}}
		return n
	}
	namesake := node("True", ours)
	namesake.UID = "another"
	for name, test := range map[string]struct {
		taken  metav1.Time
		holder *corev1.Node
		want   Use
	}{
		"tainted":                         {hourAgo, node("True", ours), Tainted},
		"about to be":                     {justNow, node("True"), New},
		"never tainted":                   {hourAgo, node("True"), Unused},
		"deleted":                         {hourAgo, nil, Unused},
		"a new node of the name":          {hourAgo, namesake, Unused},
		"unreachable":                     {hourAgo, node("Unknown", ours, theirs(corev1.TaintNodeUnreachable, &hourAgo)), SwitchedOff},
		"unreachable, with no stamp":      {hourAgo, node("Unknown", ours, theirs(corev1.TaintNodeUnreachable, nil)), SwitchedOff},
		"not ready":                       {hourAgo, node("False", ours, theirs(corev1.TaintNodeNotReady, &hourAgo)), SwitchedOff},
		"not ready, with a slow clock":    {hourAgo, node("False", ours, theirs(corev1.TaintNodeNotReady, &justNow)), Tainted},
		"not ready, by its own time only": {hourAgo, node("False", ours, theirs(corev1.TaintNodeNotReady, nil)), Tainted},
		"kept clear by another taint":     {hourAgo, node("Unknown", ours, theirs("gpu", &hourAgo)), Tainted},
		"back, with the taint still on":   {hourAgo, node("True", ours, theirs(corev1.TaintNodeUnreachable, &hourAgo)), Tainted},
	} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: test.taken, OwnerReferences: []metav1.OwnerReference{{UID: "holder"}}}}
		if got := UseOf(lease, test.holder, now); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
