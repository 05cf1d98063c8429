// Package evidence holds facts about one node, with their times. It has no
// thresholds and does no I/O.
package evidence

import "time"

// Evidence is what the sources show at one moment. The part of a source that is
// not in use, as with saved logs, is zero.
type Evidence struct {
	Now     time.Time
	Systemd Systemd
	Kubelet Kubelet
	Runtime Runtime
	Cgroups Cgroups
	Host    Host
	Log     Log
	Pods    Pods
	Canary  Canary
	Network Network
	// Saved is nil but for saved files.
	Saved *Saved
	// Object is zero but for listed objects.
	Object Object `json:",omitzero"`
}

// A Reason names a problem, or why a condition has its status.
type Reason string

// A Condition is the type of a node condition.
type Condition string

// A Source names where a part of the evidence comes from.
type Source string

// The sources.
const (
	SystemdSource Source = "systemd"
	CgroupsSource Source = "cgroups"
	HostSource    Source = "host"
	LogSource     Source = "log"
	PodsSource    Source = "pods"
)

// Unreadable says why a source cannot be read, and how to fix that.
type Unreadable struct {
	Reason  Reason
	Message string
}

// The reasons of a condition that is Unknown.
const (
	SystemdUnreachable Reason = "SystemdUnreachable"
	CgroupsUnreadable  Reason = "CgroupsUnreadable"
	HostUnreadable     Reason = "HostUnreadable"
	LogUnreadable      Reason = "KubeletLogUnreadable"
	PodsUnreadable     Reason = "PodsUnreadable"
	KubeletNotRunning  Reason = "KubeletNotRunning"
	NotYetConfirmed    Reason = "NotYetConfirmed"
)

// Status reports whether a source's facts are current. If they are not, it says
// why, or gives nil for a source that is not in use.
func (e *Evidence) Status(source Source) (known bool, why *Unreadable) {
	switch source {
	case SystemdSource:
		known, why = e.Systemd.Known, e.Systemd.Unreadable
	case CgroupsSource:
		known, why = e.Cgroups.Known, e.Cgroups.Unreadable
	case HostSource:
		known, why = e.Host.Known, e.Host.Unreadable
	case LogSource:
		known, why = e.Log.Known, e.Log.Unreadable
	case PodsSource:
		known, why = e.Pods.Known, e.Pods.Unreadable
	}
	return known && why == nil, why
}

// A Streak is a run of ticks that all found the same thing wrong.
type Streak struct {
	Since time.Time
	Ticks int
	// Detail is what the last tick found.
	Detail string
}

// Extend adds a tick, which ends the streak if detail is empty.
func (s *Streak) Extend(at time.Time, detail string) {
	if detail == "" {
		*s = Streak{}
		return
	}
	if s.Ticks == 0 {
		s.Since = at
	}
	s.Ticks++
	s.Detail = detail
}

// LogOnly reports whether there is no node or cluster to ask, as with a saved log.
func (e *Evidence) LogOnly() bool {
	return !e.InUse(CgroupsSource) && !e.InUse(PodsSource) && !e.InUse(SystemdSource)
}

// InUse reports whether a source was asked, whatever came of it.
func (e *Evidence) InUse(source Source) bool {
	known, why := e.Status(source)
	return known || why != nil
}

// Usable reports whether a source's facts can be judged. Lines and measurements
// hold even where others have been lost, though they then rule nothing out.
func (e *Evidence) Usable(source Source) bool {
	known, _ := e.Status(source)
	return known || source == LogSource && e.Log.Known || source == HostSource && e.Host.Known
}
