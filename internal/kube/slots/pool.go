// Package slots caps an action across the fleet. A node acts only while it holds a slot,
// which is a Lease with a number in its name, in the agent's namespace.
//
// A repair slot expires, and its Lease is used again. A quarantine slot lasts as long as
// its taint, and its Lease is then deleted.
package slots

import (
	"context"
	"strconv"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/kube"
)

// widestGap is how many missing Leases in a row end a search for higher numbers.
const widestGap = 5

// A pool is the slots of one kind.
type pool struct {
	client            *kube.Client
	namespace, prefix string
	// byName means that a Lease is made with PUT, since RBAC can hold that to a few names, and cannot so hold a POST.
	byName bool
}

func (p pool) name(number int) string { return p.prefix + strconv.Itoa(number) }

func isNumbered(name, prefix string) bool {
	number, prefixed := strings.CutPrefix(name, prefix)
	_, err := strconv.ParseUint(number, 10, 16)
	return prefixed && err == nil
}

// Holder names the node that last took a slot.
func Holder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func exists(lease *coordinationv1.Lease) bool { return lease.ResourceVersion != "" }

// get returns a Lease that has only its name if there is none. It skips the client's
// limit of five requests a second, which would make a taint wait 20 s for a whole scan.
func (p pool) get(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	err := p.client.CoordinationV1.Get().Namespace(p.namespace).Resource("leases").Name(name).
		Throttle(nil).Timeout(kube.RequestTimeout).Do(ctx).Into(lease)
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
	return lease, kube.Explain(err, "get leases in "+p.namespace)
}

// scan visits the slots one by one from number 0, since an agent may not list Leases.
// Before each it asks more, where gap is how many in a row have just been missing.
func (p pool) scan(ctx context.Context, more func(number, gap int) bool, visit func(number int, lease *coordinationv1.Lease) error) error {
	for number, gap := 0, 0; more(number, gap); number++ {
		lease, err := p.get(ctx, p.name(number))
		if err != nil {
			return err
		}
		if gap++; exists(lease) {
			gap = 0
		}
		if err := visit(number, lease); err != nil {
			return err
		}
	}
	return nil
}

// write creates a Lease, or updates the version that was read. So of the nodes that
// race for a slot one wins, and LostRace is true for the errors of the others.
func (p pool) write(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	request, verb := p.client.CoordinationV1.Post(), "create"
	if p.byName {
		request = p.client.CoordinationV1.Put().Name(lease.Name)
	}
	if exists(lease) {
		request, verb = p.client.CoordinationV1.Put().Name(lease.Name), "update"
	}
	written := &coordinationv1.Lease{}
	err := request.Namespace(p.namespace).Resource("leases").Timeout(kube.RequestTimeout).Body(lease).Do(ctx).Into(written)
	return written, kube.Explain(err, verb+" leases in "+p.namespace)
}

// LostRace reports whether another node has written the Lease first. A PUT that meets a new one is asked for its version.
func LostRace(err error) bool {
	cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || cause.Field == "metadata.resourceVersion"
}

// Delete fails if a node has taken the slot since it was read.
func Delete(ctx context.Context, client *kube.Client, lease *coordinationv1.Lease) error {
	return client.CoordinationV1.Delete().Namespace(lease.Namespace).Resource("leases").Name(lease.Name).
		Body(metav1.NewRVDeletionPrecondition(lease.ResourceVersion)).Timeout(kube.RequestTimeout).Do(ctx).Error()
}
