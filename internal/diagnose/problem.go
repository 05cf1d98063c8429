// Package diagnose turns evidence and a time into findings, and holds the
// catalogue of problems. It does no I/O and reads no clock.
package diagnose

import (
	"slices"
	"strings"
	"time"
)

// A Condition is the type of a node condition. It is True for a problem.
type Condition string

// The conditions that the catalogue feeds.
const (
	PodCgroupProblem   Condition = "PodCgroupProblem"
	SystemdProblem     Condition = "SystemdProblem"
	KubeletSyncProblem Condition = "KubeletSyncProblem"
	SystemPodProblem   Condition = "SystemPodProblem"
)

// A Reason names a problem, or the want of one.
type Reason string

// A Repair is what the agent could do about a finding.
type Repair string

// The repairs.
const (
	NoRepair       Repair = "none"
	RestartKubelet Repair = "restart-kubelet"
)

// A Problem is declared once, with all that the agent knows of it.
type Problem struct {
	Reason Reason
	// Condition is empty for a problem that gives only an event.
	Condition Condition
	// Title says what is wrong, and Mend what to do, briefly enough for the
	// condition's message.
	Title, Mend string
	// Meaning, Proof and Advice are the runbook. Proof says how it is
	// recognised, how long it must last and what clears it.
	Meaning, Proof, Advice string
	// RestartCures means that a kubelet restart is known to cure it.
	RestartCures bool

	signs []sign
	judge func(*trial) ruling
	// causes are the problems of which this one can be a symptom.
	causes []Reason
}

// Catalogue returns every problem. Within a condition, causes come first.
func Catalogue() []Problem {
	return slices.Concat(cgroupProblems(), systemdProblems(), syncProblems(), systemPodProblems(), eventProblems())
}

// Lookup finds a problem by its reason, in any case.
func Lookup(reason Reason) (Problem, bool) {
	for _, problem := range Catalogue() {
		if strings.EqualFold(string(problem.Reason), string(reason)) {
			return problem, true
		}
	}
	return Problem{}, false
}

// A Finding is a conclusion. Its JSON form is a promise to scripts.
type Finding struct {
	Reason    Reason    `json:"reason"`
	Condition Condition `json:"condition"`
	Message   string    `json:"message"`
	Evidence  []string  `json:"evidence"`
	Pods      []string  `json:"pods"`
	Advice    string    `json:"advice"`
	Repair    Repair    `json:"repair"`
	// Cause is the finding of which this one is a symptom.
	Cause Reason `json:"cause,omitempty"`

	// Standing means that it is not seen now, but that nothing shows a recovery.
	Standing bool     `json:"-"`
	Victims  []Victim `json:"-"`

	seen              time.Time
	atStart, measured bool
}

// A Victim is a pod that a problem keeps from running.
type Victim struct {
	// UID is the one in its cgroup's name.
	UID string
	// Name is NAMESPACE/NAME.
	Name   string
	Static bool
}

// BuiltIn reports whether the catalogue feeds the condition.
func BuiltIn(c Condition) bool {
	return c == PodCgroupProblem || c == SystemdProblem || c == KubeletSyncProblem || c == SystemPodProblem
}

// Reserved reports whether a condition is the catalogue's or Kubernetes', so
// that no rule may own it.
func Reserved(c Condition) bool {
	return BuiltIn(c) || slices.Contains([]Condition{"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "OutOfDisk"}, c)
}
