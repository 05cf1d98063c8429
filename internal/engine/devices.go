package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

const (
	// enoughRefusals is the fewest pods that show a plugin's fault, since a plugin may refuse one for what it asks.
	enoughRefusals = 2
	// nextRefusal is how long a refused pod's owner may take to make another, and have that refused too.
	nextRefusal = time.Minute
)

// A deviceRefusal is a pod that the kubelet has refused for a device plugin's fault.
type deviceRefusal struct {
	// pod is nil where only line tells of it.
	pod  *evidence.Pod
	line *evidence.Series
	// resource is empty if it is not known.
	resource string
}

// namedResource returns the resource that a refusal's words name, if they do.
func namedResource(m evidence.Match) string {
	if m.Cause == catalog.CauseDevicePlugin {
		return ""
	}
	return m.Cause
}

// deviceRefusals reads the pods' statuses, and the log for the pods that have none, as when their owners have deleted them.
func (n *node) deviceRefusals() (all []deviceRefusal) {
	var counted []kubeletlog.Pod
	for _, pod := range n.listed() {
		if pod.Rejection == "" {
			continue
		}
		if m, _ := catalog.Matcher().MatchEvent(pod.Rejection, pod.RejectionMessage); m.Reason == catalog.DevicesFailing {
			all = append(all, deviceRefusal{pod: pod.Pod, resource: cmp.Or(namedResource(m), pod.Devices)})
			counted = append(counted, kubeletlog.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
		}
	}
	for _, line := range n.lines[catalog.DevicesFailing] {
		if line.Stage != evidence.StageAdmission || line.Pod == (kubeletlog.Pod{}) || line.Tries == 0 {
			continue
		}
		if !slices.ContainsFunc(counted, func(pod kubeletlog.Pod) bool { return samePod(pod, line.Pod) }) {
			all = append(all, deviceRefusal{line: line, resource: namedResource(line.Match)})
			counted = append(counted, line.Pod)
		}
	}
	return all
}

// samePod goes by UID where both have one, since a StatefulSet's pods share a name.
func samePod(a, b kubeletlog.Pod) bool {
	if a.UID != "" && b.UID != "" {
		return a.UID == b.UID
	}
	return a.Namespace == b.Namespace && a.Name == b.Name
}

// devicesRefused finds a device plugin that has the kubelet refuse pod after pod.
func (n *node) devicesRefused() result {
	refusals := n.deviceRefusals()
	if len(refusals) < enoughRefusals {
		return result{}
	}
	lastGiven := map[string]time.Time{}
	for _, pod := range n.listed() {
		if pod.Devices != "" && pod.Rejection == "" && pod.Admitted.After(lastGiven[pod.Devices]) {
			lastGiven[pod.Devices] = pod.Admitted
		}
	}
	refusals = slices.DeleteFunc(refusals, func(refusal deviceRefusal) bool {
		if refusal.pod == nil {
			return n.ago(refusal.line.Time) >= recent
		}
		at := refusal.pod.RejectedAt()
		return n.ago(at) > n.RejectionAge || lastGiven[refusal.resource].After(at)
	})
	if len(refusals) < enoughRefusals {
		return result{}
	}
	return describeRefusals(refusals)
}

func describeRefusals(refusals []deviceRefusal) result {
	var list podList
	var resources []string
	for _, refusal := range refusals {
		if refusal.pod != nil {
			list.add(refusal.pod, refusal.pod.FullName()+" has "+refusal.pod.DescribeRejection())
		}
		if refusal.resource != "" {
			resources = append(resources, refusal.resource)
		}
	}
	r := list.result(present)
	for _, refusal := range refusals {
		if refusal.line != nil {
			r.addLine(refusal.line)
		}
	}
	r.Detail = catalog.CauseDevicePlugin
	if resources != nil {
		r.Detail = text.List(slices.Compact(slices.Sorted(slices.Values(resources))), 3)
	}
	return r
}

// withoutDeviceRefusals leaves out the pods that are a plugin's victims. One that stays the only one is an ordinary refusal.
func (n *node) withoutDeviceRefusals(refused []*evidence.Pod) []*evidence.Pod {
	if len(refused) == 0 || slices.Contains(n.Disabled, catalog.DevicesFailing) {
		return refused
	}
	refusals, victims := n.deviceRefusals(), map[*evidence.Pod]bool{}
	for _, refusal := range refusals {
		victims[refusal.pod] = true
	}
	return slices.DeleteFunc(refused, func(pod *evidence.Pod) bool {
		return victims[pod] && (len(refusals) >= enoughRefusals || n.ago(pod.RejectedAt()) < nextRefusal)
	})
}
