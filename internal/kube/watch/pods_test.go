package watch

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAShortenedGracePeriodDoesNotMakeAPodOverdue(t *testing.T) {
	for name, c := range map[string]struct {
		spec    int64
		deletes []int64
		want    time.Duration
	}{
		"both deletes are seen":         {180, []int64{180, 1}, 3 * time.Minute},
		"only the second is seen":       {180, []int64{1}, 3 * time.Minute},
		"the first gave more than spec": {30, []int64{600, 1}, 10 * time.Minute},
		"the kubelet has stopped it":    {180, []int64{180, 0}, 0},
	} {
		s := podStore{watcher: watcher{changed: func() {}}}
		_ = s.Replace(nil, "")
		for _, grace := range c.deletes {
			_ = s.Update(&corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{UID: "a", DeletionTimestamp: new(metav1.Now()), DeletionGracePeriodSeconds: &grace},
				Spec:       corev1.PodSpec{TerminationGracePeriodSeconds: &c.spec},
			})
		}
		if got := s.pods["a"].StopGrace; got != c.want {
			t.Errorf("%s: the pod has %s to stop, want %s", name, got, c.want)
		}
	}
}
