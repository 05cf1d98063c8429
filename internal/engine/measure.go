package engine

import (
	"fmt"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// measured is the detector of a measurement that stays bad.
func (s *search) measured(sign catalog.Sign) result {
	source, streak := s.measure(sign.Measure)
	grace, ticks := s.duration(sign.For), enoughTries
	if s.canaryFailsAt(sign.Stage) {
		grace = min(grace, twoTicks)
	}
	if grace <= twoTicks {
		ticks = 2
	}
	switch {
	case streak.Ticks == 0 || !s.Usable(source):
		return result{}
	case s.previous != nil && s.previous.Measured: // It has had its grace, perhaps under an earlier agent.
	case streak.Ticks < ticks || s.ago(streak.Since) < grace:
		return result{Outcome: suspected}
	}
	r := result{Outcome: present, Measured: true, Since: streak.Since}
	r.Evidence = []string{streak.Detail + ", for " + text.Age(s.ago(streak.Since))}
	if !sign.Terse {
		r.Detail = streak.Detail
	}
	for _, pod := range s.waitingAt(sign.Stage) {
		if s.ago(pod.Since) >= twoTicks && !pod.Running {
			r.addVictim(pod, 0)
		}
	}
	return r
}

// measure returns the source that takes a measurement, and the run of ticks at which it has been bad.
func (s *search) measure(m catalog.Measure) (evidence.Source, evidence.Streak) {
	//exhaustive:enforce
	switch m {
	case catalog.CgroupLimitUsedUp:
		return evidence.CgroupsSource, s.Cgroups.Full
	case catalog.KubepodsAbsent:
		return evidence.CgroupsSource, s.Cgroups.NoTree
	case catalog.ControllerAbsent:
		return evidence.CgroupsSource, s.Cgroups.Incomplete
	case catalog.DiskReadOnly:
		return evidence.HostSource, s.Host.ReadOnly
	case catalog.DiskFull:
		return evidence.HostSource, s.Host.Full
	case catalog.PIDsUsedUp:
		return evidence.HostSource, s.Host.NoPIDs
	case catalog.InotifyUsedUp:
		return evidence.HostSource, s.Host.NoInotify
	case catalog.FilesUsedUp:
		return evidence.HostSource, s.Host.NoFiles
	case catalog.TableRefuses:
		return evidence.HostSource, s.Host.TableFull
	case catalog.LimitIsNear:
		return evidence.HostSource, s.Host.NearLimit
	case catalog.RuntimeFrozen:
		return evidence.SystemdSource, s.Runtime.Frozen
	case catalog.ProbeSliceFails:
		return evidence.SystemdSource, s.Systemd.SliceFails
	case catalog.ProbeScopeRefused:
		return evidence.SystemdSource, s.Systemd.ScopeRefused
	case catalog.BusTimesOut, catalog.SystemdTimesOut:
		if s.Systemd.AnswersPrivately == (m == catalog.BusTimesOut) {
			return evidence.SystemdSource, s.Systemd.Silent
		}
	case catalog.DriverAbsent:
		return evidence.PodsSource, s.absentDriver()
	case catalog.DevicesAbsent:
		return evidence.PodsSource, s.absentDevices()
	case catalog.UnitsOverLimit:
		// The source does not know the config's limits, so the streak is as old as the suspicion.
		if s.Systemd.Units > s.MaxUnits || s.Systemd.Jobs > s.MaxJobs {
			counts := fmt.Sprintf("%d units and %d jobs", s.Systemd.Units, s.Systemd.Jobs)
			return evidence.SystemdSource, evidence.Streak{Since: s.suspectedSince, Ticks: enoughTries, Detail: counts}
		}
	}
	return "", evidence.Streak{}
}

// fact reports whether a fact holds. Some facts also give a line of evidence that says what was seen.
func (s *search) fact(f catalog.Fact) (holds bool, seen string) {
	systemd := &s.Systemd
	//exhaustive:enforce
	switch f {
	case catalog.SlicesTakeDelegate:
		if systemd.SliceDelegate == "unsupported" {
			seen = "systemd " + systemd.Version + ": refuses Delegate= on slices, as it should"
		}
		holds = systemd.SliceDelegate == "supported"
	case catalog.SystemdIsSilent:
		if systemd.Answered && systemd.Unreadable == nil {
			seen = "systemd " + systemd.Version + ": answers the agent"
		}
		holds = systemd.Silent.Ticks > 0
	case catalog.OnlyBusIsSilent:
		holds = systemd.Silent.Ticks > 0 && systemd.AnswersPrivately
	case catalog.DriversDiffer:
		holds, seen = s.Cgroups.DriverClash != "" && s.Usable(evidence.CgroupsSource), s.Cgroups.DriverClash
	case catalog.CgroupLimitIsSeen:
		holds = s.Cgroups.Full.Ticks > 0
	case catalog.KubepodsIsNotNeeded:
		holds = s.Cgroups.Unused || s.kubeletUnsettled() || !s.Cgroups.HadTree && len(s.Cgroups.Missing) == 0
	case catalog.KubepodsIsCgroupfs:
		holds = !s.Cgroups.Systemd
	case catalog.NoCgroupIsOverdue:
		overdue := catalog.Sign{Stage: evidence.StageCgroup, Errors: catalog.AnyError, For: catalog.PodCgroupGrace}
		holds = s.podsStuck(overdue).Outcome != present
	case catalog.CgroupsAreMade:
		holds = s.InUse(evidence.CgroupsSource) || s.ago(s.progress.passed[evidence.StageCgroup]) < s.StartGrace
	case catalog.KubeletIsQuiet:
		holds = s.previous == nil && len(s.lines[s.problem.Reason]) == 0
	case catalog.RuntimeSeemsDown:
		// A deadlocked runtime may still use CPU, but the kubelet gives up Ready 30 s after its last answer:
		// see maxWaitForContainerRuntime in Kubernetes' pkg/kubelet/kubelet.go.
		holds = s.Pods.Known && s.Pods.ReadySince.IsZero() || s.Runtime.Frozen.Ticks > 0
	case catalog.RuntimeMayBeStopped:
		shownRunning := s.Runtime.State == "active" && systemd.Asked.Sub(s.previous.Seen) > twoTicks
		holds = s.Usable(evidence.SystemdSource) && s.Runtime.State != "" && !shownRunning
	case catalog.RuntimeWasRestarted:
		holds = s.Usable(evidence.SystemdSource) && s.Runtime.Restarts >= runtimeCrashes-1 // The last restart may be yet to come.
	case catalog.MayBeExplained:
		holds = s.mayBeExplained()
	case catalog.ImagesMayArrive:
		holds = s.ago(s.imagesMoved()) < s.PullGrace
	case catalog.MountsMayBeSlow:
		holds = s.mountsMayBeSlow()
	case catalog.PluginIsStarting:
		holds = s.previous == nil && (s.kubeletUnsettled() || s.pluginIsStarting(func(pod *PodState) bool { return pod.Plugin != evidence.Plugin{} }))
	case catalog.DriverStaysAway:
		holds = s.driverStaysAway()
	}
	return holds, seen
}
