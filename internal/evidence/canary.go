package evidence

import "time"

// CanaryNamespace is where canaries run. Each has the name of its node.
const CanaryNamespace = "nodeagent-canary"

// Canary is what the agent's own pod has shown. While it runs it is also among the Pods.
type Canary struct {
	// On means that this agent runs canaries.
	On bool
	// Last is the last run that has ended, or zero.
	Last CanaryRun
	// Requests are those of other nodes that name this one as a witness now.
	Requests []Request `json:",omitzero"`
	// Comparison is the latest that this node has asked for, or zero.
	Comparison Comparison `json:",omitzero"`
	// Paths is what the node shows of the last test of paths.
	Paths PathRecord `json:",omitzero"`
}

// CanTell reports whether a canary's result can be waited for.
func (c Canary) CanTell() bool { return c.On && c.Last.Result != CanaryUnknown }

// Failing reports whether the last run failed, so that another will follow.
func (c Canary) Failing() bool { return c.On && c.Last.Result == CanaryFailed }

// FailedSince reports whether the last run failed, and did so after then.
func (c Canary) FailedSince(then time.Time) bool { return c.Failing() && c.Last.Time.After(then) }

// A CanaryResult is how a run ended.
type CanaryResult string

// The results.
const (
	CanaryPassed CanaryResult = "passed"
	CanaryFailed CanaryResult = "failed"
	// CanaryUnknown means that no pod could be tried, which says nothing of the node.
	CanaryUnknown CanaryResult = "unknown"
)

// A CanaryRun is kept on the node. Later releases must read its JSON form.
type CanaryRun struct {
	Result CanaryResult `json:"result"`
	// Trigger is why it ran.
	Trigger string `json:"trigger"`
	// Stage is where a run that failed was stuck.
	Stage   string    `json:"stage,omitempty"`
	Message string    `json:"message"`
	Time    time.Time `json:"time"`
	// Seconds is how long a run that passed took to start.
	Seconds float64 `json:"seconds,omitempty"`
}

// A Rate says how many of the last canaries failed.
type Rate struct {
	Failed int `json:"failed"`
	Of     int `json:"of"`
}
