package evidence

import "time"

// A Test is a kind of canary.
type Test string

// The tests.
const (
	// StartTest uses the image that is on the node.
	StartTest Test = "start"
	// PullTest pulls it again first.
	PullTest Test = "pull"
	// PathTest starts, and then tries every path but PathEndpoint.
	PathTest Test = "paths"
	// EndpointTest tries that one too, which makes every node's kube-proxy change its rules.
	EndpointTest Test = "endpoint"
)

// Tests returns them all.
func Tests() []Test { return []Test{StartTest, PullTest, PathTest, EndpointTest} }

// Paths returns those that the test tries.
func (t Test) Paths() Path {
	switch t {
	case PathTest:
		return AllPaths &^ PathEndpoint
	case EndpointTest:
		return AllPaths
	}
	return 0
}

// TestOf returns the cheapest test that tries those paths.
func TestOf(paths Path) Test {
	if PathEndpoint.In(paths) {
		return EndpointTest
	}
	return PathTest
}

// A Question is whether a test fails at the same stage on other nodes. The zero one asks nothing.
type Question struct {
	Test  Test
	Stage Stage
	// Path is the one that decides the outcome, in a test of paths.
	Path Path `json:",omitzero"`
	// Reason stands in for Stage, for a fault that the canary may not show. A witness that has it too has failed.
	Reason Reason `json:",omitzero"`
}

// A Request is another node's wish that this one be its witness.
type Request struct {
	Test Test
	// Time is when it asked, by the API server's clock.
	Time time.Time
}

// An Answer is what a witness keeps on its own node, one for each test. Later releases must read its JSON form.
type Answer struct {
	Test   Test         `json:"test"`
	Result CanaryResult `json:"result"`
	// Stage is where a run that failed was stuck.
	Stage string `json:"stage,omitempty"`
	// Passed and Failed are for a test of paths.
	Passed Path `json:"passed,omitzero"`
	Failed Path `json:"failed,omitzero"`
	// Faults are the witness's own tested findings.
	Faults []Reason `json:"faults,omitempty"`
	// Time is when the result was known, by the API server's clock.
	Time time.Time `json:"time"`
}

// A Comparison is what the witnesses have made of a question.
type Comparison struct {
	Question
	Outcome ComparisonOutcome
	// Time is when the outcome was known, by this node's clock.
	Time time.Time
	// Passed and Failed name the witnesses that gave those answers.
	Passed, Failed []string
	// Own and Shared hold the paths that have those outcomes, in a test of paths.
	Own, Shared Path `json:",omitzero"`
}

// A ComparisonOutcome is empty until the witnesses have had their turn.
type ComparisonOutcome string

// The outcomes.
const (
	// OwnFault means that the test passes elsewhere.
	OwnFault ComparisonOutcome = "own"
	// SharedFault means that it fails elsewhere too.
	SharedFault ComparisonOutcome = "shared"
	// NoAnswer means that there is no witness, or that none could tell in time.
	NoAnswer ComparisonOutcome = "unanswered"
)
