// Package canary decides when the agent runs its own pod, and when a run has
// ended. It is pure: what the pod shows is judged by the engine, as any pod's is.
package canary

import "time"

// A Policy is the user's limits on the canary.
type Policy struct {
	// Period is the longest that the node may go with no pod starting. Zero is no limit.
	Period time.Duration `yaml:"period,omitempty"`
	// Timeout is how long a run that is stuck goes on trying.
	Timeout time.Duration `yaml:"timeout"`
	// FleetRate is how many runs a second a whole fleet makes, at most, when all of it restarts.
	FleetRate int `yaml:"fleetRate"`
}

// DefaultPolicy is safe to leave on across a fleet.
func DefaultPolicy() Policy { return Policy{Timeout: 2 * time.Minute, FleetRate: 10} }
