package restart

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// A stepKey names one step of one fault's ladder.
type stepKey struct {
	reason catalog.Reason
	action catalog.Repair
	// owner is that of the pod that is replaced.
	owner DaemonSet
}

func (c *candidate) key() stepKey { return stepKey{c.finding.Reason, c.action.name, c.owner} }

func (a *Attempt) key() stepKey { return stepKey{a.Reason, actionOf(*a).name, a.Pod.DaemonSet} }

// String says what the step does, as in "restarting the kubelet".
func (k stepKey) String() string {
	if k.action == catalog.ReplaceSystemPod {
		return "replacing the pod of " + k.owner.String()
	}
	return "restarting the " + actionNamed(k.action).noun
}

// A skip is a step that the ladder passes over, since only a person can lift its hold.
type skip struct {
	stepKey
	hold remedy.HoldCode
	// recheck is when the step gets its turn again.
	recheck time.Time
}

// indexIn is -1 for a step that is not skipped.
func (c *candidate) indexIn(skips []skip) int {
	return slices.IndexFunc(skips, func(k skip) bool { return k.stepKey == c.key() })
}

// ladder returns the steps that the policy allows for a finding and that are still to try, in order.
func (s *situation) ladder(f engine.Finding) (steps []*candidate) {
	if !f.AllowsAction() || f.Cause != "" || s.awaitsClearing(f) {
		return nil
	}
	add := func(name catalog.Repair, known bool, pod engine.SystemPod, owner DaemonSet) {
		c := &candidate{situation: s, action: actionNamed(name), finding: f, trial: !known, pod: pod, owner: owner, survey: Survey{Cluster: s.Cluster}}
		if slices.Contains(s.Policy.Actions, name) && (known || !s.State.tried(c.key())) {
			steps = append(steps, c)
		}
	}
	for _, pod := range f.SystemPods {
		if at := slices.IndexFunc(s.Policy.SystemPods, func(d DaemonSet) bool { return d.owns(pod.Pod) }); at >= 0 {
			add(catalog.ReplaceSystemPod, false, pod, s.Policy.SystemPods[at])
		}
	}
	parts, also := f.Ladder()&^evidence.PodParts, slices.Contains(s.Policy.AlsoRepair, f.Reason) && !f.AtStart()
	if also {
		parts |= evidence.PartKubelet
	}
	for _, part := range parts.Each() {
		name := catalog.RepairOf(part)
		add(name, name == f.Repair || also && part == evidence.PartKubelet, engine.SystemPod{}, DaemonSet{})
	}
	return steps
}

// steps returns the ladders of all findings. A fault that is seen now comes before one that only has yet to clear.
func (s *situation) steps() (steps []*candidate) {
	for _, standing := range []bool{false, true} {
		for _, f := range s.Findings {
			if f.Standing == standing {
				steps = append(steps, s.ladder(f)...)
			}
		}
	}
	return steps
}

// choose returns the first step that is not skipped now. If all are, it returns the last, whose hold then shows.
func (s *situation) choose(skips ...skip) (_ *candidate, wanted bool) {
	steps := s.steps()
	for i, c := range steps {
		at := c.indexIn(skips)
		if c.isLast = i == len(steps)-1; at < 0 || !s.Evidence.Now.Before(skips[at].recheck) || c.isLast {
			return c, true
		}
	}
	return nil, false
}

// awaitsClearing reports whether a finding is left over from before a step that cured the node.
func (s *situation) awaitsClearing(f engine.Finding) bool {
	last := s.State.last()
	return f.Standing && last != nil && last.Outcome == Cured && s.Evidence.Now.Sub(f.Since) >= s.Now.Since(*cmp.Or(last.PodRan, &last.At))
}

// stands reports whether the node has a finding of that reason, even if only as a symptom, or as one that has yet to clear.
func (s *situation) stands(reason catalog.Reason) bool {
	return slices.ContainsFunc(slices.Concat(s.Findings, s.Hidden), func(f engine.Finding) bool { return f.Reason == reason })
}

// follows reports whether the step is the next on a ladder whose last step did nothing, and so needs no cooldown.
func (c *candidate) follows() bool {
	made := c.State.without(Withdrawn)
	if len(made) == 0 {
		return false
	}
	last := made[len(made)-1]
	return last.Outcome == Ineffective && !last.Over && last.Reason == c.finding.Reason
}

// lasts reports whether a hold will stay until a person acts, so that the ladder should not wait for it.
func (c *candidate) lasts(hold *remedy.Hold) bool {
	switch hold.Code {
	case RuntimeStopped:
		return c.Evidence.Runtime.Unit == "" // Otherwise someone has stopped it, and is at work on the node.
	case RollingOut, APIRefused:
		return c.faultAge() >= c.Policy.VerifyTimeout
	}
	lasting := []remedy.HoldCode{
		StopsContainers, PluginHangsAgain, StateUnusable, DidHarm, TooManyAttempts, StaticPod, OnDelete, CannotReturn, MayNotReplace,
	}
	return slices.Contains(lasting, hold.Code) || slices.Contains(Ignorable(), hold.Code)
}

// noteHold skips a step whose hold lasts, and reports whether that is news. A step stays skipped until a survey finds no such hold.
func (p *planner) noteHold(c *candidate, hold *remedy.Hold, surveyed bool) (news bool) {
	at := c.indexIn(p.skips)
	news = hold != nil && (at < 0 || p.skips[at].hold != hold.Code)
	lasts := hold != nil && c.lasts(hold)
	if at >= 0 && (lasts || surveyed) {
		p.skips = slices.Delete(p.skips, at, at+1)
	}
	if !lasts {
		return true
	}
	p.skips = append(p.skips, skip{c.key(), hold.Code, p.Evidence.Now.Add(2 * riskEvery)})
	if !c.isLast {
		p.askRetry, p.plan.Again = remedy.Retry{}, remedy.Soon
	}
	return news
}

// noteEndedFaults lets a fault that comes back start at the foot of its ladder.
func (p *planner) noteEndedFaults() {
	for i := range p.State.Attempts {
		// With no API server, a new agent has not yet learnt the last one's findings.
		if a := &p.State.Attempts[i]; a.failed() && p.Evidence.Pods.Known && !p.stands(a.Reason) {
			a.Over = true
		}
	}
}

// Progress is how far the ladders of the node's faults have got.
type Progress struct {
	// Spent means that no step is under way, and that none is left but those whose holds last.
	Spent bool
	// Account says what was tried and what was skipped, in whole sentences.
	Account string
	// DryRun means that this is how far they would have got.
	DryRun bool
}

// NothingTried is the progress of a repair in that mode, which is not on.
func NothingTried(mode remedy.Mode) Progress {
	return Progress{Spent: true, Account: "Nothing was tried, since repair is " + string(mode) + "."}
}

// Progress may be called from any goroutine. Unless repair is off, nothing is spent before the first tick.
func (r *Remedy) Progress() Progress {
	if r.Mode == remedy.Off {
		return NothingTried(remedy.Off)
	}
	return *cmp.Or(r.progress.Load(), &Progress{})
}

func (p *planner) skipped(c *candidate) bool { return c.indexIn(p.skips) >= 0 }

func (p *planner) spent() bool {
	return !p.State.underWay() && !slices.ContainsFunc(p.steps(), func(c *candidate) bool { return !p.skipped(c) })
}

func (p *planner) progress() Progress {
	var tried, skipped []string
	for _, a := range p.State.Attempts {
		if step := a.key().String(); a.failed() && !a.Over && !slices.Contains(tried, step) {
			tried = append(tried, step)
		}
	}
	for _, k := range p.skips {
		skipped = append(skipped, k.String()+" ("+string(k.hold)+")")
	}
	account := "Nothing was tried."
	switch {
	case tried != nil && p.mode() == remedy.DryRun:
		account = "Would have tried: " + strings.Join(tried, ", then ") + "."
	case tried != nil:
		account = "Tried: " + strings.Join(tried, ", then ") + "."
	case skipped == nil:
		account = "Nothing was tried, since the config allows no remedy that could cure it."
	}
	if skipped != nil {
		account += " Held: " + strings.Join(skipped, ", ") + "."
	}
	return Progress{Spent: p.spent(), Account: account}
}
