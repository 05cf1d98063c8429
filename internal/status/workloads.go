package status

import (
	"fmt"
	"slices"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// judgeWorkloads comes after the nodes, whose findings are evidence about the
// workloads. Theirs are in turn evidence about the operators.
func (j *judge) judgeWorkloads() {
	operators := j.snapshot.Operators()
	for w := range j.snapshot.WorkloadEvidence(j.now.Add(-j.settings.ChurnWindow), j.now) {
		w.SickNodes = j.sick
		for _, f := range j.judgeObject(evidence.Object{Workload: w}, w.String(), w.Place) {
			for i := range operators {
				if o := &operators[i]; slices.Contains(o.Namespaces, w.Namespace) {
					o.Troubles, o.Pods = append(o.Troubles, fmt.Sprintf("%s has %s", f.Object, f.Reason)), append(o.Pods, f.Pods...)
				}
			}
		}
	}
	for _, o := range operators {
		j.judgeObject(evidence.Object{Operator: &o}, "ClusterOperator "+o.Name, o.Place)
	}
}

// judgeObject adds an object's findings and notices to the report, and returns the findings.
func (j *judge) judgeObject(object evidence.Object, name, place string) []Finding {
	selected := func(node string) bool {
		return j.snapshot.NodeSelector == "" || j.snapshot.Nodes[node] != nil || !j.snapshot.Listed("nodes", "")
	}
	convert := func(found []engine.Finding) (shown []Finding) {
		for _, found := range found {
			f := newFinding(found)
			f.Object, f.Place = text.Quote(name), place
			if len(f.Nodes) == 1 {
				f.Node = f.Nodes[0]
			}
			if len(f.Nodes) == 0 || slices.ContainsFunc(f.Nodes, selected) {
				shown = append(shown, f)
			}
		}
		return shown
	}
	diagnosis := j.step(evidence.Evidence{Now: j.now, Object: object})
	findings := convert(diagnosis.Findings)
	j.report.Findings = append(j.report.Findings, findings...)
	j.report.Notices = append(j.report.Notices, convert(diagnosis.Notices)...)
	return findings
}
