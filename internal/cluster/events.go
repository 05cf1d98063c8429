package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A podHistory is what a pod's events say. They stand in for the kubelet's log.
type podHistory struct {
	node   string
	errors []evidence.Series
	// first is the time of its oldest event. Each of the others is the time of the latest event of that kind.
	first, hadSandbox, started, killed, retried time.Time
	// retries counts the times that the kubelet set out to replace its sandbox.
	retries int
}

// LastSeen is when an event last happened, in the old form or the new.
func LastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.FirstTimestamp.Time, event.CreationTimestamp.Time)
}

func firstSeen(event *corev1.Event) time.Time {
	return cmp.Or(event.FirstTimestamp.Time, event.EventTime.Time, LastSeen(event))
}

// Count is how often an event has happened.
func Count(event *corev1.Event) int {
	if event.Series != nil {
		return max(1, int(event.Series.Count))
	}
	return max(1, int(event.Count))
}

// FromKubelet reports whether a kubelet sent the event. It assumes so of an event with no source, as in kubectl's short tables.
func FromKubelet(event *corev1.Event) bool {
	return cmp.Or(event.Source.Component, event.ReportingController, "kubelet") == "kubelet"
}

// NodeOf names the node whose kubelet sent the event, if one did.
func NodeOf(event *corev1.Event) string {
	if !FromKubelet(event) {
		return ""
	}
	return cmp.Or(event.Source.Host, event.ReportingInstance)
}

// MatchEvent looks for a known error in a kubelet's warning.
func MatchEvent(event *corev1.Event) (evidence.Match, bool) {
	if event.Type != corev1.EventTypeWarning || !FromKubelet(event) {
		return evidence.Match{}, false
	}
	m, ok := catalog.Matcher().MatchEvent(event.Reason, strings.TrimPrefix(event.Message, "(combined from similar events): "))
	m.Pod, m.Time, m.FromEvent = podOf(event), LastSeen(event), true
	return m, ok
}

func podOf(event *corev1.Event) kubeletlog.Pod {
	if object := event.InvolvedObject; object.Kind == "Pod" {
		return kubeletlog.Pod{Namespace: object.Namespace, Name: object.Name, UID: string(object.UID)}
	}
	return kubeletlog.Pod{}
}

// AddEvent adds an event.
func (s *Snapshot) AddEvent(event *corev1.Event) {
	object := event.InvolvedObject
	s.sawTime("", event.CreationTimestamp.Time)
	s.sawTime(NodeOf(event), LastSeen(event))
	switch {
	case object.Kind == "Node":
		if event.Reason == "NodeNotSchedulable" || event.Reason == "NodeSchedulable" {
			s.cordons[object.Name] = later(s.cordons[object.Name], LastSeen(event))
		}
		if object.Name == s.EventsOfNode {
			s.NodeEvents = append(s.NodeEvents, *event)
		}
	case object.Kind == "Pod" && FromKubelet(event):
		s.addToHistory(event)
		name := object.Namespace + "/" + object.Name
		if dash := strings.LastIndexByte(name, '-'); event.Reason == "Killing" && dash > 0 {
			s.addChange(name[:dash], name, event)
		}
	case event.Reason != "SuccessfulCreate" && event.Reason != "SuccessfulDelete":
	case object.Kind != "StatefulSet":
		_, pod, _ := strings.Cut(event.Message, " pod: ")
		s.addChange(object.Namespace+"/"+object.Name, object.Namespace+"/"+pod, event)
	case strings.Contains(event.Message, "te Pod "): // A StatefulSet reports its volume claims under the same reasons.
		s.addChange(object.Namespace+"/"+object.Name, "", event)
	}
}

// newRepeats returns how many of an event's repeats no earlier copy of the event has counted.
func (s *Snapshot) newRepeats(event *corev1.Event) int {
	object := event.InvolvedObject
	key := s.hash(strings.Join([]string{object.Namespace, object.Name, string(object.UID), event.Reason, event.Message}, " "))
	repeats := max(0, Count(event)-s.counts[key])
	s.counts[key] += repeats
	return repeats
}

func (s *Snapshot) addToHistory(event *corev1.Event) {
	pod, at := podOf(event), LastSeen(event)
	// A healthy pod's events are dropped, except in saved files, where a newer copy of the pod may follow.
	if !s.Saved && s.Listed("pods", pod.Namespace) && s.unhealthy[s.hash(pod.Namespace+"/"+pod.Name)] == nil {
		return
	}
	added := podHistory{node: s.share(NodeOf(event)), first: firstSeen(event)}
	switch event.Reason {
	case "Pulling", "Pulled", "Created":
		added.hadSandbox = at
	case "Started":
		added.hadSandbox, added.started = at, at
	case "Killing":
		added.killed = at
	case "SandboxChanged":
		added.retried, added.retries = at, s.newRepeats(event)
	default:
		m, ok := MatchEvent(event)
		if !ok || !m.Matters() {
			return
		}
		m.Place = s.Place
		repeats := s.newRepeats(event)
		added.errors = []evidence.Series{{Match: logmatch.Detach(m), First: added.first, Lines: repeats, Tries: repeats, LastTry: at}}
	}
	if s.histories[pod] == nil {
		s.histories[pod] = &podHistory{}
	}
	s.histories[pod].merge(&added)
}

func (h *podHistory) merge(other *podHistory) {
	h.node = cmp.Or(h.node, other.node)
	if h.first.IsZero() || other.first.Before(h.first) {
		h.first = other.first
	}
	h.hadSandbox = later(h.hadSandbox, other.hadSandbox)
	h.started = later(h.started, other.started)
	h.killed = later(h.killed, other.killed)
	h.retried = later(h.retried, other.retried)
	h.retries += other.retries
	for _, added := range other.errors {
		h.addError(added)
	}
}

// countRetries adds the retries to the sandbox's errors. A kubelet that cannot
// remove the sandbox that failed reports the error once, and then only SandboxChanged.
func (h *podHistory) countRetries() {
	for i := range h.errors {
		s := &h.errors[i]
		if s.Stage == evidence.StageSandbox && h.retried.After(s.Time) && s.Time.After(h.hadSandbox) {
			s.Time, s.LastTry, s.Tries = h.retried, h.retried, max(s.Tries, h.retries)
		}
	}
}

// addError joins events into a series, since an error that holds a new sandbox's ID is a new event at each try.
func (h *podHistory) addError(added evidence.Series) {
	const mostKinds = 16
	at := slices.IndexFunc(h.errors, func(s evidence.Series) bool { return s.Key() == added.Key() })
	if at < 0 {
		if len(h.errors) < mostKinds {
			h.errors = append(h.errors, added)
		}
		return
	}
	known := &h.errors[at]
	// Each event counts its own tries, however their times overlap.
	tries := known.Tries + added.Tries
	if added.Time.After(known.Time) {
		*known, added = added, *known
	}
	known.Merge(added)
	known.Tries = tries
}
