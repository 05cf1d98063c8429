package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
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

// An AgentState says whether a node's conditions can be believed.
type AgentState string

// The states of an agent.
const (
	Reporting AgentState = "reporting"
	Missing   AgentState = "missing"
	Silent    AgentState = "silent"
)

// silentAfter is two heartbeats, with their jitter.
const silentAfter = 13 * time.Minute

// A Node is one node's state.
type Node struct {
	Name      string     `json:"name"`
	Health    Health     `json:"health"`
	Ready     bool       `json:"ready"`
	Agent     AgentState `json:"agent"`
	Heartbeat time.Time  `json:"heartbeat,omitzero"`
	// Doubts say why its health is unknown.
	Doubts    []string      `json:"doubts,omitempty"`
	StuckPods []string      `json:"stuckPods,omitempty"`
	Repair    *remedy.Event `json:"repair,omitempty"`
	Paused    bool          `json:"paused,omitempty"`
	Kubelet   string        `json:"kubelet"`
	Runtime   string        `json:"runtime"`
	// Quarantine is nil for a node that has nothing to tell of one.
	Quarantine *Quarantine         `json:"quarantine,omitempty"`
	Canary     *evidence.CanaryRun `json:"canary,omitempty"`
	// Story is set only in a report about this one node.
	Story *Story `json:"story,omitempty"`

	Findings []Finding `json:"-"`
	traits   cluster.Traits
	// cannotStart is the reason that pods do not start on it, if there is one.
	cannotStart catalog.Reason
}

func (j *judge) judgeNodes() {
	pods := j.snapshot.PodsByNode()
	for name, object := range j.snapshot.Nodes {
		j.nodes[name] = j.newNode(object)
	}
	// Where the nodes were not listed, their pods still tell of them.
	for name := range pods {
		unlisted := j.snapshot.Saved || name != "" && !j.snapshot.Listed("nodes", "")
		if j.nodes[name] == nil && unlisted {
			j.nodes[name] = &Node{Name: name, Ready: true, Agent: Missing, Doubts: []string{"its conditions could not be read"}}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j.nodes)) {
		n := j.nodes[name]
		j.report.Nodes = append(j.report.Nodes, n)
		if n.Health == NotCovered {
			continue
		}
		j.judgePods(n, pods[name])
		switch {
		case len(n.Findings) > 0:
			n.Health = Problem
		case len(n.Doubts) > 0:
			n.Health = Unknown
		default:
			n.Health = Healthy
		}
		for i := range n.Findings {
			n.Findings[i].Node, n.Findings[i].Nodes = name, []string{name}
		}
		j.report.Findings = append(j.report.Findings, n.Findings...)
	}
}

// newNode takes what the kubelet and the agent have written on the node.
func (j *judge) newNode(object *cluster.Node) *Node {
	info := object.Status.NodeInfo
	n := &Node{
		Name: object.Name, Agent: Missing, Kubelet: info.KubeletVersion, Runtime: info.ContainerRuntimeVersion, traits: object.Traits,
		Ready: cluster.ReadyCondition(&object.Node).Status == corev1.ConditionTrue, Paused: pauseOf(object.Annotations) != "",
	}
	if !n.Ready {
		n.cannotStart = "NotReady"
	}
	if info.OperatingSystem == "windows" {
		n.Health = NotCovered
		return n
	}
	if news, ok := fleet.LastRepair(&object.Node); ok {
		n.Repair = &news
	}
	for _, c := range cluster.AgentConditions(&object.Node) {
		n.Agent = Reporting
		if c.LastHeartbeatTime.After(n.Heartbeat) {
			n.Heartbeat = c.LastHeartbeatTime.UTC()
		}
		switch c.Status {
		case corev1.ConditionFalse:
		case corev1.ConditionTrue:
			n.Findings = append(n.Findings, j.reported(object, c)...)
		default:
			n.Doubts = append(n.Doubts, text.Quote(fmt.Sprintf("%s is Unknown (%s): %s", c.Type, c.Reason, c.Message)))
		}
	}
	switch age := j.now.Sub(n.Heartbeat); {
	case n.Agent == Missing:
		n.Doubts = []string{"no agent reports on it"}
	case age > silentAfter:
		n.Agent, n.Doubts = Silent, []string{"its agent has been silent for " + text.Age(age)}
	}
	if !n.Ready {
		n.Doubts = append(n.Doubts, "it is not Ready")
	}
	if run, ok := cluster.LastCanary(&object.Node); ok {
		n.Canary = &run
	}
	j.addQuarantine(n, object)
	return n
}

// reported gives the finding that an agent's condition shows. If that reason is
// disabled, it gives another that the agent has recorded under the condition.
func (j *judge) reported(object *cluster.Node, c corev1.NodeCondition) []Finding {
	records := slices.DeleteFunc(cluster.Records(&object.Node), func(r engine.Record) bool {
		return r.Condition != catalog.Condition(c.Type) || j.disabled(r.Reason)
	})
	if len(records) == 0 {
		return nil
	}
	shown := slices.IndexFunc(records, func(r engine.Record) bool { return string(r.Reason) == c.Reason })
	record, message := records[max(0, shown)], c.Message
	if shown < 0 {
		problem, _ := catalog.Describe(record.Reason)
		message = cmp.Or(problem.Title, record.Detail) + "." + record.Basis.Named().Caveat()
	}
	f := findingBy(record.Basis.Named(), catalog.Reason(text.Quote(string(record.Reason))), message)
	f.Condition, f.Since, f.FromRule = record.Condition, record.Since.UTC(), record.FromRule
	f.Evidence, f.Place = []string{"the agent's condition"}, object.Place
	if problem, _ := catalog.Describe(record.Reason); f.FromRule {
		f.Advice, f.Repair = "", catalog.NoRepair
	} else {
		f.Repair = problem.RepairOn(f.Basis)
	}
	return []Finding{f}
}

func stopsNewPods(f Finding) bool {
	return catalog.StopsNewPods(f.Condition) && !f.FromRule || f.Reason == catalog.PodsNotStarting
}

// judgePods puts the node's pods and their events to the engine. It adds what
// the agent has not reported, and names the victims of what it has.
func (j *judge) judgePods(n *Node, pods []*cluster.Pod) {
	if len(pods) == 0 {
		return
	}
	e := j.snapshot.Evidence(n.Name, pods, j.now)
	_, diagnosis := engine.Step(engine.State{}, e, j.settings)
	agentExplains := slices.ContainsFunc(n.Findings, stopsNewPods)
	for _, found := range diagnosis.Findings {
		f := Finding{Finding: found, Since: found.Since.UTC()}
		same := slices.IndexFunc(n.Findings, func(other Finding) bool { return other.Condition == f.Condition && f.Condition != "" })
		switch {
		case f.Condition == catalog.SystemPodProblem: // It is told of the workload.
		case agentExplains && stopsNewPods(f):
		case f.Reason == catalog.PodsNotStarting && n.Agent == Reporting: // The agent can see more.
		case f.Reason == catalog.PodsNotStarting && slices.ContainsFunc(f.Pods, j.lacksEvents):
		case same >= 0 && len(n.Findings[same].Pods) == 0:
			n.Findings[same].Pods = f.Pods
		case same < 0 && (f.Condition != "" || f.Reason == catalog.PodsNotStarting):
			f.locate(pods, e.Log.Series)
			n.Findings = append(n.Findings, f)
		}
	}
	at := slices.IndexFunc(n.Findings, stopsNewPods)
	if at < 0 {
		return
	}
	f := &n.Findings[at]
	for _, waiter := range diagnosis.Waiters {
		stuck := waiter.Stage <= evidence.StageSandbox || waiter.Failing && waiter.Stage != evidence.StageStop
		if agentExplains && stuck {
			f.Pods = append(f.Pods, waiter.Name)
		}
	}
	slices.Sort(f.Pods)
	n.StuckPods, n.cannotStart = f.Pods, f.Reason
}

// lacksEvents reports whether events that are not at hand might show a pod's wait to be its own fault.
func (j *judge) lacksEvents(pod string) bool {
	namespace, _, _ := strings.Cut(pod, "/")
	return !j.snapshot.Listed("events", namespace)
}

// locate notes where in saved files the finding's pods and events are.
func (f *Finding) locate(pods []*cluster.Pod, events []evidence.Series) {
	for _, pod := range pods {
		if f.Place == "" && pod.Place != "" && slices.Contains(f.Pods, pod.FullName()) {
			f.Place = pod.Place
		}
	}
	f.Places = map[string]string{}
	for _, series := range events {
		if line := text.Quote(series.Text); f.Places[line] == "" && slices.Contains(f.Evidence, line) {
			f.Places[line] = series.Place
		}
	}
}
