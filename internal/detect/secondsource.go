package detect

import "github.com/nodeagent/nodeagent/internal/evidence"

// BorneOutBy makes a finding rest on the node's own state while that shows it too.
func (d Detector) BorneOutBy(shows func(*Node) bool) Detector {
	find := d.run
	d.run = func(n *Node) Result {
		r := find(n)
		if r.Outcome == Present && shows(n) {
			r.Basis = evidence.OnMeasurement
		}
		return r
	}
	return d
}
