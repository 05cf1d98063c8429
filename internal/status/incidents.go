package status

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
)

// An Incident is a fault of the cluster's: the nodes that have one reason, and whose witnesses failed the same test.
type Incident struct {
	Reason catalog.Reason `json:"reason"`
	Nodes  []string       `json:"nodes"`
	// Since is when it began on the first of them, and Message is that node's.
	Since   time.Time `json:"since,omitzero"`
	Message string    `json:"message"`
}

// incidentsOf returns one for each reason that is shared, the largest first.
func incidentsOf(findings []Finding) (incidents []Incident) {
	for _, f := range findings {
		if !f.Shared {
			continue
		}
		at := slices.IndexFunc(incidents, func(i Incident) bool { return i.Reason == f.Reason })
		if at < 0 {
			at, incidents = len(incidents), append(incidents, Incident{Reason: f.Reason, Since: f.Since, Message: f.Message})
		}
		incident := &incidents[at]
		incident.Nodes = append(incident.Nodes, f.Node)
		if !f.Since.IsZero() && (incident.Since.IsZero() || f.Since.Before(incident.Since)) {
			incident.Since, incident.Message = f.Since, f.Message
		}
	}
	slices.SortStableFunc(incidents, func(a, b Incident) int { return len(b.Nodes) - len(a.Nodes) })
	return incidents
}
