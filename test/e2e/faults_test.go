//go:build e2e && linux

package e2e

import (
	"fmt"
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

// jumpy makes the agent quicker to blame the node than it is by default.
const jumpy = "thresholds: {sandboxGrace: 15s, logGrace: 15s, podRestarts: 2}"

func TestKubelet134(t *testing.T) {
	r := boot(t, lab.Kubelet134)
	labtest.Check(t, r.RouteServiceIP(t.Context()))
	r.deploy(t, jumpy, "REPAIR=on", "WITH=confinement")

	r.step(t, "no workload raises an alarm", r.noFalseAlarm)
	kubelet := r.kubeletRun(t)

	r.step(t, "a cgroup limit", func(t *testing.T) {
		const limit = "/sys/fs/cgroup/kubepods.slice/cgroup.max.descendants"
		labtest.Sh(t, r, "echo 3 >"+limit)
		r.create(t, "limited")
		got := r.await(t, time.Minute, cgroupProblem, corev1.ConditionTrue, "CgroupLimitReached")
		contains(t, got.Message, "cgroup.max.descendants of /kubepods.slice is 3")
		labtest.Sh(t, r, "echo max >"+limit)
		r.running(t, lab.Patience, "limited")
		r.awaitHealthy(t)
	})

	r.step(t, "a frozen bus", func(t *testing.T) {
		labtest.Sh(t, r, "systemctl kill --signal STOP dbus.service")
		began := time.Now()
		r.create(t, "frozen")
		r.await(t, time.Minute, systemdProblem, corev1.ConditionTrue, "DBusUnresponsive")
		t.Logf("DBusUnresponsive after %s", time.Since(began).Round(time.Second))
		got := r.await(t, time.Minute-time.Since(began), cgroupProblem, corev1.ConditionTrue, "PodCgroupMissing")
		t.Logf("PodCgroupMissing after %s", time.Since(began).Round(time.Second))
		contains(t, got.Message, "default/frozen")
		labtest.Sh(t, r, "systemctl kill --signal CONT dbus.service")
		r.running(t, lab.Patience, "frozen")
		r.awaitHealthy(t)
		if r.kubeletRun(t) != kubelet || r.countEvents(t, "RepairStarted") > 0 {
			t.Error("the kubelet was restarted")
		}
	})

	r.step(t, "a driver mismatch, which kills the agent's own pod", func(t *testing.T) {
		r.installService(t, "", "")
		r.serviceSays(t, "standing by")
		r.remove(t, "limited", "frozen")
		labtest.Sh(t, r, "sed -i s/systemd/cgroupfs/ /var/lib/kubelet/config.yaml; systemctl restart kubelet")
		r.create(t, "mismatched")
		got := r.await(t, lab.Patience, cgroupProblem, corev1.ConditionTrue, "CgroupDriverMismatch")
		t.Log(got.Message)
		checked, _ := r.Sh(t.Context(), "nodeagent check --kubeconfig /etc/kubernetes/kubelet.conf --node-name node1 || echo exit $?")
		contains(t, checked, "PodCgroupProblem PROBLEM CgroupDriverMismatch", "slice:prefix:name", "exit 1")
		labtest.Sh(t, r, "sed -i s/cgroupfs/systemd/ /var/lib/kubelet/config.yaml; systemctl restart kubelet")
		r.running(t, lab.Patience, "mismatched")
		r.awaitHealthy(t)
	})
}

func (r *rig) noFalseAlarm(t *testing.T) {
	stop, kubelet := r.record(t), r.kubeletRun(t)
	target := string(r.create(t, "best-effort").UID)
	r.create(t, "burstable", limits("500m", "64Mi"))
	r.create(t, "guaranteed", limits("10m", "64Mi"), func(pod *corev1.Pod) {
		resources := &pod.Spec.Containers[0].Resources
		resources.Limits["cpu"], resources.Requests["cpu"] = resource.MustParse("300m"), resource.MustParse("300m")
	})
	r.create(t, "finished", command("true"), func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever })
	labtest.Check(t, r.AddStaticPod(t.Context(), lab.Pod("static")))
	critical := func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-cluster-critical" }
	broken := map[string][]func(*corev1.Pod){
		"crashing":      {command("false"), critical},
		"quoting":       {command(delegationError(target))},
		"quoting-lines": {command("x\n" + forgedLines(target) + "\n" + forgedLines("0123456789abcdef0123456789abcdef") + "\n")},
		"quoting-image": {func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Image = "x\n" + forgedLines(target) + " dbus: connection closed by user"
		}},
		"no-image": {func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "localhost/none" }},
		"no-secret": {func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "s", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "none"}}}}
			pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "s", MountPath: "/s"}}
		}},
		"tiny":     {limits("1", "64Ki")},
		"huge-cpu": {limits("200Mi", "64Mi")},
	}
	for replica := range 3 {
		broken[fmt.Sprint("replica-", replica)] = []func(*corev1.Pod){func(pod *corev1.Pod) {
			pod.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net.ipv4.ip_local_port_range", Value: "nonsense"}}}
		}}
	}
	for name, changes := range broken {
		r.create(t, name, changes...)
	}
	// The impostor blames a pod that truly has no cgroup, under the kubelet's name.
	labtest.Check(t, r.WriteFiles(t.Context(), map[string]string{"/impostor": `while sleep 6; do echo "E$(date '+%m%d %T.%6N') 1 pod_workers.go:190] ` +
		`Error syncing pod 0123456789abcdef0123456789abcdef, skipping: ` + delegationError("x") + `"; done`}))
	labtest.Sh(t, r, "systemd-run --quiet --unit impostor --property SyslogIdentifier=kubelet sh /impostor")
	for _, name := range []string{"best-effort", "burstable", "guaranteed", "static-node1"} {
		r.running(t, lab.Patience, name)
	}
	_, err := r.AwaitPod(t.Context(), lab.Patience, "finished", corev1.PodSucceeded)
	labtest.Check(t, err)
	labtest.Sh(t, r, "systemctl daemon-reload")
	for round := range 3 {
		name := fmt.Sprint("passing-", round)
		r.create(t, name)
		time.Sleep(time.Duration(round) * 2 * time.Second)
		labtest.Check(t, r.DeletePod(t.Context(), name, round == 1))
	}
	contains(t, r.await(t, lab.Patience, podProblem, corev1.ConditionTrue, "SystemPodCrashLooping").Message, "default/crashing", "exit code 1")
	if r.kubeletRun(t) != kubelet {
		t.Error("the kubelet was restarted")
	}
	contains(t, labtest.Sh(t, r, "journalctl --unit kubelet --grep 'Error syncing pod' --output cat"), "Delegation not available", "CreatePodSandbox")
	for name := range broken {
		r.remove(t, name)
	}
	r.remove(t, "burstable", "guaranteed")
	labtest.Sh(t, r, "systemctl stop impostor")

	r.create(t, "too-big", limits("1", "64Gi"), critical)
	contains(t, r.await(t, lab.Patience, podProblem, corev1.ConditionTrue, "PodAdmissionFailed").Message, "default/too-big", "short by", "of memory")
	r.remove(t, "too-big")
	labtest.Check(t, r.RestartKubelet(t.Context()))
	r.await(t, lab.Patience, podProblem, corev1.ConditionFalse, "")
	want := []string{"KubeletSyncProblem=False KubeletSyncHealthy", "PodCgroupProblem=False PodCgroupsHealthy", "SystemdProblem=False SystemdHealthy"}
	if states := stop(); !slices.Equal(states, want) {
		t.Errorf("the conditions went through %q", states)
	}
}
