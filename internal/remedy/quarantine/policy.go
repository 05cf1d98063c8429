package quarantine

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxSlots bounds any cap, since a node that wants a slot reads them all.
	MaxSlots = 100
	// DefaultCeiling bounds the cap where the user has set none.
	DefaultCeiling = 10
	defaultPercent = 2
)

// A Policy is the user's limits on quarantine.
type Policy struct {
	MaxNodes    MaxNodes   `yaml:"maxNodes"`
	MaxNodesPer []LabelCap `yaml:"maxNodesPer"`
	// Probation is how long a first taint stays where nothing can verify a recovery.
	// It doubles with each taint that follows, up to MaxProbation.
	Probation      time.Duration `yaml:"probation"`
	MaxProbation   time.Duration `yaml:"maxProbation"`
	MovesPerMinute int           `yaml:"movesPerMinute"`
}

// A LabelCap is a cap for each value of a label, such as each zone.
type LabelCap struct {
	Label    string `yaml:"label"`
	MaxNodes int    `yaml:"maxNodes"`
}

// DefaultPolicy is safe to leave on across a fleet.
func DefaultPolicy() Policy {
	return Policy{Probation: 5 * time.Minute, MaxProbation: 2 * time.Hour, MovesPerMinute: 10}
}

// MaxNodes is how many nodes may be tainted at once: a number, a percentage of
// the fleet, or empty for the default.
type MaxNodes string

func (m MaxNodes) parse() (value int, percent bool, err error) {
	if m == "" {
		return defaultPercent, true, nil
	}
	digits, percent := strings.CutSuffix(string(m), "%")
	if value, err = strconv.Atoi(digits); err != nil || value < 1 || value > MaxSlots {
		return 0, false, fmt.Errorf("%.40q is out of range: give a number from 1 to %d, or a percentage such as 5%%", m, MaxSlots)
	}
	return value, percent, nil
}

// Check says what is wrong with the value, if anything is.
func (m MaxNodes) Check() error {
	_, _, err := m.parse()
	return err
}

// Cap gives the number for a fleet, which always leaves one node untainted.
// A size of zero is an unknown one, for which only a plain number gives a cap.
func (m MaxNodes) Cap(size int) int {
	value, percent, _ := m.parse() // A bad value gives zero, which allows no taint.
	switch {
	case size <= 0 && percent:
		return 0
	case size <= 0:
		return value
	case m == "":
		value = min(max(1, size*value/100), DefaultCeiling)
	case percent:
		value = min(max(1, size*value/100), MaxSlots)
	}
	return min(value, size-1)
}
