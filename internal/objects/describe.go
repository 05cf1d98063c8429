package objects

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// describeState is what has been read of the output of 'kubectl describe'.
type describeState struct {
	// kind is "pod", "node" or "object", and empty outside such output.
	kind                  string
	name, namespace, node string
	section               string
	// line is that of its name, and margin the indentation that a paste has added.
	line, margin int

	// status, priorityClass and controller hold what has been read of a pod.
	status        corev1.PodStatus
	priorityClass string
	controller    string
	// complaints are a node's conditions that say that something is wrong. kubectl prints them before Ready.
	complaints []corev1.NodeCondition
	// state is the container's state whose fields are being read.
	state *corev1.ContainerState
	// oldest is the age of its oldest event.
	oldest time.Duration
	// messageLeft is how many more bytes may be a container's termination message, and
	// quoted is set after an event that quotes the pod. kubectl prints both as they are.
	messageLeft int
	quoted      bool
}

// longestMessage is well over the kubelet's limit of 4 KiB.
const longestMessage = 16 << 10

// seeTerminationMessage takes the further lines of a termination message, which the exit code follows.
func (t *Reader) seeTerminationMessage(line string) bool {
	d := &t.describe
	if d.messageLeft <= 0 || strings.HasPrefix(line[min(d.margin, len(line)):], "      Exit Code:") {
		d.messageLeft = 0
		return false
	}
	d.messageLeft -= len(line)
	return true
}

// seeDescribed takes the lines of 'describe' output, but for its events. The
// rest shows commands and annotations, in which a pod can say anything.
func (t *Reader) seeDescribed(line string) bool {
	d := &t.describe
	if d.kind == "" && strings.HasPrefix(strings.TrimLeft(line, " "), "Name:  ") {
		d.margin = indentOf(line)
	}
	line = line[min(d.margin, indentOf(line)):]
	key, value, _ := strings.Cut(line, ":")
	value = strings.TrimSpace(value)
	atMargin := line != "" && line[0] != ' ' && line[0] != '\t'
	switch {
	case key == "Name" && !strings.Contains(value, " "):
		margin := d.margin
		t.EndDescription()
		*d = describeState{kind: "object", name: value, line: t.line(), margin: margin}
	case d.kind == "":
		return false
	case atMargin && d.section != "Events":
		if _, isRecord := kubeletlog.Parse(line); isRecord {
			t.EndDescription()
			return false
		}
		d.section = key
		d.seeField(key, value)
	case d.section == "Conditions" && d.kind == "node":
		t.seeCondition(strings.Fields(line))
	case d.section == "Conditions":
		if words := strings.Fields(line); len(words) == 2 && len(d.status.Conditions) < 20 {
			condition := corev1.PodCondition{Type: corev1.PodConditionType(words[0]), Status: corev1.ConditionStatus(words[1])}
			d.status.Conditions = append(d.status.Conditions, condition)
		}
	case d.section == "Containers" || d.section == "Init Containers":
		d.seeContainerField(key, value)
	case d.section == "Events":
		return false
	}
	return true
}

func (d *describeState) seeField(key, value string) {
	switch key {
	case "Namespace":
		d.namespace = value
	case "Node":
		d.kind = "pod"
		d.node, _, _ = strings.Cut(orEmpty(value), "/")
	case "Roles":
		d.kind, d.node = "node", d.name
	case "Priority Class Name":
		d.priorityClass = value
	case "Controlled By":
		d.controller = value
	case "Start Time":
		d.status.StartTime = &metav1.Time{} // Its age is not given.
	case "Status":
		d.status.Phase = corev1.PodPhase(value)
	case "Reason":
		d.status.Reason = value
	case "Message":
		d.status.Message = value
	case "IP":
		d.status.PodIP = value
	}
}

// seeContainerField goes by the indentation, which key still has.
func (d *describeState) seeContainerField(key, value string) {
	const mostContainers = 100
	all := &d.status.ContainerStatuses
	if indentOf(key) == 2 && len(*all) < mostContainers {
		*all = append(*all, corev1.ContainerStatus{Name: strings.TrimSpace(key)})
		d.state = nil
	}
	if len(*all) == 0 {
		return
	}
	container := &(*all)[len(*all)-1]
	number, _ := strconv.ParseInt(value, 10, 32) // Most fields are no number.
	if indentOf(key) == 4 {
		d.state = map[string]*corev1.ContainerState{"    State": &container.State, "    Last State": &container.LastTerminationState}[key]
	}
	switch state := d.state; {
	case key == "    Restart Count":
		container.RestartCount = int32(number)
	case state == nil:
	case indentOf(key) == 4 && value == "Waiting":
		state.Waiting = &corev1.ContainerStateWaiting{}
	case indentOf(key) == 4 && value == "Running":
		state.Running = &corev1.ContainerStateRunning{}
	case indentOf(key) == 4 && value == "Terminated":
		state.Terminated = &corev1.ContainerStateTerminated{}
	case key == "      Reason" && state.Waiting != nil:
		// describe omits the message, without which only these reasons show that the fault is the pod's.
		if value == "CrashLoopBackOff" || strings.Contains(value, "Image") {
			state.Waiting.Reason = value
		}
	case state.Terminated == nil:
	case key == "      Reason":
		state.Terminated.Reason = value
	case key == "      Message":
		state.Terminated.Message, d.messageLeft = value, longestMessage
	case key == "      Exit Code":
		state.Terminated.ExitCode = int32(number)
	}
}

// InDescription reports whether the lines are those of 'kubectl describe'.
func (t *Reader) InDescription() bool { return t.describe.kind != "" }

// EndDescription adds the pod that was being described.
func (t *Reader) EndDescription() {
	d := t.describe
	t.describe = describeState{}
	// describe prints no phase for a pod that is being deleted, so only its events are used.
	if d.kind != "pod" || d.status.Phase == "" || strings.HasPrefix(string(d.status.Phase), "Terminating") {
		return
	}
	// A resource version makes this copy outrank a table's row for the same pod, which says less.
	pod := &corev1.Pod{Status: d.status, ObjectMeta: metav1.ObjectMeta{
		Namespace: d.namespace, Name: d.name, ResourceVersion: "1", CreationTimestamp: agoInPaste(d.oldest),
	}}
	pod.Spec = corev1.PodSpec{NodeName: d.node, PriorityClassName: d.priorityClass}
	if pod.Status.StartTime != nil {
		pod.Status.StartTime = &pod.CreationTimestamp
	}
	if kind, name, ok := strings.Cut(d.controller, "/"); ok {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}}
	}
	t.addPastedPod(pod, d.line)
}

// seeCondition reads a node's row of "TYPE STATUS HEARTBEAT TRANSITION REASON MESSAGE".
func (t *Reader) seeCondition(words []string) {
	const reason = 2 + 2*6 // Each time is six words.
	if len(words) <= reason {
		return
	}
	since, _ := time.Parse(time.RFC1123Z, strings.Join(words[reason-6:reason], " ")) // Zero is for no time.
	c := corev1.NodeCondition{
		Type: corev1.NodeConditionType(words[0]), Status: corev1.ConditionStatus(words[1]),
		Reason: words[reason], Message: strings.Join(words[reason+1:], " "),
	}
	d := &t.describe
	if cluster.Complains(c) && !slices.ContainsFunc(d.complaints, func(known corev1.NodeCondition) bool { return known.Type == c.Type }) {
		d.complaints = append(d.complaints, c)
	}
	if c.Type == corev1.NodeReady {
		t.addPastedNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: d.node, ResourceVersion: "1"}}, append(d.complaints, c)...)
	}
	c.LastTransitionTime.Time = since
	t.handler.PastedCondition(t.describe.node, c)
}
