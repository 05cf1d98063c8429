// Package status reports on a snapshot of a cluster. It puts each node, workload and
// operator to the engine, and adds the state of repairs. It does no I/O and reads no clock.
package status

import (
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/kube/witness"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Finding is about a node, a workload or an operator.
type Finding struct {
	engine.Finding
	Node string `json:"node,omitempty"`
	// Object is "KIND NAMESPACE/NAME", for a workload or an operator.
	Object string    `json:"object,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Command, if set, fixes it.
	Command string `json:"command,omitempty"`

	// Place is the file and line of its object, and Places those of the events in its evidence.
	Place  string            `json:"-"`
	Places map[string]string `json:"-"`
}

// A Slot is a repair slot that is taken.
type Slot struct {
	Name   string `json:"name"`
	Holder string `json:"holder"`
	// Reason is what its holder restarted its kubelet for. It is empty before that.
	Reason string    `json:"reason"`
	Until  time.Time `json:"until"`
}

// A Report is the state of a cluster. Its JSON form is a promise to scripts.
type Report struct {
	Findings []Finding  `json:"findings"`
	Matches  []struct{} `json:"matches"`
	// Notices are worth knowing, and no problem.
	Notices []Finding `json:"notices"`
	// Incidents tell once of the findings that are shared, which are also among Findings.
	Incidents []Incident `json:"incidents,omitempty"`
	// Groups has each reason that several nodes have.
	Groups []Group `json:"groups,omitempty"`
	Nodes  []*Node `json:"nodes"`
	Slots  []Slot  `json:"slots"`
	// TaintSlots are those that nodes hold under the fleet's cap on taints.
	TaintSlots []TaintSlot `json:"places,omitempty"`
	// Pause is set while repair is paused for the whole fleet.
	Pause string `json:"pause,omitempty"`
	// Unread names each list that could not be read, and why.
	Unread []string  `json:"unread"`
	Time   time.Time `json:"time"`
}

// Doubtful reports whether anything could not be judged.
func (r Report) Doubtful() bool {
	anyCovered := slices.ContainsFunc(r.Nodes, func(n *Node) bool { return n.Health != NotCovered })
	anyUnknown := slices.ContainsFunc(r.Nodes, func(n *Node) bool { return n.Health == Unknown })
	return len(r.Unread) > 0 || !anyCovered || anyUnknown
}

// A judge holds a report while it is made.
type judge struct {
	snapshot *cluster.Snapshot
	settings engine.Settings
	now      time.Time
	// sick holds the nodes on which pods do not start, for the workloads that have pods there.
	sick   map[string]evidence.SickNode
	report Report
}

// Judge says what is wrong in a snapshot, at the snapshot's own time.
func Judge(snapshot *cluster.Snapshot, settings engine.Settings) Report {
	j := &judge{snapshot: snapshot, settings: settings, now: snapshot.Time(), sick: map[string]evidence.SickNode{}}
	j.report = Report{
		Findings: []Finding{}, Matches: []struct{}{}, Notices: []Finding{}, Nodes: []*Node{}, Slots: []Slot{},
		Unread: append([]string{}, snapshot.Unread...), Time: j.now.UTC().Truncate(time.Second),
	}
	j.judgeNodes()
	j.report.Groups = groupNodes(j.report.Nodes)
	j.report.Incidents = incidentsOf(j.report.Findings)
	j.judgeWorkloads()
	j.addRepairs()
	return j.report
}

func (j *judge) addRepairs() {
	for _, lease := range j.snapshot.Leases {
		if slots.IsQuarantine(lease.Name) {
			j.addTaintSlot(lease)
		} else if holder, until := slots.RepairHolder(lease, j.now); holder != "" && !witness.IsSlot(lease.Name) && !slots.IsDryRun(lease.Name) {
			slot := Slot{lease.Name, holder, lease.Annotations[slots.RestartedForAnnotation], until.UTC().Truncate(time.Second)}
			j.report.Slots = append(j.report.Slots, slot)
		}
	}
	j.report.Pause = pauseOf(j.snapshot.AgentNamespace.Annotations)
}

// pauseOf is empty unless the annotations pause repair.
func pauseOf(annotations map[string]string) string {
	if why, set := annotations[remedy.PauseAnnotation]; set && why != "false" {
		return text.Quote(strings.TrimSuffix("paused: "+why, ": "))
	}
	return ""
}

func (j *judge) step(e evidence.Evidence) engine.Diagnosis {
	_, diagnosis := engine.Step(engine.State{}, e, j.settings)
	return diagnosis
}

func newFinding(f engine.Finding) Finding {
	return Finding{Finding: f, Since: f.Since.UTC(), Command: f.Command}
}
