package history

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/text"
)

// A Reader turns what the nodes have stored into the records of a report.
type Reader struct {
	// Since leaves out the incidents that had ended by then.
	Since time.Time
	// UIDs has each node's that exists, by its name. It is nil if the nodes could not be listed.
	UIDs map[string]string

	Tally *Tally
	// Full names the nodes that have dropped records of the report's time for want of room.
	Full []string
	// Unread says which records could not be read, and why.
	Unread []string
}

// Read counts a node's records and returns them, oldest first.
func (r *Reader) Read(node string, stored Stored) (records []Record) {
	if stored.Dropped().After(r.Since) {
		r.Full = append(r.Full, node)
	}
	for _, key := range stored.Keys() {
		record, err := Decode(stored[key])
		if err != nil {
			r.Unread = append(r.Unread, text.Quote(fmt.Sprintf("%s of %s: %v", key, node, err)))
			continue
		}
		// The policy vouches for the object's name, and not for what is in it.
		record.Node = node
		if uid, exists := r.UIDs[node]; record.Outcome == Ongoing && r.UIDs != nil && (!exists || record.NodeUID != "" && uid != record.NodeUID) {
			record.Outcome = Deleted
		}
		if record.Outcome == Ongoing || !record.Last().Before(r.Since) {
			r.Tally.Add(&record)
			records = append(records, record)
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int { return a.Began.Compare(b.Began) })
	return records
}
