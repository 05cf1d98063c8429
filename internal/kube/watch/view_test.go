package watch

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/kube"
)

func TestTheWatchDoesNotUndoTheReplyToAPatch(t *testing.T) {
	node := func(uid types.UID, version string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: uid, ResourceVersion: version}}
	}
	for name, c := range map[string]struct {
		watched *corev1.Node
		want    string
	}{
		"an older version":            {node("a", "9"), "10"},
		"a newer version":             {node("a", "11"), "11"},
		"a new node of the same name": {node("b", "9"), "9"},
		"a version that is no number": {node("a", "x"), "x"},
	} {
		v := NewView(&kube.Client{}, func() {})
		_ = v.node.Replace(nil, "")
		v.PutNode(node("a", "10"))
		_ = v.node.Update(c.watched)
		if got, err := v.Node(); err != nil || got.ResourceVersion != c.want {
			t.Errorf("%s: got %v, %v; want version %s", name, got, err, c.want)
		}
	}
}
