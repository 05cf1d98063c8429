package objects

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// tableState is what the lines above a row of 'kubectl get' have said.
type tableState struct {
	// header is the words of the latest one.
	header []string
	// namespace is from the command, where that was pasted too.
	namespace string
}

func (s tableState) has(columns ...string) bool {
	return !slices.ContainsFunc(columns, func(column string) bool { return !slices.Contains(s.header, column) })
}

// seeTable takes a command, a header, or a row of 'get pods' or 'get nodes'.
func (t *Reader) seeTable(line string) bool {
	const longestRow = 1000
	if len(line) > longestRow || kubeletlog.HasHeader(line) || t.sawLog && t.log.InQuote {
		return false
	}
	isHeader := strings.Contains(line, "NAME") || strings.Contains(line, "LAST SEEN")
	if !isHeader && !t.log.Trusted && t.table.header == nil {
		return false
	}
	words := strings.Fields(line)
	switch {
	case len(words) < 4:
		return false
	case isHeader && line == strings.ToUpper(line):
		t.table.header = words
		return true
	case slices.Contains(words, "get") && (slices.Contains(words, "kubectl") || slices.Contains(words, "oc")):
		t.table = tableState{namespace: namespaceFlag(words)}
		return false
	}
	return t.seePodRow(words) || t.seeNodeRow(words)
}

func namespaceFlag(words []string) string {
	for i, word := range words {
		if namespace, ok := strings.CutPrefix(word, "--namespace="); ok {
			return namespace
		}
		if (word == "-n" || word == "--namespace") && i+1 < len(words) {
			return words[i+1]
		}
	}
	return ""
}

func agoInPaste(age time.Duration) metav1.Time { return metav1.NewTime(pastedAt.Add(-age)) }

func isAge(word string) bool { return word == "0s" || ParseAge(word) > 0 }

// parseReady reads the column READY, such as "1/2".
func parseReady(word string) (all, ok bool) {
	ready, wanted, _ := strings.Cut(word, "/")
	_, readyErr := strconv.Atoi(ready)
	_, wantedErr := strconv.Atoi(wanted)
	return ready == wanted, readyErr == nil && wantedErr == nil
}

// seePodRow reads "[NAMESPACE] NAME READY STATUS RESTARTS [(AGE ago)] AGE [IP NODE ...]".
func (t *Reader) seePodRow(words []string) bool {
	namespace := t.table.namespace
	if _, ok := parseReady(words[2]); ok {
		namespace, words = words[0], words[1:]
	}
	if len(words) > 6 && words[5] == "ago)" {
		words = slices.Delete(slices.Clone(words), 4, 6)
	}
	if len(words) < 5 {
		return false
	}
	ready, ok := parseReady(words[1])
	restarts, err := strconv.ParseInt(words[3], 10, 32)
	status := words[2]
	if !ok || err != nil || !isAge(words[4]) || status[0] < 'A' || status[0] > 'Z' {
		return false
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: strings.TrimPrefix(words[0], "pod/"), CreationTimestamp: agoInPaste(ParseAge(words[4])),
	}}
	if wide := len(words) > 6 && (t.table.header == nil || t.table.has("NODE")); wide {
		pod.Status.PodIP, pod.Spec.NodeName = orEmpty(words[5]), orEmpty(words[6])
	}
	setPrintedStatus(pod, status, ready, int32(restarts))
	t.addPastedPod(pod, t.line())
	return true
}

func orEmpty(cell string) string { return strings.TrimPrefix(cell, "<none>") }

// setPrintedStatus undoes printPod, of Kubernetes' pkg/printers/internalversion.
func setPrintedStatus(pod *corev1.Pod, printed string, ready bool, restarts int32) {
	status := &pod.Status
	container := corev1.ContainerStatus{Name: evidence.UnknownContainer, RestartCount: restarts}
	status.Phase, status.StartTime = corev1.PodPending, &pod.CreationTimestamp
	switch reason := strings.TrimPrefix(printed, "Init:"); {
	case reason == "Pending" || reason == "SchedulingGated":
		status.StartTime = nil
	case reason == "Running":
		status.Phase, container.State.Running = corev1.PodRunning, &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}
		if ready {
			status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
	case reason == "CrashLoopBackOff":
		status.Phase, container.State.Waiting = corev1.PodRunning, &corev1.ContainerStateWaiting{Reason: reason}
	case strings.Contains(reason, "Image"):
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: reason}
	case reason == "ContainerCreating" || reason == "PodInitializing" || strings.Contains(reason, "/"):
	case strings.HasPrefix(reason, "CreateContainer") || reason == "RunContainerError":
		// The row has no message, so only the pod's events can say whose fault this is.
	case reason == "Terminating":
		// The row does not say for how long the pod has been terminating.
		status.Phase, pod.DeletionGracePeriodSeconds, pod.DeletionTimestamp = corev1.PodRunning, new(int64(1)), new(agoInPaste(0))
	case reason == "Completed":
		status.Phase = corev1.PodSucceeded
	default:
		status.Phase, status.Reason = corev1.PodFailed, reason
	}
	status.ContainerStatuses = []corev1.ContainerStatus{container}
}

func (t *Reader) addPastedPod(pod *corev1.Pod, line int) {
	if t.roomForPasted(line) {
		t.set.Pasted.Now = pastedAt
		t.set.Pasted.AddPod(pod)
		t.countObject()
	}
}

// roomForPasted also notes the line of the object that is about to be added.
func (t *Reader) roomForPasted(line int) bool {
	if err := t.handler.RoomForObject(); err != nil {
		t.failObject(line, err)
		return false
	}
	t.set.Pasted.Place = t.log.Location(line)
	return true
}

// seeNodeRow reads "NAME STATUS ROLES AGE VERSION [...]".
func (t *Reader) seeNodeRow(words []string) bool {
	state, _, _ := strings.Cut(words[1], ",")
	if len(words) < 5 || state != "Ready" && state != "NotReady" || !isAge(words[3]) || words[4][0] != 'v' {
		return false
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: strings.TrimPrefix(words[0], "node/"), CreationTimestamp: agoInPaste(ParseAge(words[3])),
	}}
	node.Status.NodeInfo.KubeletVersion = words[4]
	if slices.Contains(words, "Windows") {
		node.Status.NodeInfo.OperatingSystem = "windows"
	}
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}
	if state == "NotReady" {
		ready.Status = corev1.ConditionFalse
	}
	t.addPastedNode(node, ready)
	return true
}

func (t *Reader) addPastedNode(node *corev1.Node, conditions ...corev1.NodeCondition) {
	if t.roomForPasted(t.line()) {
		node.Status.Conditions = conditions
		t.set.Pasted.Now = pastedAt
		t.set.Pasted.AddNode(node)
		t.countObject()
	}
}
