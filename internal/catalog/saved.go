package catalog

import (
	"sync"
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

// SavedLogProblems are found by 'nodeagent analyze'. On a live cluster Kubernetes shows the first five by itself.
var SavedLogProblems = sync.OnceValue(func() []*Problem { return pointers(savedLogProblems()) })

func savedLogProblems() []Problem {
	const proof = " for five minutes, or for two up to the end of the log. " +
		"A shorter stretch at the end of the log is a doubt, since every start of a kubelet has one."
	return []Problem{{
		Reason:    NodeNotRegistered,
		Title:     "The kubelet cannot register its node",
		Fix:       "Check its credentials, its node's name and its way to the API server",
		Meaning:   "The API server has no node of that name, or the kubelet cannot ask it. The node gets no pods but its static ones.",
		Described: "The kubelet fails to register or to find its node" + proof,
		Advice: "Read the quoted error. Unauthorized or forbidden points to the kubelet's certificate, a pending CSR or a changed " +
			"host name; a refused connection or a timeout to the API server or the network. If the node was deleted, restart " +
			"the kubelet.",
	}, {
		Reason:    APIServerUnreachable,
		Title:     "The kubelet is cut off from the API server",
		Fix:       "Check the API server, the way to it and the kubelet's credentials",
		Meaning:   "Its heartbeats do not arrive, so the node turns NotReady and its pods are evicted, though they may be running.",
		Described: "The kubelet fails to renew its lease or to update its node's status" + proof,
		Advice:    "If every node says so, look at the API server and its load balancer. If not, try the quoted URL from the node.",
		Causes:    []Reason{NodeNotRegistered, APIConnectionStuck},
	}, {
		Reason:    NodeNotReady,
		Title:     "The node is NotReady, since its network plugin or its runtime is not ready",
		Fix:       "Check the one that the quoted line names",
		Meaning:   "With no network plugin, only pods on the host's network can start.",
		Described: "The kubelet says that the runtime or its network is not ready" + proof,
		Advice:    "Look at the network plugin's pod on that node, and at /etc/cni/net.d. For the runtime, see its own log.",
		// A node that is not registered gets no pod of the network plugin's.
		Causes: []Reason{NodeNotRegistered, RuntimeUnavailable, PLEGUnhealthy, KubeletCrashLooping},
	}, {
		Reason:    NodeUnderPressure,
		Title:     "The node is short of disk, memory or process IDs, and evicting pods does not end that",
		Fix:       "Find what uses up the one that the quoted line names",
		Meaning:   "Under pressure the kubelet turns new pods away. If that lasts, the cause is seldom a pod that it may evict.",
		Described: "The kubelet says that it must evict pods for five minutes, or for two up to the end of the log.",
		Advice:    "See 'df -h', 'df -i' and 'free -m'. Look at the logs and the services outside pods, and at the eviction thresholds.",
		Causes:    []Reason{FilesystemFull, FilesystemReadOnly},
	}, {
		Reason:    KubeletDied,
		Title:     "The log ends with the kubelet's death",
		Fix:       "Read the quoted line, and see whether it came back",
		Meaning:   "One death may be a race that the next start wins, so this is a doubt.",
		Described: "The kubelet's last line is an error that ends it.",
		Advice:    "Run 'systemctl status kubelet' on the node, or save its log again.",
	}, {
		Reason:  UnknownErrors,
		Title:   "The kubelet keeps logging an error that nodeagent does not know",
		Fix:     "Read the quoted line",
		Meaning: "It may be the node's fault or harmless.",
		Described: "One wording lasts three minutes for each of three workloads at once, which is a doubt. " +
			"One that names no pod and lasts ten minutes is only a notice.",
		Advice: "Search Kubernetes' issues for the words. If it is the node's fault, a rule in the config makes the agent report it.",
	}}
}
