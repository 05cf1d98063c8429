//go:build e2e && linux

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

func delegationError(uid string) string {
	return fmt.Sprintf("failed to ensure that the pod: %s cgroups exist and are correctly applied: "+
		"failed to create container for [kubepods besteffort pod%[1]s] : Delegation not available for unit type", uid)
}

// forgedLines are two retries of the founding bug, stamped with the present time.
func forgedLines(uid string) string {
	var lines []string
	for _, at := range []time.Time{time.Now(), time.Now().Add(12 * time.Second)} {
		lines = append(lines, fmt.Sprintf(`E%s 415 pod_workers.go:190] Error syncing pod %s ("etcd-node1_kube-system(%[2]s)"), skipping: %s`,
			at.UTC().Format("0102 15:04:05.000000"), uid, delegationError(uid)))
	}
	return strings.Join(lines, "\n")
}

func (r *rig) noFalseAlarm(t *testing.T) {
	stop, stopAlarms := r.recordStates(t), r.recordAlarms(t)
	kubelet := r.kubeletRun(t)
	target := string(r.create(t, "best-effort").UID)
	r.create(t, "burstable", lab.Limits("500m", "64Mi"))
	r.create(t, "guaranteed", lab.Limits("10m", "64Mi"), func(pod *corev1.Pod) {
		resources := &pod.Spec.Containers[0].Resources
		resources.Limits["cpu"], resources.Requests["cpu"] = resource.MustParse("300m"), resource.MustParse("300m")
	})
	r.create(t, "finished", lab.Command("true"), func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever })
	labtest.Check(t, r.AddStaticPod(t.Context(), lab.Pod("static")))
	for _, name := range []string{"best-effort", "burstable", "guaranteed", "static-node1"} {
		r.running(t, lab.Patience, name)
	}
	_, err := r.AwaitPod(t.Context(), lab.Patience, "finished", corev1.PodSucceeded)
	labtest.Check(t, err)
	// The impostor blames a pod that truly has no cgroup, under the kubelet's name.
	labtest.Check(t, r.WriteFiles(t.Context(), map[string]string{"/impostor": `while sleep 6; do echo "E$(date '+%m%d %T.%6N') 1 pod_workers.go:190] ` +
		`Error syncing pod 0123456789abcdef0123456789abcdef, skipping: ` + delegationError("x") + `"; done`}))
	labtest.Sh(t, r, "systemd-run --quiet --unit impostor --property SyslogIdentifier=kubelet sh /impostor; systemctl daemon-reload")
	r.remove(t, "burstable", "guaranteed")
	for round := range 3 {
		name := fmt.Sprint("passing-", round)
		r.create(t, name)
		time.Sleep(time.Duration(round) * 2 * time.Second)
		labtest.Check(t, r.DeletePod(t.Context(), name, round == 1))
	}
	// One kind after the other, since an emulated node cannot keep up with both.
	r.brokenContainers(t, target)
	r.brokenSandboxes(t)
	if r.kubeletRun(t) != kubelet {
		t.Error("the kubelet was restarted")
	}
	labtest.Sh(t, r, "systemctl stop impostor")

	r.create(t, "too-big", lab.Limits("1", "64Gi"), critical)
	contains(t, r.await(t, lab.Patience, podProblem, corev1.ConditionTrue, "PodAdmissionFailed").Message, "default/too-big", "short by", "of memory")
	r.remove(t, "too-big")
	labtest.Check(t, r.RestartKubelet(t.Context()))
	r.await(t, lab.Patience, podProblem, corev1.ConditionFalse, "")
	want := []string{"KubeletSyncProblem=False KubeletSyncHealthy", "PodCgroupProblem=False PodCgroupsHealthy", "SystemdProblem=False SystemdHealthy"}
	if states := stop(); !slices.Equal(states, want) {
		t.Errorf("the conditions went through %q", states)
	}
	if alarms := stopAlarms(); len(alarms) > 0 {
		t.Errorf("the agent raised %q", alarms)
	}
}

func critical(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-cluster-critical" }

// brokenContainers runs pods that fail by their own fault. Some quote a node's
// fault, and blame the pod with the UID target.
func (r *rig) brokenContainers(t *testing.T, target string) {
	broken := map[string][]func(*corev1.Pod){
		"crashing":      {lab.Command("false"), critical},
		"quoting":       {lab.Command(delegationError(target))},
		"quoting-lines": {lab.Command("x\n" + forgedLines(target) + "\n" + forgedLines("0123456789abcdef0123456789abcdef") + "\n")},
		"quoting-image": {func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Image = "x\n" + forgedLines(target) + " dbus: connection closed by user"
		}},
		"no-image": {func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "localhost/none" }},
		"no-secret": {func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "s", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "none"}}}}
			pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "s", MountPath: "/s"}}
		}},
		"huge-cpu": {lab.Limits("200Mi", "64Mi")},
	}
	for name, changes := range broken {
		r.create(t, name, changes...)
	}
	contains(t, r.await(t, lab.Patience, podProblem, corev1.ConditionTrue, "SystemPodCrashLooping").Message, "default/crashing", "exit code 1")
	contains(t, labtest.Sh(t, r, "journalctl --unit kubelet --grep 'Error syncing pod' --output cat"), "Delegation not available")
	r.remove(t, slices.Collect(maps.Keys(broken))...)
}

// brokenSandboxes runs two workloads whose sandboxes fail, for longer than sandboxGrace.
func (r *rig) brokenSandboxes(t *testing.T) {
	names := []string{"tiny", "replica-0", "replica-1", "replica-2"}
	r.create(t, names[0], lab.Limits("1", "64Ki"))
	for _, name := range names[1:] {
		r.create(t, name, func(pod *corev1.Pod) {
			pod.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net.ipv4.ip_local_port_range", Value: "nonsense"}}}
		})
	}
	labtest.Await(t, lab.Patience, "each sandbox to fail three times", func() error {
		failures := labtest.Sh(t, r, "sleep 3; journalctl --unit kubelet --grep 'Error syncing pod.*CreatePodSandbox' --output cat || true")
		for _, name := range names {
			if count := strings.Count(failures, `pod="default/`+name+`"`); count < 3 {
				return fmt.Errorf("%s has failed %d times", name, count)
			}
		}
		return nil
	})
	r.remove(t, names...)
}
