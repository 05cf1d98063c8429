package evidence

import (
	"fmt"
	"slices"
)

// A Basis is the surest thing that a finding rests on. A greater one is harder to forge.
// Nodes keep these numbers in their findings, so they must not change.
type Basis int

// The bases.
const (
	// OnLog means that only text shows the fault.
	OnLog Basis = iota
	// OnStuckPods means that the statuses of real pods show it, which their authors could have brought about.
	OnStuckPods
	// OnCanary means that the agent's own pod is stuck.
	OnCanary
	// OnMeasurement means that the node itself shows the fault.
	OnMeasurement
)

var basisNames = []string{OnLog: "log", OnStuckPods: "pods", OnCanary: "canary", OnMeasurement: "measurement"}

// Tested reports whether the basis is one that no tenant can forge. A number from a later release is not.
func (b Basis) Tested() bool { return b == OnCanary || b == OnMeasurement }

func (b Basis) String() string {
	if b < 0 || int(b) >= len(basisNames) {
		return basisNames[OnLog]
	}
	return basisNames[b]
}

// MarshalText gives the name that reports show.
func (b Basis) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText undoes MarshalText.
func (b *Basis) UnmarshalText(name []byte) error {
	at := slices.Index(basisNames, string(name))
	if at < 0 {
		return fmt.Errorf("%q is no basis", name)
	}
	*b = Basis(at)
	return nil
}

// Caveat is the sentence that ends the message of an untested finding, with its leading space.
func (b Basis) Caveat() string {
	switch {
	case b.Tested():
		return ""
	case b == OnStuckPods:
		return " Untested: only pods show it."
	}
	return " Untested: only the log shows it."
}
