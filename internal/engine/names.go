package engine

import "github.com/nodeagent/nodeagent/internal/detect"

// These are the parts of the detectors that the engine's callers see.
type (
	CanaryState = detect.CanaryState
	SystemPods  = detect.SystemPods
	Thresholds  = detect.Thresholds
	Waiter      = detect.Waiter
)

// These are the functions of theirs that its callers use.
var (
	Rounds   = detect.Rounds
	VictimOf = detect.VictimOf
)
