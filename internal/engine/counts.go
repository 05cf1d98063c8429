package engine

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// recent is for how long a line that is worth telling once stays a finding.
const recent = 10 * time.Minute

// counted is the detector of something that has happened too often within a window.
func (s *search) counted(sign catalog.Sign) (r result) {
	//exhaustive:enforce
	switch sign.Count {
	case catalog.KubeletDeaths:
		return s.kubeletDiesOfIt()
	case catalog.KubeletRestarts:
		return s.kubeletCrashLoop()
	case catalog.RuntimeDeath:
		return s.runtimeDied()
	case catalog.RuntimeDeaths:
		return s.runtimeCrashLoop()
	case catalog.RefusedSystemPods:
		return s.refusedSystemPods()
	case catalog.RefusedOtherPods:
		return s.refusedOtherPods(sign.LinesOf)
	case catalog.RefusedForDevices:
		return s.devicesRefused()
	case catalog.SystemPodRestarts:
		return s.systemPodsCrashing()
	case catalog.SystemPodReplacements:
		return s.systemPodsChurning()
	case catalog.FailedProxyChecks:
		return s.proxyUnhealthy()
	case catalog.UnreadyOnlyHere:
		return s.unreadyOnlyHere()
	case catalog.LeftoverCgroups:
		return s.leftoverCgroups()
	case catalog.DroppedLines:
		if s.Log.Dropped > 0 && s.ago(s.Log.LastDropped) <= recent {
			return result{Outcome: present, Evidence: []string{"journald: dropped " + text.Count(s.Log.Dropped, "line")}}
		}
	case catalog.LoggedTries:
		for _, line := range s.lines[s.problem.Reason] {
			if line.Tries >= sign.Times && s.ago(line.Time) < recent {
				r.addLine(line)
			}
		}
	}
	return r
}

func (n *node) leftoverCgroups() result {
	var leaked []string
	for path, since := range n.Cgroups.Orphans {
		if n.ago(since) >= n.OrphanGrace {
			leaked = append(leaked, "cgroups: no pod has "+text.Quote(path))
		}
	}
	if leaked == nil || !n.Usable(evidence.CgroupsSource) {
		return result{}
	}
	slices.Sort(leaked)
	return result{Outcome: present, Measured: true, Detail: text.Count(len(leaked), "cgroup"), Evidence: leaked}
}
