package status

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Health is the one word for a node.
type Health string

// A node with no agent, or a silent one, is never Healthy. A Windows node is NotCovered.
const (
	Healthy    Health = "ok"
	Problem    Health = "problem"
	Unknown    Health = "unknown"
	NotCovered Health = "not-covered"
)

// A Node is one node's state.
type Node struct {
	Name      string            `json:"name"`
	Health    Health            `json:"health"`
	Ready     bool              `json:"ready"`
	Agent     engine.AgentState `json:"agent"`
	Heartbeat time.Time         `json:"heartbeat,omitzero"`
	// Doubts say why its health is unknown.
	Doubts    []string      `json:"doubts,omitempty"`
	StuckPods []string      `json:"stuckPods,omitempty"`
	Repair    *remedy.Event `json:"repair,omitempty"`
	Paused    bool          `json:"paused,omitempty"`
	Kubelet   string        `json:"kubelet"`
	Runtime   string        `json:"runtime"`
	// Quarantine is nil for a node with no taint, probation or recent step.
	Quarantine *Quarantine          `json:"quarantine,omitempty"`
	Canary     *evidence.CanaryRun  `json:"canary,omitempty"`
	Paths      *evidence.PathRecord `json:"paths,omitempty"`
	// Details is set only in a report about this one node.
	Details *Details `json:"story,omitempty"`

	Findings []Finding `json:"-"`
	// Complaints are Kubernetes' own conditions that say that something is wrong, other than Ready.
	Complaints []corev1.NodeConditionType `json:"-"`
	traits     cluster.Traits
}

func (j *judge) judgeNodes() {
	pods, names := j.snapshot.PodsByNode(), slices.Collect(maps.Keys(j.snapshot.Nodes))
	// Where the nodes were not listed, their pods still name them.
	for name := range pods {
		if j.snapshot.Nodes[name] == nil && (j.snapshot.Saved || name != "" && !j.snapshot.Listed("nodes", "")) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		n := j.judgeNode(name, pods[name])
		j.report.Nodes, j.report.Findings = append(j.report.Nodes, n), append(j.report.Findings, n.Findings...)
	}
}

func (j *judge) judgeNode(name string, pods []*evidence.ListedPod) *Node {
	e := j.snapshot.Evidence(name, pods, j.now)
	n, place := &Node{Name: name, Ready: true, Agent: engine.AgentMissing, Doubts: []string{"its conditions could not be read"}}, ""
	if object := j.snapshot.Nodes[name]; object != nil {
		n, place = j.describeNode(object, &e), object.Place
	}
	if !n.Ready {
		j.sick[name] = evidence.SickNode{Reason: catalog.NodeNotReady}
	}
	if n.Health == NotCovered {
		return n
	}
	for _, found := range j.step(e).Findings {
		f := newFinding(found)
		f.Node, f.Nodes, f.Place = name, []string{name}, place
		if !f.Reported {
			f.locate(pods, e.Log.Series)
		}
		if f.StopsNewPods() && n.StuckPods == nil {
			n.StuckPods = f.Pods
			j.sick[name] = evidence.SickNode{Reason: f.Reason, Ready: n.Ready, StuckPods: f.Pods}
		}
		n.Findings = append(n.Findings, f)
	}
	switch {
	case len(n.Findings) > 0:
		n.Health = Problem
	case len(n.Doubts) > 0:
		n.Health = Unknown
	default:
		n.Health = Healthy
	}
	return n
}

// describeNode copies what the kubelet and the agent have written on the node.
func (j *judge) describeNode(object *cluster.Node, e *evidence.Evidence) *Node {
	info := object.Status.NodeInfo
	n := &Node{
		Name: object.Name, Agent: engine.AgentMissing, Kubelet: info.KubeletVersion, Runtime: info.ContainerRuntimeVersion, traits: object.Traits,
		Ready: cluster.Condition(&object.Node, corev1.NodeReady).Status == corev1.ConditionTrue, Paused: pauseOf(object.Annotations) != "",
	}
	if info.OperatingSystem == "windows" {
		n.Health = NotCovered
		return n
	}
	n.Agent, n.Heartbeat, n.Quarantine = engine.AgentStateOf(e), e.Object.Node.Heartbeat, quarantineOf(object, j.now)
	switch n.Agent {
	case engine.AgentMissing:
		n.Doubts = []string{"no agent reports on it"}
	case engine.AgentSilent:
		n.Doubts = []string{"its agent has been silent for " + text.Age(e.Now.Sub(n.Heartbeat))}
	case engine.AgentReporting:
		for _, c := range cluster.AgentConditions(&object.Node) {
			if c.Status != corev1.ConditionTrue && c.Status != corev1.ConditionFalse {
				n.Doubts = append(n.Doubts, text.Quote(fmt.Sprintf("%s is Unknown (%s): %s", c.Type, c.Reason, c.Message)))
			}
		}
	}
	if !n.Ready {
		n.Doubts = append(n.Doubts, "it is not Ready")
	}
	for _, c := range object.Status.Conditions {
		if cluster.Complains(c) {
			n.Complaints, n.Doubts = append(n.Complaints, c.Type), append(n.Doubts, "Kubernetes says that it has "+string(c.Type))
		}
	}
	if e.Canary.Paths != (evidence.PathRecord{}) {
		n.Paths = new(e.Canary.Paths)
	}
	if news, ok := fleet.LastRepair(&object.Node); ok {
		n.Repair = &news
	}
	if run := e.Canary.Last; run.Result != "" {
		n.Canary = &run
	}
	return n
}

// locate notes where in saved files the finding's pods and events are.
func (f *Finding) locate(pods []*evidence.ListedPod, events []evidence.Series) {
	if at := slices.IndexFunc(pods, func(p *evidence.ListedPod) bool { return p.Place != "" && slices.Contains(f.Pods, p.FullName()) }); at >= 0 {
		f.Place = pods[at].Place
	}
	f.Places = map[string]string{}
	for _, series := range events {
		if line := text.Quote(series.Text); f.Places[line] == "" && slices.Contains(f.Evidence, line) {
			f.Places[line] = series.Place
		}
	}
}
