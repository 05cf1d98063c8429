package analyze

import (
	"hash/maphash"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/objects"
)

// SavedEvent counts an event from YAML or JSON among the matches. The objects' own report judges it, unless it is about devices.
func (s *source) SavedEvent(event *corev1.Event) {
	match, known := cluster.MatchEvent(event)
	key := maphash.String(s.seen.seed, event.Namespace+"/"+event.Name+" "+event.Message)
	inView := s.options.picks(cluster.NodeOf(event)) && s.options.covers(logformat.Moment{Time: match.Time, Dated: true})
	if known && inView && !s.countedEvents[key] {
		s.countedEvents[key] = true
		s.matches[Match{Reason: match.Reason, Scope: match.Scope}]++
		if aboutDevices(match) {
			s.addDeviceEvent(event, match)
		}
	}
}

// aboutDevices finds the events that must be judged as lines are. The objects' report leaves them to a node's agent.
func aboutDevices(m evidence.Match) bool { return m.Reason == catalog.DevicesFailing }

func (s *source) addDeviceEvent(event *corev1.Event, match evidence.Match) {
	o := logformat.Origin{
		Host: cluster.NodeOf(event), Program: logformat.Unnamed, Line: s.lines.Number(),
		At: logformat.Moment{Time: match.Time, Dated: true},
	}
	if n := s.admit(o, match.Pod.Name+" "+match.Text, true); n != nil {
		s.addToTimeline(n, o, match, cluster.Count(event), 0)
	}
}

// PastedEvent takes a row of events as a line of the kubelet's.
func (s *source) PastedEvent(e objects.Event) {
	if e.Type == "Warning" && e.Pod.Name == "" && s.seeAgentsReport(e, logformat.Moment{}) {
		return
	}
	match, known := s.matcher.MatchEvent(e.Reason, e.Message)
	match.Pod, match.Text = e.Pod, strings.TrimPrefix(match.Text, ": ")
	match.Trusted = min(match.Trusted, len(match.Text))
	s.log.InQuote = match.Trusted < len(match.Text)
	if known || e.FromKubelet {
		s.counts.KubeletLines++
	}
	switch {
	case !known:
	case e.Pod.Name == "" && match.Reason == catalog.ContainerNameReserved:
		// One pod's hung volume gives this too (containerd issue 13867), so the pod counts though its description was cut off.
		match.Pod = logmatch.PodOfContainerName(match.Text)
		s.lonePods[match.Reason] = s.lonePods[match.Reason] || e.Over >= s.settings.SandboxGrace
		s.keepPasted(e, match, logformat.Moment{})
	case e.Pod.Name == "", match.Conclusive, aboutDevices(match):
		// Words that name the fault outright need no second event, as in a saved log.
		s.keepPasted(e, match, logformat.Moment{})
	case s.admit(logformat.Origin{Host: e.Node, Program: logformat.Unnamed}, e.Pod.Name+" "+match.Text, true) != nil:
		s.matches[Match{Reason: match.Reason, Scope: match.Scope}]++
	}
}

// PastedCondition takes an agent's condition that is True, or the kubelet's reason for not being Ready.
func (s *source) PastedCondition(node string, c corev1.NodeCondition) {
	if c.Status == corev1.ConditionTrue {
		since := logformat.Moment{Time: c.LastTransitionTime.Time, Dated: true}
		s.seeAgentsReport(objects.Event{Node: node, Reason: c.Reason, Message: c.Message}, since)
	} else if c.Type == corev1.NodeReady {
		s.PastedEvent(objects.Event{Node: node, Message: c.Message})
	}
}

// seeAgentsReport believes an event or a condition that has one of the agent's own reasons, and reports whether it has.
func (s *source) seeAgentsReport(e objects.Event, at logformat.Moment) bool {
	problem, known := catalog.Lookup(catalog.Reason(e.Reason))
	if known {
		s.counts.KubeletLines++
		match := evidence.Match{Reason: problem.Reason, Scope: evidence.NodeScope, Conclusive: true, Text: e.Message}
		match.Cause = problem.DetailOf(e.Message)
		s.keepPasted(objects.Event{Node: e.Node}, match, at)
	}
	return known
}

func (s *source) keepPasted(e objects.Event, match evidence.Match, at logformat.Moment) {
	o := logformat.Origin{Host: e.Node, Program: logformat.Unnamed, At: at, Line: s.lines.Number()}
	if o.Host == "" && e.Pod.Name == "" {
		o.Host, _ = s.file.Node()
	}
	if n := s.admit(o, match.Pod.Name+" "+match.Text, true); n != nil {
		n.kubeletLines++
		s.keepRepeats(n, o, match, e.Repeats, e.Over)
	}
}
