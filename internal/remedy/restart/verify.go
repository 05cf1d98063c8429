package restart

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// newAttempt notes how the node stood before the action, for the verification.
func newAttempt(c *candidate) Attempt {
	e := c.Evidence
	a := Attempt{
		At: c.Now, Action: c.action.name, Reason: c.finding.Reason, Outcome: Started, Plugin: c.awaitedPlugin(c.finding),
		Trial: c.trial, Follows: c.follows(), Pod: ReplacedPod{c.owner, c.pod.UID},
		Cgroups: slices.Sorted(maps.Keys(e.Cgroups.Present)), WasReady: !e.Pods.ReadySince.IsZero(),
	}
	// The canary is left out of both lists. The agent deletes it at any time, so it need not start, and its end is no harm.
	for _, victim := range c.finding.Victims {
		if !victim.Canary {
			a.Stuck = append(a.Stuck, StuckPod{victim.UID, victim.Name, victim.Static})
		}
	}
	for _, finding := range c.Findings {
		a.Problems = append(a.Problems, finding.Reason)
	}
	for _, pod := range e.Pods.All {
		// A fault of the paths fails probes, so the kubelet may restart any pod that it has made unready.
		hit := c.finding.HitsRunning() && !pod.Ready
		if !pod.Canary && !hit && pod.UID != c.pod.UID && pod.Active() && pod.Running && steady(pod, e.Now) && e.Cgroups.Present[pod.UID] {
			a.Running = append(a.Running, RunningPod{pod.UID, pod.FullName(), pod.Restarts, pod.Phase == "Pending"})
		}
	}
	if !e.Pods.Known {
		for _, uid := range c.BusyPods {
			if !slices.ContainsFunc(e.Pods.All, func(pod evidence.Pod) bool { return pod.Canary && pod.UID == uid }) {
				a.Running = append(a.Running, RunningPod{UID: uid})
			}
		}
	}
	return a
}

// steady is false for a pod that was crashing already, and would crash again without a restart.
func steady(pod evidence.Pod, now time.Time) bool {
	longEnough := max(time.Minute, 2*min(pod.Crash.Ran, 5*time.Minute))
	return pod.Restarts == 0 || !pod.Crash.UpSince.IsZero() && now.Sub(pod.Crash.UpSince) > longEnough
}

func (s *situation) systemdAnswers() bool {
	systemd := s.Evidence.Systemd
	return systemd.Answered && systemd.Unreadable == nil && systemd.Silent.Ticks == 0
}

func (s *situation) kubeletAge() time.Duration { return s.Evidence.Now.Sub(s.Evidence.Kubelet.Started) }

// unit is what the attempt restarted, as it is now.
func (a *Attempt) unit(s *situation) Unit {
	if a.Action == catalog.ReplaceSystemPod {
		return a.Pod.unit(s.Evidence, s.Evidence.Now.Add(-s.Now.Since(a.At)))
	}
	return actionOf(*a).unit(s.Evidence)
}

// judge returns an open attempt as it now stands, and why if its outcome changed.
func judge(a Attempt, s *situation) (Attempt, string) {
	a, why := evaluate(a, s)
	if why != "" && s.Now.rebootedSince(a.At) {
		why += ". The node has rebooted since that restart, which may have changed the outcome"
	}
	return a, why
}

// evaluate finds a cure if a pod gets past the fault, and the unit then stays up for Settle with nothing else going wrong.
func evaluate(a Attempt, s *situation) (Attempt, string) {
	noun, unit := actionOf(a).noun, a.unit(s)
	unitAge := s.Evidence.Now.Sub(unit.Started)
	age, sameBoot := s.Now.Since(a.At), s.Now.Boot == a.At.Boot
	began, restarted := s.Evidence.Now.Add(-age), unitAge < age
	up := s.systemdAnswers() && unit.State == "active"
	if a.PodRan != nil && a.PodRan.Boot != s.Now.Boot {
		a.PodRan = nil
	}
	if a.Trial && restarted && up && (a.Up == nil || a.Up.Boot != s.Now.Boot) {
		a.Up = new(s.Now)
	}

	// A reboot ends every pod, and a unit that was not restarted harms none.
	var killed, down []string
	if restarted && sameBoot && a.Outcome == Started {
		killed, down = a.casualties(s)
	}
	if len(killed) > 0 {
		return a.close(Harmed), "the restart killed or rejected running pods: " + text.List(killed, 3)
	}
	stopped := s.systemdAnswers() && unit.State != "active" && unit.State != ""
	if a.PodRan != nil && (stopped || unitAge < s.Now.Since(*a.PodRan)) {
		return a.close(Failed), "the new " + noun + " got past the fault, but did not stay up"
	}

	fault, recurs := a.recurrence(s)
	if a.PodRan == nil && restarted && up && !recurs && a.testPasses(s, a.podGotPast(s, began)) {
		a.PodRan = new(s.Now)
	}
	worse := a.worse(s)
	harmless := restarted && up && a.visible(s) && len(down) == 0 && worse == ""
	settling := harmless && a.PodRan != nil && !recurs && (!a.Trial || !s.stands(a.Reason))
	if why := a.noEffect(s, harmless); why != "" && len(down) == 0 {
		return a.close(Ineffective), why
	}
	switch {
	case settling && s.Now.Since(*a.PodRan) >= s.Policy.Settle && !a.mayBeStallingAgain(s):
		return a.close(Cured), a.cureMessage(s.Evidence)
	case harmless && a.Plugin != "" && s.awaitedPlugin(fault) == a.Plugin && unitAge >= YoungKubelet:
		return a.close(Failed), "the device plugin of " + text.Quote(a.Plugin) + " has stalled the new kubelet too"
	case harmless && a.Outcome == Started && a.PodRan == nil && s.lostAgain(fault):
		return a.close(Relapsed), "the new kubelet has the same fault. No running pod suffered, so another try needs no cooldown"
	case settling && !a.mayBeStallingAgain(s) || age < s.Policy.VerifyTimeout:
		return a, ""
	case !restarted && up:
		return a.close(NotSent), "the same " + noun + " still runs " + text.Age(age) + " later, so the restart did not happen"
	case !restarted:
		return a.close(Failed), "the " + noun + " was not seen to start again within " + text.Age(s.Policy.VerifyTimeout)
	case len(down) > 0:
		return a.close(Harmed), "pods that ran before the restart have stopped: " + text.List(down, 3)
	case stopped && a.Outcome == Started:
		return a.close(Failed), "the new " + noun + " did not stay up"
	case a.Trial && s.stands(a.Reason):
		return a.close(Failed), "the test has not passed " + text.Age(age) + " after " + a.key().String()
	case recurs || a.stillStuck(s.Evidence) || a.mayBeStallingAgain(s) || s.Evidence.Canary.FailedSince(began):
		return a.close(Failed), "pods are still stuck " + text.Age(age) + " after the restart"
	case a.Outcome != Started:
		return a, ""
	case worse != "":
		return a.close(Failed), worse
	}
	a.Outcome = Unproven
	return a, "no pod has shown a cure yet. The next new one will"
}

// cureMessage also names the stuck pods that were rejected. A new kubelet does that to one whose device
// plugin has yet to register again: see devicesToAllocate in pkg/kubelet/cm/devicemanager/manager.go.
func (a *Attempt) cureMessage(e evidence.Evidence) string {
	why := fmt.Sprintf("pods started %s after the restart of the %s", text.Age(a.PodRan.Since(a.At)), actionOf(*a).noun)
	if a.Trial {
		why = fmt.Sprintf("the test passed %s after %s", text.Age(a.PodRan.Since(a.At)), a.key())
	}
	if !a.PodRan.rebootedSince(a.At) {
		why += ", and no running pod suffered"
	}
	var rejected []string
	for _, stuck := range a.Stuck {
		wasRejected := func(pod evidence.Pod) bool { return pod.UID == stuck.UID && pod.Rejection != "" }
		if slices.ContainsFunc(e.Pods.All, wasRejected) || slices.ContainsFunc(e.Pods.Departed, wasRejected) {
			rejected = append(rejected, stuck.Name)
		}
	}
	if len(rejected) > 0 {
		why += ". Of the stuck pods, the kubelet rejected " + text.List(rejected, 3)
	}
	return why
}

// lostAgain reports whether the new kubelet clearly has a cgroup fault that a restart
// is known to cure. Such a fault comes from a race, which the kubelet can lose at every start.
func (s *situation) lostAgain(fault engine.Finding) bool {
	const startAndRetries = 15*time.Second + twoRetries
	race := fault.Repair == catalog.RestartKubelet && fault.Condition == catalog.PodCgroupProblem
	return race && (s.kubeletAge() >= startAndRetries || s.kubeletAge() >= YoungKubelet && retried(fault))
}

// recurrence returns the attempt's fault, if it is seen now.
func (a *Attempt) recurrence(s *situation) (_ engine.Finding, recurs bool) {
	for _, finding := range s.Findings {
		if finding.Reason == a.Reason && !finding.Standing {
			return finding, true
		}
	}
	return engine.Finding{}, false
}

// visible reports whether harm would show. A pod that was recorded from the API server can only be checked there.
func (a *Attempt) visible(s *situation) bool {
	named := slices.ContainsFunc(a.Running, func(pod RunningPod) bool { return pod.Name != "" })
	return s.Evidence.Cgroups.Unreadable == nil && (s.Evidence.Pods.Known || !named)
}

// worse says what is wrong with the node that was not before the restart.
func (a *Attempt) worse(s *situation) string {
	if state := s.Evidence.Kubelet.State; state != "active" && a.Action == catalog.RestartRuntime {
		return "the kubelet does not run after the restart"
	}
	if pods := s.Evidence.Pods; a.WasReady && pods.Known && pods.ReadySince.IsZero() {
		return "the node is not Ready after the restart"
	}
	for _, finding := range s.Findings {
		old := finding.Reason == a.Reason || slices.Contains(a.Problems, finding.Reason)
		if !old && finding.Cause == "" && (Repairable(finding.Reason) || finding.HitsRunning() && finding.UpholdsAction()) {
			return "the node has " + string(finding.Reason) + " after the restart"
		}
	}
	return ""
}

// podGotPast reports whether a pod has run since the restart. With no canary, a new
// pod cgroup is enough, unless the fault lies beyond that stage: then a container must start.
func (a *Attempt) podGotPast(s *situation, began time.Time) bool {
	e := s.Evidence
	switch {
	case a.stillStuck(e):
		return false
	case s.PodRanSince(began):
		return true
	case e.Canary.CanTell():
		return false
	case a.Action == catalog.RestartRuntime:
		return s.Passed[evidence.StageContainer].After(began)
	case len(a.Stuck) > 0 && slices.Contains(a.Cgroups, a.Stuck[0].UID):
		return slices.ContainsFunc(e.Pods.All, func(pod evidence.Pod) bool {
			stuck := slices.ContainsFunc(a.Stuck, func(s StuckPod) bool { return s.UID == pod.UID })
			return pod.Started.After(began) && (stuck || pod.Admitted.After(began))
		})
	}
	for uid := range e.Cgroups.Present {
		if !slices.Contains(a.Cgroups, uid) {
			return true
		}
	}
	return false
}

// stillStuck reports whether a stuck pod still has no cgroup. Cgroups.Missing alone would not do:
// it is empty during the first seconds of a new kubelet, while the node is NotReady.
func (a *Attempt) stillStuck(e evidence.Evidence) bool {
	return slices.ContainsFunc(a.Stuck, func(stuck StuckPod) bool {
		wanted := slices.ContainsFunc(e.Pods.All, func(pod evidence.Pod) bool { return pod.UID == stuck.UID && pod.Active() })
		absent := e.Cgroups.Unreadable == nil && !e.Cgroups.Present[stuck.UID]
		return wanted && absent || e.Cgroups.Missing[stuck.UID].Ticks > 0
	})
}

// casualties finds the pods that ran before the restart and have suffered. A pod that is down
// has nothing running, but may only be finishing: the kubelet stops a Job's
// sidecars, by a signal, before it gives the pod its last phase.
func (a *Attempt) casualties(s *situation) (killed, down []string) {
	const killedBySignal = 128
	pods := map[string]evidence.Pod{}
	// A DaemonSet deletes its rejected pod at once.
	for _, pod := range s.Evidence.Pods.Departed {
		pod.Terminating = true
		pods[pod.UID] = pod
	}
	for _, pod := range s.Evidence.Pods.All {
		pods[pod.UID] = pod
	}
	byCgroup := !s.Evidence.Pods.Known && s.Evidence.Cgroups.Unreadable == nil
	for _, before := range a.Running {
		pod, listed := pods[before.UID]
		switch {
		case before.Name == "" && byCgroup && !slices.Contains(s.BusyPods, before.UID):
			killed = append(killed, before.UID)
		case before.Name == "", !listed:
		case pod.Rejection != "":
			killed = append(killed, before.Name)
		case pod.Terminating, pod.Phase == "Succeeded":
		case pod.Agent && pod.Crash.ExitCode != 0:
			// A kubelet stops a container with SIGTERM, on which the agent exits with 0. So something else ended it.
		case pod.Restarts > before.Restarts, pod.Phase == "Failed" && pod.Crash.ExitCode > killedBySignal:
			killed = append(killed, before.Name)
		case pod.Active() && !pod.Running && !before.Starting:
			down = append(down, before.Name)
		}
	}
	return killed, down
}
