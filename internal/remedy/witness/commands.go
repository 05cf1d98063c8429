package witness

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// ErrSlotLost means that another node wrote to the slot while this one held it.
var ErrSlotLost = errors.New("another node has taken over this node's slot for asking witnesses")

// An API is the API server as a node that asks sees it.
type API interface {
	// Ask takes a slot and names witnesses on it. If it finds none it frees the slot again.
	// If other nodes have all the slots, it returns the witnesses that one of them has named for the test, if any has.
	Ask(context.Context, evidence.Test) (Round, error)
	// Answers reads a witness's node.
	Answers(ctx context.Context, node string) ([]evidence.Answer, error)
	// FreeSlot gives up the slot, or returns ErrSlotLost. The next Ask does not reuse the silent witnesses.
	FreeSlot(ctx context.Context, silent []string) error
	FleetSize(context.Context) (int, error)
}

// A Round is one asking.
type Round struct {
	// Own means that this node chose the witnesses.
	Own bool
	// Since is the time of the oldest answer that counts, by the API server's clock.
	Since     time.Time
	Witnesses []Witness
}

// A Witness is another node, with the answers that it last showed.
type Witness struct {
	Name     string
	SameZone bool
	Answers  []evidence.Answer
}

type ask struct {
	api   API
	test  evidence.Test
	round Round
}

func (c *ask) Do(ctx context.Context, _ func(remedy.Plan)) (err error) {
	c.round, err = c.api.Ask(ctx, c.test)
	return err
}

type poll struct {
	api     API
	nodes   []string
	answers map[string][]evidence.Answer
}

// Do goes on past a failure, so that one witness cannot hide the others.
func (c *poll) Do(ctx context.Context, _ func(remedy.Plan)) (failure error) {
	c.answers = map[string][]evidence.Answer{}
	for _, node := range c.nodes {
		answers, err := c.api.Answers(ctx, node)
		c.answers[node], failure = answers, cmp.Or(failure, err)
	}
	return failure
}

type freeSlot struct {
	api    API
	silent []string
}

func (c *freeSlot) Do(ctx context.Context, _ func(remedy.Plan)) error {
	return c.api.FreeSlot(ctx, c.silent)
}

type readSize struct {
	api  API
	size int
}

func (c *readSize) Do(ctx context.Context, _ func(remedy.Plan)) (err error) {
	c.size, err = c.api.FleetSize(ctx)
	return err
}
