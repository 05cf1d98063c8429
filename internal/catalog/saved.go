package catalog

import (
	"slices"
	"sync"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// The reasons that only saved logs give.
const (
	NodeNotRegistered    Reason = "NodeNotRegistered"
	APIServerUnreachable Reason = "APIServerUnreachable"
	NodeNotReady         Reason = "NodeNotReady"
	NodeUnderPressure    Reason = "NodeUnderPressure"
	KubeletDied          Reason = "KubeletDied"
	UnknownErrors        Reason = "UnknownErrors"
)

// A SavedSign says what a sign of the kind InSavedFiles looks for.
type SavedSign int

// The signs in saved files.
const (
	// Outage is a stretch of the problem's lines.
	Outage SavedSign = iota + 1
	// LastLine is a line of the problem's that ends the log.
	LastLine
	// LastingWording is an unknown error that keeps coming.
	LastingWording
	// ReadyCondition is a saved node that is not Ready.
	ReadyCondition
)

var (
	// SavedLogProblems are found by 'nodeagent analyze'. On a live cluster Kubernetes shows the first five by itself.
	SavedLogProblems = sync.OnceValue(func() []*Problem { return pointers(savedLogProblems()) })
	// DetectableInSavedFiles returns the problems that the engine looks for where the evidence was saved.
	DetectableInSavedFiles = sync.OnceValue(func() []*Problem { return slices.Concat(Detectable(), SavedLogProblems()) })
	// SavedMatcher knows the patterns of SavedLogProblems.
	SavedMatcher = sync.OnceValue(func() logmatch.FirstWords { return logmatch.NewFirstWords(patternsOf(SavedLogProblems())) })
)

// MatchSaved returns what a record of the kubelet's tells of SavedLogProblems. known is what Matcher has made of it, if matched is set.
func MatchSaved(record kubeletlog.Record, known evidence.Match, matched bool) []evidence.Match {
	m := evidence.Match{Scope: evidence.SavedScope}
	switch {
	case known.Scope == evidence.NodeScope && matched && known.Stage == evidence.StageKubeletStart:
		m.Reason = KubeletDied
	case known.Scope == evidence.NodeScope && matched:
		return nil // It counts toward a problem that says more.
	default:
		// With no pod's name, a broken exec cannot be told from one workload's trouble, and is still worth a notice.
		matched = matched && (known.Cause != evidence.ProbeExecBroken || known.Pod.Name != "")
		if outages := SavedMatcher().Match(record); outages != nil || matched || record.Severity != 'E' {
			return outages
		}
		m.Reason, m.Cause = UnknownErrors, logmatch.Wording(record)
		if record.Pod.Name != "" {
			m.Pod = kubeletlog.Pod{Namespace: record.Pod.Namespace, Name: record.Pod.Name}
		}
	}
	m.Text = logmatch.Words(record)
	return []evidence.Match{m}
}

// outage takes the longest silence that the kubelet leaves in one.
func outage(silence time.Duration) []Sign {
	return []Sign{{Kind: InSavedFiles, Saved: Outage, Silence: silence}}
}

func savedLogProblems() []Problem {
	const kubernetes, nodeStatus = "kubernetes/kubernetes", "pkg/kubelet/kubelet_node_status.go"
	const eviction = "pkg/kubelet/eviction/eviction_manager.go"
	// A request to the API server can take 10 s, and is made every 10 s, as is the check for pressure.
	const missedRequest = 30 * time.Second
	registered := logmatch.Says("Successfully registered node").Because(evidence.Recovery).
		From(kubernetes, nodeStatus, "registerWithAPIServer").Example("Successfully registered node n1")
	const howLong = " for five minutes, or for two up to the end of the log. " +
		"A shorter stretch at the end of the log is a doubt, since every start of a kubelet has one."
	return []Problem{{
		Reason:    NodeNotRegistered,
		Title:     "The kubelet cannot register its node",
		Fix:       "Check its credentials, its node's name and its way to the API server",
		Meaning:   "The API server has no node of that name, or the kubelet cannot ask it. The node gets no pods but its static ones.",
		Described: "The kubelet fails to register or to find its node" + howLong,
		Signs:     outage(missedRequest),
		Patterns: []logmatch.Pattern{
			logmatch.Says("Unable to register node").From(kubernetes, nodeStatus, "tryRegisterWithAPIServer").
				Example("Unable to register node with API server: Unauthorized"),
			logmatch.Says(`Error getting node|node "`).Matching(`(?is)^(Error getting node.*|.*" )not found$`).
				From(kubernetes+"@v1.22.0", "pkg/kubelet/kubelet.go", "fastStatusUpdateOnce").
				Example(`Error getting node: node "n1" not found`).Example(`node "n1" not found`),
			logmatch.Says("Error updating node status", `" not found`).From(kubernetes, nodeStatus, "updateNodeStatus").
				Example(`Error updating node status, will retry: error getting node "n1": nodes "n1" not found`),
			registered,
		},
		Advice: "Read the quoted error. Unauthorized or forbidden points to the kubelet's certificate, a pending CSR or a changed " +
			"host name; a refused connection or a timeout to the API server or the network. If the node was deleted, restart " +
			"the kubelet.",
	}, {
		Reason:    APIServerUnreachable,
		Title:     "The kubelet is cut off from the API server",
		Fix:       "Check the API server, the way to it and the kubelet's credentials",
		Meaning:   "Its heartbeats do not arrive, so the node turns NotReady and its pods are evicted, though they may be running.",
		Described: "The kubelet fails to renew its lease or to update its node's status" + howLong,
		Signs:     outage(missedRequest),
		Patterns: []logmatch.Pattern{
			logmatch.Says("Error updating node status").Unless(`" not found`).From(kubernetes, nodeStatus, "updateNodeStatus").
				Example("Error updating node status, will retry: Unauthorized"),
			logmatch.Says("Failed to ensure lease exists|Failed to ensure node lease exists|Failed to update lease|Failed to update node lease").
				Unless("Operation cannot be fulfilled").
				From("kubernetes/component-helpers", "apimachinery/lease/controller.go", "backoffEnsureLease").
				From("kubernetes/component-helpers", "apimachinery/lease/controller.go", "retryUpdateLease").
				Example("Failed to ensure lease exists, will retry: dial tcp 10.0.0.1:6443: i/o timeout"),
			registered,
		},
		Advice: "If every node says so, look at the API server and its load balancer. If not, try the quoted URL from the node.",
		Causes: []Reason{NodeNotRegistered, APIConnectionStuck},
	}, {
		Reason:    NodeNotReady,
		Title:     "The node is NotReady, since its network plugin or its runtime is not ready",
		Fix:       "Check the one that the quoted line names",
		Meaning:   "With no network plugin, only pods on the host's network can start.",
		Described: "The kubelet says that the runtime or its network is not ready" + howLong,
		// The network is checked every 5 s.
		Signs: append(outage(15*time.Second), Sign{Kind: InSavedFiles, Saved: ReadyCondition}),
		Patterns: []logmatch.Pattern{
			logmatch.Says("Container runtime network not ready").From(kubernetes, "pkg/kubelet/kubelet.go", "updateRuntimeUp").
				Example("Container runtime network not ready: NetworkReady=false"),
			logmatch.Says("Container runtime not ready|Skipping pod synchronization").
				From(kubernetes, "pkg/kubelet/kubelet.go", "updateRuntimeUp").From(kubernetes, "pkg/kubelet/kubelet.go", "syncLoop").
				Example("skipping pod synchronization - container runtime status check may not have completed yet"),
			logmatch.Says("network is not ready").From(kubernetes, "pkg/kubelet/errors.go", "NetworkNotReadyErrorMsg").
				Example("network is not ready: container runtime network not ready"),
			logmatch.Says("Fast updating node status as it just became ready").Because(evidence.Recovery).
				From(kubernetes, nodeStatus, "fastNodeStatusUpdate").Example("Fast updating node status as it just became ready"),
		},
		Advice: "Look at the network plugin's pod on that node, and at /etc/cni/net.d. For the runtime, see its own log.",
		// A node that is not registered gets no pod of the network plugin's.
		Causes: runtimeCauses(NodeNotRegistered, PLEGUnhealthy, KubeletCrashLooping),
	}, {
		Reason:    NodeUnderPressure,
		Title:     "The node is short of disk, memory or process IDs, and evicting pods does not end that",
		Fix:       "Find what uses up the one that the quoted line names",
		Meaning:   "Under pressure the kubelet turns new pods away. If that lasts, the cause is seldom a pod that it may evict.",
		Described: "The kubelet says that it must evict pods for five minutes, or for two up to the end of the log.",
		Signs:     outage(missedRequest),
		Patterns: []logmatch.Pattern{
			logmatch.Says("Eviction manager: must evict pod(s)").From(kubernetes, eviction, "synchronize").
				Example("Eviction manager: must evict pod(s) to reclaim"),
			logmatch.Says("Eviction manager: eviction thresholds have been met|Eviction manager: unable to evict any pods").
				From(kubernetes, eviction, "synchronize").Example("Eviction manager: unable to evict any pods from the node"),
		},
		Advice: "See 'df -h', 'df -i' and 'free -m'. Look at the logs and the services outside pods, and at the eviction thresholds.",
		Causes: []Reason{FilesystemFull, FilesystemReadOnly},
	}, {
		Reason:    KubeletDied,
		Title:     "The log ends with the kubelet's death",
		Fix:       "Read the quoted line, and see whether it came back",
		Meaning:   "One death may be a race that the next start wins, so this is a doubt.",
		Described: "The kubelet's last line is an error that ends it.",
		Signs:     []Sign{{Kind: InSavedFiles, Saved: LastLine}},
		Advice:    "Run 'systemctl status kubelet' on the node, or save its log again.",
	}, {
		Reason:  UnknownErrors,
		Title:   "The kubelet keeps logging an error that nodeagent does not know",
		Fix:     "Read the quoted line",
		Meaning: "It may be the node's fault or harmless.",
		Described: "One wording lasts three minutes for each of three workloads at once, which is a doubt. " +
			"One that names no pod and lasts ten minutes is only a notice.",
		Signs:  []Sign{{Kind: InSavedFiles, Saved: LastingWording}},
		Advice: "Search Kubernetes' issues for the words. If it is the node's fault, a rule in the config makes the agent report it.",
	}}
}
