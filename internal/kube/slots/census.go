package slots

import (
	"cmp"
	"slices"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// A Slot is a quarantine slot that is held, as it was read.
type Slot struct {
	*coordinationv1.Lease
	number       int
	use          Use
	holderLabels map[string]string
}

// Tainted reports whether the holder had its taint.
func (s Slot) Tainted() bool { return s.use == Tainted || s.use == SwitchedOff }

// compareAge puts the older slot first. Every node gets the same order.
func compareAge(a, b Slot) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.number, b.number))
}

// A Census is the quarantine slots that one node has read.
type Census struct {
	Node   *corev1.Node
	Own    []Slot
	others []Slot
}

func (c *Census) has(number int) bool {
	return slices.ContainsFunc(slices.Concat(c.Own, c.others), func(s Slot) bool { return s.number == number })
}

// holders names the other nodes whose slots match.
func (c *Census) holders(match func(Slot) bool) (names []string) {
	for _, s := range c.others {
		if name := Holder(s.Lease); match(s) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Counted names the nodes that count against a new taint. A node that is down itself counts
// those that are switched off too, or a fault that makes every node NotReady would taint them all.
func (c *Census) Counted() []string { return c.holders(c.counts) }

func (c *Census) counts(s Slot) bool {
	return s.use == Tainted || s.use == New || s.use == SwitchedOff && !downSince(c.Node).IsZero()
}

// RoomForNew returns a *quarantine.FullError if the fleet's cap, or a group's, allows no further taint.
func (c *Census) RoomForNew(command quarantine.Command) error {
	if counted := c.Counted(); len(counted) >= command.Cap {
		return &quarantine.FullError{Cap: command.Cap, Holders: counted}
	}
	for _, group := range command.Groups {
		if counted := c.holders(func(s Slot) bool { return c.counts(s) && group.Has(s.holderLabels) }); len(counted) >= group.Cap {
			return &quarantine.FullError{Cap: group.Cap, Holders: counted, Group: group.Name}
		}
	}
	return nil
}

// RoomToKeep checks the fleet's cap for a taint that is there. The cap can be exceeded when a node that was switched
// off comes back. Each node counts only older slots, so only the newest give their taints up.
func (c *Census) RoomToKeep(own Slot, limit int) error {
	takenUnder, _ := strconv.Atoi(own.Annotations[capAnnotation]) // Without the annotation the present cap decides.
	older := c.holders(func(s Slot) bool { return s.use == Tainted && compareAge(s, own) < 0 })
	if len(older) >= max(limit, takenUnder, 1) {
		return &quarantine.FullError{Cap: limit, Holders: older}
	}
	return nil
}
