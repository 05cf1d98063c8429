package kube

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

// A place is a Lease as it was read.
type place struct {
	*coordinationv1.Lease
	number int
	use    PlaceUse
}

func (p place) tainted() bool { return p.use == PlaceTainted || p.use == PlaceSwitchedOff }

// compareAge puts the older place first. Every node gets the same order.
func compareAge(a, b place) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.number, b.number))
}

// A census is the places that one node has read.
type census struct {
	node        *corev1.Node
	own, others []place
}

func (c *census) has(number int) bool {
	return slices.ContainsFunc(slices.Concat(c.own, c.others), func(p place) bool { return p.number == number })
}

// holders names the other nodes that hold a place of one kind.
func (c *census) holders(kind func(place) bool) (names []string) {
	for _, p := range c.others {
		if name := PlaceHolder(p.Lease); kind(p) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// rivals names the nodes that count against a new taint. A node that is down itself counts
// those that are switched off too, or a fault that makes every node NotReady would taint them all.
func (c *census) rivals() []string {
	down := !downSince(c.node).IsZero()
	return c.holders(func(p place) bool { return p.use == PlaceTainted || p.use == PlaceNew || down && p.tainted() })
}

// roomForNew returns a *quarantine.FullError if the cap allows no further taint.
func (c *census) roomForNew(limit int) error {
	if rivals := c.rivals(); len(rivals) >= limit {
		return &quarantine.FullError{Cap: limit, Holders: rivals}
	}
	return nil
}

// roomToKeep does the same for a taint that is there. The cap is passed when a node that was switched
// off comes back. Each node counts only older places, so only the newest give their taints up.
func (c *census) roomToKeep(own place, limit int) error {
	takenUnder, _ := strconv.Atoi(own.Annotations[capAnnotation]) // Without it the present cap decides.
	older := c.holders(func(p place) bool { return p.use == PlaceTainted && compareAge(p, own) < 0 })
	if len(older) >= max(limit, takenUnder, 1) {
		return &quarantine.FullError{Cap: limit, Holders: older}
	}
	return nil
}

// readPlace adds the place with this number to the census, if it is held.
func (q *Quarantine) readPlace(ctx context.Context, c *census, number int) error {
	lease, err := q.lease(ctx, number)
	if err != nil || lease == nil {
		return err
	}
	use, err := q.useOf(ctx, lease)
	if heldBy(lease, c.node) {
		c.own = append(c.own, place{lease, number, use})
	} else {
		c.others = append(c.others, place{lease, number, use})
	}
	return err
}

// readAll reads every number, since places are freed in any order and leave gaps.
func (q *Quarantine) readAll(ctx context.Context, node *corev1.Node) (*census, error) {
	c := &census{node: node}
	for number := range quarantine.MaxSlots {
		if err := q.readPlace(ctx, c, number); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// readFirst is all that most of a sick fleet does: it stops as soon as the cap is full. It goes
// a little past the cap, so that a gap does not make each node take a place and give it back.
func (q *Quarantine) readFirst(ctx context.Context, node *corev1.Node, limit int) (*census, error) {
	c := &census{node: node}
	for number := 0; number < quarantine.MaxSlots && c.roomForNew(limit) == nil; number++ {
		if free := number - len(c.own) - len(c.others); free >= limit+quarantine.DefaultCeiling {
			break
		}
		if err := q.readPlace(ctx, c, number); err != nil {
			return nil, err
		}
	}
	return c, nil
}
