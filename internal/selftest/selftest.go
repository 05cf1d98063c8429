// Package selftest shows that an install works before a real fault does. A workstation asks one
// node's agent by an annotation, and the agent answers in another, so the tests use the agent's own credential.
package selftest

// The annotations, on the node.
const (
	// RequestAnnotation holds a Request. The agent removes it.
	RequestAnnotation = "nodeagent/run-selftest"
	// AnswerAnnotation holds an Answer for a few minutes.
	AnswerAnnotation = "nodeagent/selftest"
)

// A Request names what the agent should try to reach and be refused.
type Request struct {
	ID string `json:"id"`
	// OtherNode is any other node, and OtherPod the agent's pod on it. Either may be empty.
	OtherNode string `json:"otherNode,omitempty"`
	OtherPod  string `json:"otherPod,omitempty"`
	// NoPolicies means that the cluster is too old to have any.
	NoPolicies bool `json:"noPolicies,omitempty"`
	// Alert is the severity of a test alert, if one is wanted.
	Alert string `json:"alert,omitempty"`
}

// Severities returns those that a test alert may have.
func Severities() []string { return []string{"info", "warning", "critical"} }

// An Answer is the agent's part of a self-test.
type Answer struct {
	ID     string  `json:"id"`
	Checks []Check `json:"checks"`
}

// A Check is one line of the report. Its JSON form is a promise to scripts.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	// Fix is set unless it has passed or was skipped.
	Fix string `json:"fix,omitempty"`
}

// A Result is how a check has ended.
type Result string

// The results. A check is skipped only if it does not apply to the install.
const (
	Passed  Result = "passed"
	Failed  Result = "failed"
	Unknown Result = "unknown"
	Skipped Result = "skipped"
)

func passed(name, detail string) Check  { return Check{Name: name, Result: Passed, Detail: detail} }
func skipped(name, detail string) Check { return Check{Name: name, Result: Skipped, Detail: detail} }
