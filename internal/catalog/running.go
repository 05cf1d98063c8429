package catalog

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The reasons for pods that start and cannot work. ProbesFailing is under KubeletSyncProblem, and the rest under PodNetworkProblem.
const (
	NetworkTableFull    Reason = "NetworkTableFull"
	PodsUnreachable     Reason = "PodsUnreachable"
	ServicesUnreachable Reason = "ServicesUnreachable"
	ClusterDNSFailing   Reason = "ClusterDNSFailing"
	ProbesFailing       Reason = "ProbesFailing"
)

// CauseConntrack is the cause of the kernel's line about that table.
const CauseConntrack = "the conntrack table (net.netfilter.nf_conntrack_max)"

func runningProblems() []Problem {
	inSavedLog, untilRetested := Sign{Kind: LineRecurs, SavedOnly: true}, Clear{OnlyCanary: true, After: 10 * time.Minute}
	return []Problem{{
		Reason: ProbesFailing, Condition: KubeletSyncProblem, Actionable: true, HitsRunning: true, MayBeShared: true, Ladder: probeLadder,
		Title: "Pods run, and their probes do not work",
		Fix:   "Try 'kubectl exec' in a pod on this node",
		Meaning: "New pods that have such a probe never become ready. Where the runtime cannot run a probe at all, the kubelet keeps " +
			"its last result, so old pods still look ready.",
		Advice: "Try 'crictl exec' on the node, and read the runtime's log. A runc or a shim that was replaced under running containers, " +
			"a security agent and a full /run are the usual causes. For probes that time out, look at the node's load and its network.",
		ByCause: probesFailingAdvice,
		Needs:   []evidence.Source{evidence.PodsSource},
		Signs: []Sign{
			{Kind: PathsFail, Paths: evidence.PathExec, For: TwiceCanaryGrace},
			{Kind: ProbesFail, Probe: evidence.ProbeExecBroken, For: StartGrace},
			{Kind: ProbesFail, Probe: evidence.ProbeTimedOut, For: StartGrace},
			{Kind: Counted, Count: UnreadyOnlyHere},
			inSavedLog,
		},
		Clear:  untilRetested,
		Causes: runtimeCauses(NetworkTableFull, PodsUnreachable, FilesystemFull, FilesystemReadOnly, KernelLimitReached),
	}, {
		Reason: NetworkTableFull, Condition: PodNetworkProblem, Actionable: true, HitsRunning: true,
		Title: "A table that every connection needs is full, and the kernel drops packets",
		Fix:   "Raise the limit, or stop what fills it",
		Meaning: "The kernel keeps an entry for each connection, and one for each neighbour's address. With no room for more, " +
			"new connections fail at random, for every pod, while old ones go on.",
		Advice: "Raise the sysctl that the message names. kube-proxy sets nf_conntrack_max when it starts, from conntrack.maxPerCore in " +
			"its config. 'conntrack -L' and 'ip neighbour' show whose the entries are.",
		ByCause: networkTableFullAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says("table full, dropping packet").At(evidence.StageKernel).Matching(`^(nf_conntrack: )+`).Because(CauseConntrack).
				From("torvalds/linux", "net/netfilter/nf_conntrack_core.c", "__nf_conntrack_alloc").
				Example("nf_conntrack: nf_conntrack: table full, dropping packet"),
			logmatch.Says("neighbor table overflow").At(evidence.StageKernel).Matching(`^neighbour: `).Because(causeNeighbours).
				From("torvalds/linux", "net/core/neighbour.c", "neigh_alloc").
				Example("neighbour: arp_cache: neighbor table overflow!"),
		},
		// A pod's own network namespace has a conntrack table of the same size.
		MeasuredAt: evidence.StageKernel,
		Needs:      []evidence.Source{evidence.HostSource},
		Signs:      []Sign{{Kind: Measured, Measure: TableRefuses, For: HostGrace}, inSavedLog},
	}, {
		Reason: PodsUnreachable, Condition: PodNetworkProblem, Actionable: true, HitsRunning: true, MayBeShared: true, Ladder: podNetworkLadder,
		Title:   "Pods run, and their traffic does not get through",
		Fix:     "Look at the network plugin's pod on this node",
		Meaning: "The kubelet cannot reach the node's pods, or they cannot reach other nodes. Those with no probe still look ready.",
		Advice: "Read the log of the network plugin's pod on the node, and replace that pod. Compare 'ip route' and 'iptables-save' or " +
			"'nft list ruleset' with a healthy node's, and check net.ipv4.ip_forward, the tunnel's device and the cloud's security groups.",
		Needs: []evidence.Source{evidence.PodsSource},
		Signs: []Sign{
			{Kind: PathsFail, Paths: evidence.PathHTTP | evidence.PathNode | evidence.PathPod, For: CanaryGrace},
			{Kind: ProbesFail, Probe: evidence.ProbeUnreached, For: StartGrace},
			inSavedLog,
		},
		Clear:  untilRetested,
		Causes: []Reason{NetworkTableFull},
	}, {
		Reason: ServicesUnreachable, Condition: PodNetworkProblem, Actionable: true, HitsRunning: true, MayBeShared: true, Ladder: serviceLadder,
		Title: "The node's rules for Services are missing or stale",
		Fix:   "Look at kube-proxy on this node",
		Meaning: "kube-proxy, or the network plugin in its place, turns a Service's address into a pod's. With stale rules old Services " +
			"work and new ones do not, and traffic goes to pods that have gone. No pod is stuck, and kube-proxy's own may look ready.",
		Advice: "Run 'curl localhost:10256/healthz' on the node, read the log of its kube-proxy, and replace that pod. If its rules " +
			"vanish again, look for a firewall service or a configuration tool that flushes them.",
		ByCause: servicesUnreachableAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says(logmatch.ProxyPhrases).At(evidence.StageProxy).Because(causeProxyFails).
				From("kubernetes/kubernetes", "pkg/proxy/iptables/proxier.go", "syncProxyRules").
				From("kubernetes/kubernetes", "pkg/proxy/nftables/proxier.go", "syncProxyRules").
				Example("Failed to execute iptables-restore: exit status 2"),
		},
		Needs: []evidence.Source{evidence.PodsSource},
		Signs: []Sign{
			{Kind: PathsFail, Paths: evidence.PathService | evidence.PathEndpoint, For: CanaryGrace},
			{Kind: Counted, Count: FailedProxyChecks},
			inSavedLog,
		},
		Clear:  untilRetested,
		Causes: []Reason{NetworkTableFull, PodsUnreachable},
	}, {
		Reason: ClusterDNSFailing, Condition: PodNetworkProblem, Actionable: true, HitsRunning: true, MayBeShared: true, Ladder: dnsLadder,
		Title:   "Pods get no answer from cluster DNS",
		Fix:     "Look at what serves and filters port 53",
		Meaning: "The node's other paths work, and the name of the API server's Service does not resolve.",
		Advice: "If the fault is shared, look at the pods of CoreDNS. If not, look at this node's own DNS pod, such as node-local-dns, " +
			"at its firewall, and for old entries in 'conntrack -L -p udp --dport 53'.",
		Needs:  []evidence.Source{evidence.PodsSource},
		Signs:  []Sign{{Kind: PathsFail, Paths: evidence.PathDNS, For: CanaryGrace}, inSavedLog},
		Clear:  untilRetested,
		Causes: []Reason{NetworkTableFull, PodsUnreachable, ServicesUnreachable},
	}}
}
