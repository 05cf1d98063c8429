package remedy

import (
	"fmt"
	"slices"
)

// A Mode says whether an action is taken. A flag gives the most that the install allows.
type Mode string

// The modes.
const (
	Off    Mode = "off"
	DryRun Mode = "dry-run"
	On     Mode = "on"
)

// AllModes returns them from the least to the most.
func AllModes() []Mode { return []Mode{Off, DryRun, On} }

// AtMost returns the lesser of two modes. An empty limit is none.
func (m Mode) AtMost(limit Mode) Mode {
	if limit != "" && slices.Index(AllModes(), limit) < slices.Index(AllModes(), m) {
		return limit
	}
	return m
}

// UnmarshalText takes true and false too, since Helm turns a bare on or off into those.
func (m *Mode) UnmarshalText(text []byte) error {
	switch *m = Mode(text); *m {
	case "true":
		*m = On
	case "false":
		*m = Off
	}
	return nil
}

// Modes has one for each action.
type Modes struct {
	Quarantine Mode `json:"quarantine"`
	MovePods   Mode `json:"movePods"`
	Repair     Mode `json:"repair"`
	HandOver   Mode `json:"handOver"`
}

func (m Modes) String() string {
	return fmt.Sprintf("quarantine %s, movePods %s, repair %s, handOver %s", m.Quarantine, m.MovePods, m.Repair, m.HandOver)
}

// AtMost returns what is left of the modes under those limits. Moves and the hand-over follow the taint, and so never exceed it.
func (m Modes) AtMost(limits Modes) Modes {
	quarantine := m.Quarantine.AtMost(limits.Quarantine)
	return Modes{
		Quarantine: quarantine, Repair: m.Repair.AtMost(limits.Repair),
		MovePods: m.MovePods.AtMost(limits.MovePods).AtMost(quarantine), HandOver: quarantine.AtMost(limits.HandOver),
	}
}

// A Pool is what the config says of this node. The zero Pool limits nothing.
type Pool struct {
	Name   string
	Limits Modes
	// Guessed means that the node's labels have not been read, and that Limits are those of the strictest pool.
	Guessed bool
	// Groups are those of the node's that have a cap on taints of their own.
	Groups []Group
}

// A Group is a pool or a zone.
type Group struct {
	// Name is for messages, as in "the pool gpu".
	Name string
	// Selector picks at least its nodes, and Has tells exactly, by their labels.
	Selector string
	Has      func(labels map[string]string) bool
	Cap      int
}
