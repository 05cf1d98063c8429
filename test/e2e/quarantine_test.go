//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const deploymentsPath = "/apis/apps/v1/namespaces/default/deployments"

func (r *rig) ownFaultMovesNothing(t *testing.T) {
	taints, moves, stop := r.countEvents(t, "Quarantined"), r.countEvents(t, "PodMoved"), r.recordAlarms(t)
	// The runtime refuses the sandbox for this, in words that no pattern has.
	before := r.scheduleHere(t, "mislabelled", func(pod *corev1.Pod) {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Level: "nonsense"}}
	})
	t.Log(r.event(t, "CanaryPassed", "default/mislabelled-").Message)
	for _, pod := range r.replicas(t, "mislabelled") {
		if !slices.Contains(before, pod.Name) || pod.Status.Phase != corev1.PodPending {
			t.Errorf("%s is %s, and should be one of %v, still stuck", pod.Name, pod.Status.Phase, before)
		}
	}
	r.removeDeployment(t, "mislabelled")
	if alarms := stop(); len(alarms) > 0 || r.countEvents(t, "Quarantined") != taints || r.countEvents(t, "PodMoved") != moves {
		t.Errorf("the agent raised %q, or tainted the node, or moved a pod", alarms)
	}
}

// taintedUntilFixed needs a second real node, and every action on.
func (r *rig) taintedUntilFixed(t *testing.T) {
	taints := r.countEvents(t, "Quarantined")
	fix, err := r.RemoveNetworkPlugin(t.Context())
	labtest.Check(t, err)
	began := time.Now()
	stuck := r.scheduleHere(t, "swallowed", lab.Command("sleep", "313131"))
	r.awaitQuarantine(t, 150*time.Second-time.Since(began), "SandboxFailing")
	t.Logf("tainted after %s", since(began))
	r.await(t, lab.Patience, syncProblem, corev1.ConditionTrue, "SandboxFailing")

	other := r.nodes[1]
	labtest.Await(t, lab.Patience, "the replacements to run on "+other.Name, func() error {
		there := slices.DeleteFunc(r.replicas(t, "swallowed"), func(pod corev1.Pod) bool {
			return pod.Spec.NodeName != other.Name || pod.Status.Phase != corev1.PodRunning
		})
		if len(there) != len(stuck) {
			return fmt.Errorf("%d do", len(there))
		}
		return nil
	})
	inTime(t, "the replacements ran", began, 210*time.Second)
	contains(t, labtest.Sh(t, other, "pgrep --count --exact --full 'sleep 313131'"), fmt.Sprint(len(stuck)))
	for _, name := range stuck {
		r.event(t, "PodMoved", "default/"+name)
	}

	labtest.Check(t, fix(t.Context()))
	fixed := time.Now()
	r.awaitQuarantine(t, 180*time.Second, "")
	t.Logf("released %s after the fix", since(fixed))
	contains(t, r.event(t, "QuarantineLifted", "").Message, "SandboxFailing has cleared")
	if count := r.countEvents(t, "Quarantined") - taints; count != 1 {
		t.Errorf("the node was tainted %d times", count)
	}
	r.removeDeployment(t, "swallowed")
	r.awaitHealthy(t)
}

// awaitQuarantine waits for the node to have both the taint and a slot, or with no reason for it to have neither.
func (r *rig) awaitQuarantine(t *testing.T, limit time.Duration, reason string) {
	t.Helper()
	labtest.Await(t, limit, fmt.Sprintf("the taint's value to be %q", reason), func() error {
		node, nodeErr := r.GetNode(t.Context())
		const leasesPath = "/apis/coordination.k8s.io/v1/namespaces/" + lab.AgentNamespace + "/leases"
		leases, leasesErr := lab.Get[coordinationv1.LeaseList](t.Context(), r.Cluster, leasesPath)
		hasSlot := slices.ContainsFunc(leases.Items, func(lease coordinationv1.Lease) bool { return slots.IsQuarantine(lease.Name) })
		if taint := cluster.QuarantineTaint(&node); ptr.Deref(taint, corev1.Taint{}).Value != reason || hasSlot != (taint != nil) {
			return fmt.Errorf("the node has the taint %v, and a slot: %t", taint, hasSlot)
		}
		return errors.Join(nodeErr, leasesErr)
	})
}

// createDeployment has the pod for its template. It leaves the choice of node to the scheduler, or the agent would move no replica.
func (r *rig) createDeployment(t *testing.T, pod *corev1.Pod, replicas int32) {
	pod.Spec.NodeName = ""
	body, err := json.Marshal(appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	})
	labtest.Check(t, err)
	_, err = r.Request(t.Context(), http.MethodPost, "/apis/apps/v1/namespaces/"+pod.Namespace+"/deployments", string(body))
	labtest.Check(t, err)
}

// scheduleHere makes a Deployment, waits for the scheduler to put its pods on the node, and returns their names.
func (r *rig) scheduleHere(t *testing.T, name string, changes ...func(*corev1.Pod)) (names []string) {
	const replicas = 2
	pod := lab.Pod(name, append(slices.Clone(changes), r.Preferred)...)
	pod.Labels = map[string]string{"app": name}
	r.createDeployment(t, pod, replicas)
	labtest.Await(t, lab.Patience, "the pods of "+name+" to be scheduled", func() error {
		names = nil
		for _, pod := range r.replicas(t, name) {
			if pod.Spec.NodeName == r.Name {
				names = append(names, pod.Name)
			}
		}
		if len(names) != replicas {
			return fmt.Errorf("only %v are", names)
		}
		return nil
	})
	return names
}

// replicas leaves out the pods that are being deleted.
func (r *rig) replicas(t *testing.T, name string) []corev1.Pod {
	list, err := lab.Get[corev1.PodList](t.Context(), r.Cluster, "/api/v1/namespaces/default/pods?labelSelector=app="+name)
	labtest.Check(t, err)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// removeDeployment does not wait for the pods to stop.
func (r *rig) removeDeployment(t *testing.T, name string) {
	_, err := r.Request(t.Context(), http.MethodDelete, deploymentsPath+"/"+name, "")
	labtest.Check(t, err)
	labtest.Await(t, lab.Patience, "the garbage collector to delete the pods of "+name, func() error {
		if left := r.replicas(t, name); len(left) > 0 {
			return errors.New(left[0].Name + " is left")
		}
		return nil
	})
	_, err = r.Request(t.Context(), http.MethodDelete, "/api/v1/namespaces/default/pods?gracePeriodSeconds=0&labelSelector=app="+name, "")
	labtest.Check(t, err)
}
