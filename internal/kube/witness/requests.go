package witness

import (
	"context"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
)

// standsFor is how long a slot must name this node before that is a request. Without it, one
// writer that named other nodes as fast as it could would have the whole fleet run canaries.
const standsFor = time.Second

// An Inbox watches the slots that name this node as a witness.
type Inbox struct {
	client *kube.Client
	leases *watch.Leases
}

// NewInbox returns an Inbox that has yet to run. It calls changed when a request comes, which must not block.
func NewInbox(client *kube.Client, namespace string, changed func()) *Inbox {
	return &Inbox{client, watch.NewLeases(client, namespace, Label(client.NodeName), standsFor, changed)}
}

// Run watches until ctx ends.
func (i *Inbox) Run(ctx context.Context) { i.leases.Run(ctx) }

// Requests returns those that have not expired, oldest first. An error means that the watch is failing.
func (i *Inbox) Requests() (requests []evidence.Request, _ error) {
	leases, err := i.leases.Get()
	for _, lease := range leases {
		if c := claimOf(lease, i.client.ServerTime()); c.test != "" && slices.Contains(c.witnesses, i.client.NodeName) {
			requests = append(requests, evidence.Request{Test: c.test, Time: c.time})
		}
	}
	slices.SortFunc(requests, func(a, b evidence.Request) int { return a.Time.Compare(b.Time) })
	return requests, err
}
