package evidence

import "time"

// A Record is what the node keeps of a finding, for the next agent and for
// status. Later releases must read its JSON form.
type Record struct {
	Reason    Reason    `json:"reason"`
	Condition Condition `json:"condition"`
	FromRule  bool      `json:"fromRule,omitempty"`
	Since     time.Time `json:"since"`
	Seen      time.Time `json:"seen"`
	Detail    string    `json:"detail,omitempty"`
	Stage     string    `json:"stage,omitempty"`
	// Pods holds the UIDs of the first few victims.
	Pods     []string    `json:"pods,omitempty"`
	Measured bool        `json:"measured,omitempty"`
	AtStart  bool        `json:"atStart,omitempty"`
	Basis    StoredBasis `json:"basis,omitempty"`
	// Shared means that the same test failed on its witnesses.
	Shared bool `json:"shared,omitempty"`
	Rate   Rate `json:"rate,omitzero"`
}

// A StoredBasis is a Basis as a number, which is how a Record has it.
type StoredBasis int

// Named gives the basis.
func (b StoredBasis) Named() Basis { return Basis(b) }
