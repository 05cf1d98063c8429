package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Status is a condition's. True is a problem, and Unknown is never healthy.
type Status string

// The three answers.
const (
	True    Status = "True"
	False   Status = "False"
	Unknown Status = "Unknown"
)

// A Verdict is the state of one condition.
type Verdict struct {
	Condition catalog.Condition `json:"type"`
	Status    Status            `json:"status"`
	Reason    catalog.Reason    `json:"reason"`
	Message   string            `json:"message"`
}

// A question is a condition that is to be answered.
type question struct {
	healthy Verdict
	// unknown says why it cannot be answered False.
	unknown *evidence.Unreadable
	// asked is false where its main source is not in use.
	asked bool
}

func verdicts(before State, after *State, findings []Finding, e *evidence.Evidence, s *Settings) (all []Verdict) {
	after.healthy = map[catalog.Condition]time.Time{}
	for _, q := range questions(e, s) {
		condition := q.healthy.Condition
		at := shownBy(condition, findings)
		lastHealthy, wasHealthy := before.healthy[condition]
		switch {
		case at >= 0:
			all = append(all, Verdict{condition, True, findings[at].Reason, findings[at].Message})
		case !q.asked:
		case q.unknown == nil:
			after.healthy[condition] = e.Now
			all = append(all, q.healthy)
		case wasHealthy && e.Now.Sub(lastHealthy) < s.UnknownGrace:
			// A source that is away for a moment, as in a restart, flips nothing.
			after.healthy[condition] = lastHealthy
			all = append(all, q.healthy)
		default:
			all = append(all, Verdict{condition, Unknown, q.unknown.Reason, text.Quote(q.unknown.Message)})
		}
	}
	return all
}

// shownBy returns the index of the finding that a condition shows, or -1. A tested one comes first.
func shownBy(c catalog.Condition, findings []Finding) int {
	if at := slices.IndexFunc(findings, func(f Finding) bool { return f.Condition == c && f.Basis.Tested() }); at >= 0 {
		return at
	}
	return slices.IndexFunc(findings, func(f Finding) bool { return f.Condition == c })
}

func questions(e *evidence.Evidence, s *Settings) (all []question) {
	for _, condition := range catalog.Conditions() {
		all = append(all, builtInQuestion(condition, e, s))
	}
	for _, rule := range s.Rules {
		known := slices.ContainsFunc(all, func(q question) bool { return q.healthy.Condition == rule.Condition })
		if rule.Condition != "" && !known {
			reason, message := cmp.Or(rule.HealthyReason, "NoRecentMatch"), cmp.Or(rule.HealthyMessage, "No log rule has matched lately")
			all = append(all, question{Verdict{rule.Condition, False, reason, message}, e.Log.Unreadable, true})
		}
	}
	return all
}

// builtInQuestion goes by the sources that the condition's detectors need.
func builtInQuestion(c catalog.ConditionInfo, e *evidence.Evidence, s *Settings) (q question) {
	q.healthy = Verdict{c.Type, False, c.HealthyReason, c.HealthyMessage}
	if c.Type == catalog.PodCgroupProblem && e.Cgroups.Unused {
		q.healthy.Message = "The kubelet makes no pod cgroups (cgroupsPerQOS is false)"
	}
	q.asked = e.InUse(c.Source)
	var needed []evidence.Source
	for _, problem := range catalog.Detectable() {
		if problem.Condition == c.Type && !slices.Contains(s.Disabled, problem.Reason) {
			needed = append(needed, problem.Sources()...)
		}
	}
	if slices.Contains(needed, c.Source) {
		needed = slices.Insert(needed, 0, c.Source)
	}
	q.unknown = unreadable(e, needed)
	stopped := e.Kubelet.State == "inactive" || e.Kubelet.State == "failed"
	switch {
	case q.unknown != nil:
	case slices.Contains(needed, evidence.SystemdSource) && !e.Systemd.Answered:
		q.unknown = &evidence.Unreadable{Reason: evidence.NotYetConfirmed, Message: "systemd has not answered yet"}
	case c.NeedsKubelet && stopped:
		message := fmt.Sprintf("%s is %s. See 'systemctl status %[1]s'", e.Kubelet.Unit, e.Kubelet.State)
		q.unknown = &evidence.Unreadable{Reason: evidence.KubeletNotRunning, Message: message}
	}
	return q
}

// unreadable says why the first of the sources that has failed cannot be read.
func unreadable(e *evidence.Evidence, sources []evidence.Source) *evidence.Unreadable {
	for _, source := range sources {
		if _, why := e.Status(source); why != nil {
			return why
		}
	}
	return nil
}
