package catalog

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// CanaryFailing is the reason of KubeletSyncProblem for a canary that fails with no known cause.
const CanaryFailing Reason = "CanaryFailing"

func canaryProblems() []Problem {
	return []Problem{{
		Reason: CanaryFailing, Condition: KubeletSyncProblem, Actionable: true, MayBeShared: true, Ladder: containerLadder,
		Title: "The agent's own test pod does not run, for no known cause",
		Fix:   "Describe the pod of this node's name in nodeagent-canary",
		Meaning: "The canary asks for no driver or device, and its program only waits. " +
			"So what stops it is likely to stop any new pod.",
		Advice: "Run 'kubectl describe pod --namespace nodeagent-canary NODE', and read that pod's log. A program that is killed at once " +
			"points to a security agent, a seccomp or LSM profile, or a lack of memory. The annotation nodeagent/run-canary asks for a new run.",
		Fallback: true,
		Needs:    []evidence.Source{evidence.PodsSource},
		Signs:    []Sign{{Kind: CanaryFails, Errors: AnyError, For: TwiceCanaryGrace}},
		Clear:    Clear{OnlyCanary: true, After: 10 * time.Minute},
		Causes:   startCauses(SandboxFailing, ContainerStartFailing, KubeletStalled, KubeletCrashLooping, APIConnectionStuck),
	}}
}

// CanaryWord is the kind of the words that say why a canary ran.
const CanaryWord = "Why a canary ran"

func canaryWords() []Word {
	return []Word{
		{"CanaryPassed", StepWord, "The agent's own pod ran, several times if there was doubt. That proves nothing of a driver, a device or another registry."},
		{"CanaryFailed", StepWord, "The agent's own pod is stuck. The message gives the stage, and the problem that causes it."},
		{"CanaryInconclusive", StepWord, "No canary could be tried, which says nothing of the node. The message gives the cause."},
		{"PathsTested", StepWord, "The agent's own pod has tried the kubelet's probes and the network, on request. Or it could not, and the message says why."},
		{"start", CanaryWord, "The node had booted, the agent had started, or the node's paths had never been tested."},
		{"restart", CanaryWord, "The kubelet, the runtime or the bus had restarted."},
		{"suspicion", CanaryWord, "A pod was stuck or not ready, and the fault could have been its own or the node's. Or kube-proxy or cluster DNS did not answer."},
		{"recheck", CanaryWord, "A problem had not cleared, or the last run had not passed."},
		{"request", CanaryWord, "A person had set the annotation nodeagent/run-canary on the node."},
		{"witness", CanaryWord, "Another node's canary had failed, and that node had asked this one to run the same test."},
		{"period", CanaryWord, "No pod had started, or no path had been tested, for canary.period."},
	}
}
