package story

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

const (
	nodeName   = "worker-1"
	agentImage = "agent.example/nodeagent:1"
)

var booted = time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)

// A kubelet stands for the node and for the agent's sources.
type kubelet struct {
	now, started, runtimeStarted time.Time
	// skew is how far the API server's clock is ahead of the node's.
	skew time.Duration
	pods []*pod
	made int
	// fault is the outcome of each pod that has none of its own, the canary included.
	fault outcome
	// stop is the outcome of each try to stop a pod. With none the pod goes.
	stop outcome
	// orphans are the UIDs of the cgroups that have outlived their pods.
	orphans                         []string
	diskFull, diskBusy, downloading bool
	// loaded means that every image came from a file, and none from its registry.
	loaded     bool
	plugins    evidence.Plugins
	readySince time.Time
	// network is nil on a node whose paths cannot be tested.
	network *network

	cgroups evidence.Cgroups
	host    evidence.Host
	stream  logmatch.Stream
	history logmatch.History
}

// A pod is an object, and what the node has made for it.
type pod struct {
	corev1.Pod
	outcome                    outcome
	cgroup, sandbox, container bool
	// next is when the kubelet syncs it again, which is never once it runs.
	next  time.Time
	syncs int
}

func newKubelet() *kubelet {
	k := &kubelet{now: booted.Add(time.Hour), started: booted, runtimeStarted: booted, readySince: booted, host: evidence.Host{Known: true, ImagesGrew: booted, RuntimeReceived: booted}}
	k.plugins.Known = true
	k.stream = logmatch.Stream{Matcher: catalog.Matcher(), Matched: func(m evidence.Match) { k.history.Add(m) }}
	k.history.Enter("first", booted)
	return k
}

func (k *kubelet) restart() {
	k.started = k.now.Add(time.Second)
	k.history.Enter(k.started.String(), k.started)
}

// deploy binds one replica of a Deployment, as a scheduler would.
func (k *kubelet) deploy(namespace, name string, o outcome, changes ...func(*corev1.Pod)) *pod {
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name + "-5d8f7c9b6d"}
	return k.bind(namespace, fmt.Sprint(owner.Name, "-", k.made), &owner, o, changes...)
}

// tenants deploys a workload in each of so many new namespaces. Their images are from three registries in turn.
func (k *kubelet) tenants(count int, o outcome, changes ...func(*corev1.Pod)) (pods []*pod) {
	for i := range count {
		pods = append(pods, k.deploy(fmt.Sprint("tenant-", k.made), "web", o, changes...))
		pods[i].Spec.Containers[0].Image = fmt.Sprintf("%c.example/web:1", 'a'+i%3)
	}
	return pods
}

func (k *kubelet) bind(namespace, name string, owner *metav1.OwnerReference, o outcome, changes ...func(*corev1.Pod)) *pod {
	k.made++
	p := &pod{outcome: o}
	p.ObjectMeta = metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(fmt.Sprintf("%08d-0000-4000-8000-000000000000", k.made)), ResourceVersion: "1",
		CreationTimestamp: metav1.NewTime(k.now.Add(k.skew)), ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "a controller"}},
	}
	if owner != nil {
		owner.Controller = new(true)
		p.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	p.Spec = corev1.PodSpec{NodeName: nodeName, Containers: []corev1.Container{{Name: "main", Image: "mirror.example/app:1"}}}
	p.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: corev1.PodQOSBestEffort}
	for _, change := range changes {
		change(&p.Pod)
	}
	k.pods = append(k.pods, p)
	return p
}

func (k *kubelet) remove(uid string) {
	k.pods = slices.DeleteFunc(k.pods, func(p *pod) bool { return string(p.UID) == uid })
}

func (k *kubelet) delete(p *pod) {
	p.DeletionTimestamp, p.DeletionGracePeriodSeconds = &metav1.Time{Time: k.now.Add(k.skew + time.Second)}, new(int64(1))
	if p.Status.Phase == corev1.PodRunning || p.next.Sub(k.now) <= retry {
		p.next = k.now // Otherwise its sync hangs, and holds up its stop.
	}
}

// mend ends the fault, and with it each call that hangs.
func (k *kubelet) mend() {
	k.fault = nil
	for _, p := range k.pods {
		if p.Status.Phase == corev1.PodPending && p.next.Sub(k.now) > retry {
			p.next = k.now
		}
	}
}

// reboot leaves each pod Running, with a container that has ended for no known reason.
func (k *kubelet) reboot() {
	k.now = k.now.Add(2 * time.Minute)
	for _, p := range k.pods {
		if p.Status.Phase != corev1.PodRunning {
			continue
		}
		status := &p.Status.ContainerStatuses[0]
		ended := corev1.ContainerStateTerminated{ExitCode: 255, Reason: "Unknown", StartedAt: status.State.Running.StartedAt, FinishedAt: metav1.Time{Time: k.now}}
		status.State = corev1.ContainerState{Terminated: &ended}
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse, LastTransitionTime: ended.FinishedAt}}
		p.cgroup, p.sandbox, p.next = false, false, k.now
	}
	k.readySince = k.now
	k.restart()
}

func (k *kubelet) sync() {
	for _, p := range slices.Clone(k.pods) {
		if k.now.Before(p.next) {
			continue
		}
		o := p.outcome
		if p.DeletionTimestamp != nil {
			if o = k.stop; o == nil {
				o = goes
			}
		}
		if o == nil {
			o = k.fault
		}
		if o == nil {
			o = runs
		}
		p.next = k.now.Add(o(k, p))
		p.syncs++
	}
}

// log writes a structured line: a message, and then keys with their values.
func (k *kubelet) log(message string, pairs ...string) {
	line := fmt.Sprintf("E%s 7 kubelet.go:1] %q", k.now.Format("0102 15:04:05.000000"), message)
	for i := 0; i < len(pairs); i += 2 {
		line += fmt.Sprintf(" %s=%q", pairs[i], pairs[i+1])
	}
	k.stream.Add(line, k.now)
}

// evidence does what the agent's sources do.
func (k *kubelet) evidence() evidence.Evidence {
	before := k.cgroups
	c := evidence.Cgroups{
		Known: true, Systemd: true, HadTree: true, BornAfter: before.BornAfter, BornBefore: before.BornBefore,
		Present: map[string]bool{}, Sandboxed: map[string]bool{}, NoContainer: map[string]bool{}, Missing: map[string]evidence.Streak{},
	}
	pods := evidence.Pods{Known: true, ReadySince: k.readySince, WatchedSince: booted, Skew: k.skew, Plugins: k.plugins}
	for _, uid := range k.orphans {
		c.Present[uid] = true
	}
	for _, p := range k.pods {
		summary := cluster.Summarise(&p.Pod)
		pods.All = append(pods.All, summary)
		uid := summary.UID
		c.NoContainer[uid] = !p.container
		if p.cgroup {
			c.Present[uid], c.Sandboxed[uid] = true, p.sandbox
		} else if streak := before.Missing[uid]; summary.Active() && !summary.Admitted.IsZero() {
			streak.Extend(k.now, "absent")
			c.Missing[uid] = streak
		}
		if p.cgroup && before.Known && !before.Present[uid] {
			c.BornAfter, c.BornBefore = k.now.Add(-tickEvery), k.now
		}
	}
	k.cgroups = c
	if k.diskBusy || k.downloading {
		k.host.ImagesGrew = k.now
	}
	// The source starts to measure when a pod may be pulling.
	if k.downloading || !slices.ContainsFunc(pods.All, func(p evidence.Pod) bool { return p.Registry != "" }) {
		k.host.RuntimeReceived = k.now
	}
	if k.diskFull {
		k.host.Full.Extend(k.now, "/run has no space left")
	} else {
		k.host.Full = evidence.Streak{}
	}
	e := evidence.Evidence{
		Now: k.now, Cgroups: c, Host: k.host, Pods: pods, Log: evidence.Log{Known: true},
		Systemd: evidence.Systemd{Known: true, Answered: true, SliceDelegate: "unsupported"},
		Kubelet: evidence.Kubelet{Unit: "kubelet.service", State: "active", Started: k.started},
		Runtime: evidence.Runtime{Unit: "containerd.service", State: "active", Started: k.runtimeStarted},
	}
	if k.network != nil {
		k.network.fill(&e)
	}
	k.stream.Flush()
	k.history.Fill(&e.Log, k.now)
	return e
}
