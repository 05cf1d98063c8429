//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// A lookAlike holds up enough unrelated workloads for a finding, by no fault of the node's.
type lookAlike struct {
	name        string
	mistakenFor []string      // the reasons that must not be raised, whatever else is wrong meanwhile
	lasts       time.Duration // at least as long as the agent may take to raise them
	create      func(*testing.T) (pods []string)
	shows       func(corev1.Pod) bool
}

// keepQuiet runs each look-alike as a subtest in the background, and returns when
// all of them show. Call end, with no fault on the node, to finish them.
func (r *rig) keepQuiet(t *testing.T, lookAlikes ...lookAlike) (end func()) {
	var showing, running sync.WaitGroup
	ending := make(chan struct{})
	for _, l := range lookAlikes {
		showing.Add(1)
		shown := sync.OnceFunc(showing.Done)
		running.Go(func() {
			defer shown() // The subtest may fail early, or not be chosen.
			t.Run(l.name, func(t *testing.T) {
				stop := r.recordAlarms(t)
				pods := l.create(t)
				began := time.Now()
				r.awaitShowing(t, l, pods)
				shown()
				time.Sleep(l.lasts - time.Since(began))
				<-ending

				r.awaitShowing(t, l, pods)
				r.awaitAllClear(t)
				for reason, message := range stop() {
					if slices.Contains(l.mistakenFor, reason) {
						t.Errorf("the agent raised %s: %s", reason, message)
					}
				}
				t.Logf("it lasted %s", since(began))
			})
		})
	}
	showing.Wait()
	return func() {
		close(ending)
		running.Wait()
	}
}

func (r *rig) awaitShowing(t *testing.T, l lookAlike, names []string) {
	t.Helper()
	labtest.Await(t, lab.Patience, "every pod to show "+l.name, func() error {
		pods, err := r.Pods(t.Context(), names...)
		if err != nil {
			return err
		}
		if len(pods) != len(names) {
			return fmt.Errorf("only %d of %q exist", len(pods), names)
		}
		for _, pod := range pods {
			if !l.shows(pod) {
				return fmt.Errorf("the status of %s is %s", pod.Name, &pod.Status)
			}
		}
		return nil
	})
}

func (r *rig) workloadFaults(registries *lab.Registries) []lookAlike {
	const lasts = 200 * time.Second
	starting := []string{"ContainerStartFailing", "ImageStoreDamaged", "ImagePullsStuck"}
	mounting := []string{"MountsStuck", "VolumeDriverMissing"}
	stopping := []string{"PodsNotStopping"}
	podsWith := func(prefix string, change func(*corev1.Pod)) func(*testing.T) []string {
		return func(t *testing.T) []string { return r.workloads(t, prefix, forAnyError, change) }
	}
	noSecret := lab.Mount(corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "none"}})
	wrongName := lab.Pull(registries.Hosts[0], "mistyped")
	return []lookAlike{
		{"a bad command", starting, lasts, podsWith("bad-command", lab.Command("/none")), waitingFor("CrashLoopBackOff", "RunContainerError")},
		{"a missing Secret", mounting, lasts, podsWith("no-secret", noSecret), waitingFor("ContainerCreating")},
		{"a slow init container", starting, lasts, podsWith("slow-init", lab.SlowInit), initializing},
		{"a wrong image name", starting, lasts, podsWith("wrong-image", wrongName), waitingFor("ErrImagePull", "ImagePullBackOff")},
		{"a finalizer", stopping, lasts, r.heldByFinalizer, deletedIn(corev1.PodFailed)},
		{"a long grace period", stopping, lasts, r.inLongGrace, deletedIn(corev1.PodRunning)},
	}
}

func (r *rig) heldByFinalizer(t *testing.T) []string {
	names := r.workloads(t, "finalized", forAnyError, func(pod *corev1.Pod) { pod.Finalizers = []string{"lab.test/keep"} })
	t.Cleanup(func() {
		for _, name := range names {
			path := "/api/v1/namespaces/default/pods/" + name
			_, err := r.Request(context.WithoutCancel(t.Context()), http.MethodPatch, path, `{"metadata":{"finalizers":null}}`)
			labtest.Check(t, err)
		}
	})
	r.allRunning(t, names)
	r.delete(t, names...)
	return names
}

// inLongGrace relies on sleep being PID 1, which ignores SIGTERM.
func (r *rig) inLongGrace(t *testing.T) []string {
	const seconds = "888888"
	names := r.workloads(t, "long-grace", forAnyError, lab.Command("sleep", seconds), func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	})
	// Removing the pods by force need not cut short a grace period that has begun.
	t.Cleanup(func() {
		labtest.Check(t, r.Do(context.WithoutCancel(t.Context()), "pkill -KILL -xf 'sleep "+seconds+"'"))
	})
	r.allRunning(t, names)
	r.delete(t, names...)
	return names
}

func initializing(pod corev1.Pod) bool {
	statuses := pod.Status.InitContainerStatuses
	return len(statuses) > 0 && statuses[0].State.Running != nil
}

func waitingFor(reasons ...string) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool {
		statuses := pod.Status.ContainerStatuses
		return len(statuses) > 0 && statuses[0].State.Waiting != nil && slices.Contains(reasons, statuses[0].State.Waiting.Reason)
	}
}

func deletedIn(phase corev1.PodPhase) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil && pod.Status.Phase == phase }
}
