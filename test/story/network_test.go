package story

import (
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A network stands for the paths of a node, and for what the agent's source and its canary see of them.
type network struct {
	// broken holds the paths that fail, and absent those with nothing at their ends.
	broken, absent evidence.Path
	// unready names the namespaces whose pods are not ready, whatever the paths do.
	unready []string
	// silent means that the canary's report cannot be read.
	silent bool
	// These are what the agent's own checks find.
	proxyHangs, dnsIsSilent, tableFull bool

	evidence.Network
	table evidence.Streak
}

// fill also sets the pods' readiness. One in the namespace "needy" is ready only while every path works.
func (n *network) fill(e *evidence.Evidence) {
	extend := func(streak *evidence.Streak, holds bool, detail string) {
		if !holds {
			detail = ""
		}
		streak.Extend(e.Now, detail)
	}
	extend(&n.Proxy, n.proxyHangs, "kube-proxy does not answer its health check")
	extend(&n.DNS, n.dnsIsSilent, "cluster DNS does not answer")
	extend(&n.table, n.tableFull, "net.netfilter.nf_conntrack_max is used up")
	trial := evidence.Trial{}
	for i := range e.Pods.All {
		pod := &e.Pods.All[i]
		pod.Ready = pod.Running && !slices.Contains(n.unready, pod.Namespace) && (pod.Namespace != "needy" || n.broken == 0)
		if pod.Paths != 0 && pod.Running && !n.silent {
			pod.Ready, trial = !evidence.PathExec.In(n.broken), n.try(pod, e.Now)
		}
	}
	n.Testable, n.Trial = true, trial
	e.Network, e.Host.TableFull = n.Network, n.table
}

// try fails a broken path once a second. One that has passed stays so, as in the real canary.
func (n *network) try(pod *evidence.Pod, now time.Time) evidence.Trial {
	trial := evidence.Trial{UID: pod.UID, Tries: map[evidence.Path]evidence.Try{}}
	for _, path := range (pod.Paths &^ n.absent &^ evidence.PathExec).Each() {
		trial.Tries[path] = evidence.Try{Passed: true}
		if path.In(n.broken) && (n.Trial.UID != pod.UID || !n.Trial.Tries[path].Passed) {
			trial.Tries[path] = evidence.Try{Failures: int(now.Sub(pod.Started) / time.Second), Error: "no answer"}
		}
	}
	return trial
}
