package witness

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy/witness"
)

// The canary component's role and policy repeat these.
const (
	// slotLabel is on every slot, so that one request reads them all.
	slotLabel           = "nodeagent/witness-slot"
	testAnnotation      = "nodeagent/test"
	witnessesAnnotation = "nodeagent/witnesses"
	mostWitnesses       = 3
)

const (
	// slotLasts is the reader's, and not the Lease's own duration, which its writer could make as long as it liked.
	slotLasts = witness.Patience + 10*time.Second
	// clockSlack is how far two nodes may disagree about the API server's time.
	clockSlack = 5 * time.Second
)

func slotNames() []string { return []string{"witness-0", "witness-1", "witness-2", "witness-3"} }

// IsSlot reports whether a Lease of that name is a slot for asking.
func IsSlot(name string) bool { return slices.Contains(slotNames(), name) }

// Label is on the slots that name a node as a witness. A node's name may be too long for a label.
func Label(node string) string {
	sum := sha256.Sum256([]byte(node))
	return fmt.Sprintf("nodeagent/witness-%x", sum[:16])
}

// A claim is what a slot says. The zero one is that of a free slot.
type claim struct {
	holder    string
	test      evidence.Test
	time      time.Time
	witnesses []string
}

// claimOf believes no more of a Lease than an agent would have written. One that has expired or is dated in the future is free.
func claimOf(lease *coordinationv1.Lease, now time.Time) claim {
	holder, renewed := ptr.Deref(lease.Spec.HolderIdentity, ""), lease.Spec.RenewTime
	if !IsSlot(lease.Name) || holder == "" || renewed == nil || now.Sub(renewed.Time) > slotLasts || renewed.Sub(now) > clockSlack {
		return claim{}
	}
	c := claim{holder: holder, time: renewed.UTC()}
	if test := evidence.Test(lease.Annotations[testAnnotation]); slices.Contains(evidence.Tests(), test) {
		c.test = test
	}
	for name := range strings.SplitSeq(lease.Annotations[witnessesAnnotation], ",") {
		if len(c.witnesses) < mostWitnesses && len(validation.IsDNS1123Subdomain(name)) == 0 && !slices.Contains(c.witnesses, name) {
			c.witnesses = append(c.witnesses, name)
		}
	}
	return c
}

// over returns the Lease that replaces that version of a slot. It keeps nothing that the last writer put there.
func (c claim) over(old *coordinationv1.Lease) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name: old.Name, UID: old.UID, ResourceVersion: old.ResourceVersion, Labels: map[string]string{slotLabel: ""},
		ManagedFields: []metav1.ManagedFieldsEntry{{}}, // One empty entry clears them.
	}}
	if c.holder != "" {
		lease.Spec = coordinationv1.LeaseSpec{
			HolderIdentity: &c.holder, RenewTime: &metav1.MicroTime{Time: c.time}, LeaseDurationSeconds: new(int32(slotLasts / time.Second)),
		}
	}
	if len(c.witnesses) > 0 {
		lease.Annotations = map[string]string{testAnnotation: string(c.test), witnessesAnnotation: strings.Join(c.witnesses, ",")}
	}
	for _, node := range c.witnesses {
		lease.Labels[Label(node)] = ""
	}
	return lease
}
