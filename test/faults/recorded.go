//go:build linux

package faults

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
)

// EnoughWorkloads is how many stuck workloads the agent needs to blame the node for any error.
const EnoughWorkloads = 3

// Recorded returns the faults that have a recording. Look-alikes share one where they cannot hide each other:
// an arriving image would excuse a slow hook, and would keep a wrong name from being tried.
func Recorded() []Fault {
	all := All()
	var kinds []Maker
	for _, key := range []string{"finalizer", "grace", "init", "secret", "command", "large"} {
		kinds = append(kinds, all[slices.Index(Keys(all), key)].Make)
	}
	tenants := []Maker{prepareMistakes}
	for _, m := range lab.Mistakes() {
		tenants = append(tenants, ownFault(m.Change))
	}
	all = slices.DeleteFunc(all, Fault.IsLookAlike)
	return slices.Insert(all, slices.Index(Keys(all), "reboot"),
		together("lookalikes", "The drill's look-alikes", kinds), together("tenants", "Tenants' mistakes, and a wrong image name", tenants))
}

// prepareMistakes readies the node for lab.Mistakes. Its own pods have a wrong image name.
func prepareMistakes(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
	use, fix, err := pullSlowly("mistyped")(ctx, n)
	use.Ending = n.EndHooks
	return use, fix, cmp.Or(err, n.PrepareMistakes(ctx, "default", otherNamespace))
}

// together makes one look-alike of several, each with a few workloads. Only the first may have an Ending.
func together(key, title string, kinds []Maker) Fault {
	makeAll := func(ctx context.Context, n *lab.Node) (Use, lab.Fix, error) {
		uses, fixes := make([]Use, len(kinds)), make([]lab.Fix, len(kinds))
		for i, kind := range kinds {
			var err error
			if uses[i], fixes[i], err = kind(ctx, n); err != nil {
				return Use{}, nil, err
			}
		}
		use := Use{Ending: uses[0].Ending, Change: func(pod *corev1.Pod, nth int) { uses[nth/EnoughWorkloads].Change(pod, nth) }}
		return use, func(ctx context.Context) (err error) {
			for _, fix := range fixes {
				err = errors.Join(err, fix(ctx))
			}
			return err
		}, nil
	}
	// They come close together, so that the last kind too outlasts the longest wait that the agent allows.
	return Fault{Key: key, Title: title, Lasts: Longest + 30*time.Second, Make: makeAll, Workloads: EnoughWorkloads * len(kinds), Every: 4 * time.Second}
}
