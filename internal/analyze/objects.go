package analyze

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/status"
	"github.com/nodeagent/nodeagent/internal/text"
)

// An objectReport is what the objects show, judged as 'nodeagent status' would.
type objectReport struct {
	findings []Finding
	// waiting names the nodes on which several workloads wait, with no finding to say why.
	waiting []string
	// complaints has a clause for each of Kubernetes' own conditions that says that something is wrong.
	complaints []string
	// healthy means that the objects alone show that every chosen node is.
	healthy bool
}

// judgeObjects also puts the objects' nodes into the coverage.
func (a *Analyzer) judgeObjects() (r objectReport) {
	o := a.objects
	if o.Forged {
		return r
	}
	// A gathering takes minutes, in which a pod that was saved early must not seem to have waited.
	if late := o.Dated.Time().Sub(o.Gathered); late.Abs() < time.Hour {
		o.Dated.Now = o.Gathered
	}
	for _, snapshot := range []*cluster.Snapshot{o.Dated, o.Pasted} {
		j := objectJudge{a, snapshot, status.Judge(snapshot, a.settings)}
		r.findings = joinObjectFindings(r.findings, j.findings())
		r.waiting = append(r.waiting, j.waitingNodes()...)
		r.complaints = append(r.complaints, j.complaints()...)
		canClear := snapshot == o.Dated && o.PodsListed && a.options.covers(j.moment(j.report.Time))
		j.mentionNodes(canClear)
		if snapshot == o.Dated {
			j.report.Nodes = slices.DeleteFunc(j.report.Nodes, func(n *status.Node) bool { return !a.options.picks(n.Name) })
			r.healthy = canClear && !j.report.Doubtful()
		}
	}
	return r
}

type objectJudge struct {
	*Analyzer
	snapshot *cluster.Snapshot
	report   status.Report
}

// moment is zero for pasted text, whose times are only ages.
func (j objectJudge) moment(at time.Time) logformat.Moment {
	if j.snapshot == j.objects.Pasted || at.IsZero() {
		return logformat.Moment{}
	}
	return logformat.Moment{Time: at.UTC(), Dated: true}
}

func (j objectJudge) complaints() (clauses []string) {
	for _, n := range j.report.Nodes {
		for _, kind := range n.Complaints {
			if j.options.picks(n.Name) && j.options.covers(j.moment(j.report.Time)) {
				clauses = append(clauses, text.Quote(n.Name)+" has "+string(kind))
			}
		}
	}
	return clauses
}

// mentionNodes adds the objects' nodes to those of the logs.
func (j objectJudge) mentionNodes(canClear bool) {
	// Pods and events outlive their node, so they tell which nodes there are only where no node is saved.
	nodesSaved := len(j.objects.Dated.Nodes)+len(j.objects.Pasted.Nodes) > 0
	for _, judged := range j.report.Nodes {
		if judged.Name == "" || !j.options.picks(judged.Name) {
			continue
		}
		n := j.node(judged.Name)
		n.span.include(j.moment(j.report.Time))
		n.mention.absorb(mention{
			listed:  j.snapshot.Nodes[judged.Name] != nil || !nodesSaved,
			healthy: canClear && judged.Health == status.Healthy, windows: judged.Health == status.NotCovered,
		})
	}
}

func (j objectJudge) findings() (all []Finding) {
	add := func(f status.Finding, w engine.Weight) {
		var when span
		when.include(j.moment(j.report.Time))
		when.include(j.moment(f.Since))
		if j.shows(f, when) {
			all = append(all, j.convert(f, when, w))
		}
	}
	for _, n := range j.report.Nodes {
		if !n.Ready {
			for _, f := range j.notReady(j.snapshot.Nodes[n.Name]) {
				add(f, f.Weight())
			}
		}
	}
	for _, f := range j.report.Findings {
		add(f, engine.Problem)
	}
	for _, f := range j.report.Notices {
		add(f, engine.Notice)
	}
	return all
}

// shows reports whether --node, --since and --until keep a finding.
func (j objectJudge) shows(f status.Finding, when span) bool {
	o := j.options
	picked := len(o.Nodes) == 0 || slices.ContainsFunc(f.Nodes, o.picks)
	return picked && Options{Since: o.Since}.covers(when.last) && Options{Until: o.Until}.covers(when.first)
}

func (j objectJudge) convert(f status.Finding, when span, w engine.Weight) Finding {
	var quotes []Quote
	for _, line := range f.Evidence {
		quotes = append(quotes, Quote{text.Escape(cmp.Or(f.Places[line], f.Place)), line})
	}
	if len(quotes) == 0 {
		quotes = []Quote{{text.Escape(f.Place), f.Object}}
	}
	node := text.Quote(f.Node)
	if f.Object != "" {
		node, f.Message = "", f.Object+": "+f.Message
	}
	if f.Command != "" {
		f.Message += " To remove it: " + f.Command
	}
	if lasted := j.report.Time.Sub(f.Since); when.first.Time.IsZero() && !f.Since.IsZero() && lasted > 0 && f.Object == "" {
		f.Message += " It had lasted " + text.Age(lasted) + " when the text was printed."
	}
	at := slices.IndexFunc(j.report.Groups, func(g status.Group) bool { return g.Reason == f.Reason && g.Nodes[0] == f.Node })
	if at >= 0 && f.Object == "" {
		for _, trait := range j.report.Groups[at].Shared {
			f.Message += " The nodes with this problem share the " + trait.String() + "."
		}
	}
	converted := newFinding(node, f.Finding, when, len(quotes), quotes)
	converted.Object, converted.Command, converted.weight = f.Object, f.Command, w
	return converted
}

// notReady has the engine judge a node's Ready condition.
func (j objectJudge) notReady(object *cluster.Node) (all []status.Finding) {
	ready := cluster.Condition(&object.Node, corev1.NodeReady)
	line := text.Quote(strings.TrimRight(fmt.Sprintf("Ready is %s: %s", cmp.Or(ready.Status, corev1.ConditionUnknown), ready.Message), ": "))
	since := ready.LastTransitionTime.Time
	saved := evidence.Saved{NotReady: &evidence.Streak{Since: cmp.Or(since, object.CreationTimestamp.Time), Detail: line}}
	_, diagnosis := engine.Step(engine.State{}, evidence.Evidence{Now: j.report.Time, Saved: &saved}, j.settings)
	for _, f := range diagnosis.Findings {
		// The problem's title names a cause, which the condition may not show.
		f.Message, f.Nodes = "The node is NotReady. See its kubelet's log.", []string{object.Name}
		all = append(all, status.Finding{Finding: f, Node: object.Name, Since: since, Place: object.Place})
	}
	return all
}

// waitingNodes finds what the objects hint at and cannot confirm: a fault that has
// only begun, pods without their events, or events without their counts.
func (j objectJudge) waitingNodes() (names []string) {
	byNode := j.snapshot.PodsByNode()
	for _, n := range j.report.Nodes {
		pods := byNode[n.Name]
		if n.Health == status.Problem || n.Health == status.NotCovered || !n.Ready || !j.options.picks(n.Name) || len(pods) == 0 {
			continue
		}
		e := j.snapshot.Evidence(n.Name, pods, j.report.Time)
		_, diagnosis := engine.Step(engine.State{}, e, j.settings)
		owners, failing := map[string]bool{}, map[string]bool{}
		for _, waiter := range diagnosis.Waiters {
			failing[waiter.Name] = waiter.Failing
		}
		for _, pod := range pods {
			overdue := pod.Phase == "Pending" && pod.Waiting == 0 && e.Now.Sub(pod.Created) >= j.settings.StartGrace
			unexplained := overdue && n.Agent != engine.AgentReporting && !j.snapshot.Listed("events", pod.Namespace)
			if unexplained || failing[engine.VictimOf(&pod.Pod).Name] {
				owners[pod.Owner] = true
			}
		}
		if len(owners) >= j.settings.Owners {
			names = append(names, text.Quote(n.Name))
		}
	}
	return names
}

// doubts leaves out the nodes that have a finding.
func (r objectReport) doubts(findings []Finding) []string {
	var names []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.waiting))) {
		if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Object == "" && (name == "" || f.Node == name) }) {
			names = append(names, cmp.Or(name, "a node that is not named"))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{"pods of several workloads wait on " + text.List(names, 3) +
		", and the input cannot show whose fault that is: add the kubelet's log, or a later 'kubectl get pods,events -A -o yaml'"}
}
