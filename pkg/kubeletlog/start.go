package kubeletlog

import "strings"

// A Start is a line in which the kubelet tells that a pod has started.
type Start struct {
	Namespace, Name string
	// Whole means that all the pod's containers have. Otherwise one has, which may be only its sandbox.
	Whole bool
}

// ParseStart reads such a line, if it has a klog header. It is much cheaper than Parse. The lines are those of
// Kubernetes' pkg/kubelet/util/pod_startup_latency_tracker.go, and of syncLoopIteration in pkg/kubelet/kubelet.go.
func ParseStart(line string) (_ Start, ok bool) {
	if !HasHeader(line) {
		return Start{}, false
	}
	message := line[strings.IndexByte(line, ']')+1:]
	rest, whole := strings.CutPrefix(message, ` "`+startupMessage+`" pod="`)
	if !whole {
		if rest, ok = strings.CutPrefix(message, ` "SyncLoop (PLEG): event for pod" pod="`); !ok {
			rest, ok = strings.CutPrefix(message, ` SyncLoop (PLEG): "`)
		}
		if !ok || !strings.Contains(rest, "ContainerStarted") {
			return Start{}, false
		}
	}
	name, _, closed := strings.Cut(rest, `"`)
	pod := parsePod(name)
	return Start{pod.Namespace, pod.Name, whole}, closed && pod.Name != ""
}

const startupMessage = "Observed pod startup duration"

// Start is ParseStart for a record that has been parsed, as one in JSON must be. It knows only whole starts.
func (r Record) Start() (Start, bool) {
	return Start{r.Pod.Namespace, r.Pod.Name, true}, r.Message == startupMessage && r.Pod.Name != ""
}
