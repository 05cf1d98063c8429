package logmatch

import (
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// probeCauses are tried in order on the line of a failed probe. An exec probe's output can imitate any of them, so they never
// prove a fault. Sources: kubernetes/kubernetes, pkg/probe/http, tcp and grpc, and pkg/kubelet/prober/prober.go.
var probeCauses = []struct {
	cause string
	// The line must have one of the phrases of each part.
	parts [][]string
}{
	{evidence.ProbeAnswered, [][]string{{"failed with statuscode: 4", "connect: connection refused", "HTTP response to HTTPS client", "malformed HTTP"}}},
	{evidence.ProbeAnswered, [][]string{{"executable file not found", "executable file `", `exec: "`, "invalid port number", "strconv.Atoi"}}},
	// A probe that meets a container as it ends says nothing of the node.
	{"", [][]string{{"CONTAINER_EXITED", "in a stopped", "in a deleted", "is stopping", "not running", "not created or running", "not found", "NotFound"}}},
	{evidence.ProbeUnreached, [][]string{{"dial tcp"}, {"no route to host", "network is unreachable", "i/o timeout", "no buffer space available"}}},
	{evidence.ProbeTimedOut, [][]string{{"Client.Timeout exceeded", `": context deadline exceeded`, "timeout: failed to connect service"}}},
	{"", [][]string{{"DeadlineExceeded", "timed out", "deadline exceeded", "code = Canceled", "code = Unavailable"}}},
	{evidence.ProbeExecBroken, [][]string{{"ExecSync cmd from", "robe errored"}, {"rpc error"}}},
}

// execPatterns know the line that a failed exec gives at any verbosity. It names no pod, and gives way to a fault of the runtime's.
func execPatterns() []Pattern {
	return withReason(ProbeFailing,
		Says("ExecSync cmd from runtime service failed").At(evidence.NoStage).Generic().
			From("kubernetes/cri-client", "pkg/remote_runtime.go", "execSyncV1").
			Example("ExecSync cmd from runtime service failed: rpc error: code = Unknown desc = OCI runtime exec failed: exit status 1"))
}

// asProbe gives a failed probe its stage, and says how far it got.
func asProbe(m evidence.Match) evidence.Match {
	for _, c := range probeCauses {
		if hasOneOfEach(m.Text, c.parts) {
			if m.Cause = c.cause; m.Cause != "" {
				m.Stage = evidence.StageRunning
			}
			break
		}
	}
	// Before 1.21: Readiness probe for "NAME_NAMESPACE(UID):CONTAINER" failed
	if _, named, old := strings.Cut(m.Text, ` probe for "`); old && m.Pod.Name == "" {
		m.Pod = podIn(named[:strings.IndexByte(named, ')')+1], m.Pod)
	}
	return m
}

func hasOneOfEach(text string, parts [][]string) bool {
	for _, phrases := range parts {
		if !slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) }) {
			return false
		}
	}
	return true
}
