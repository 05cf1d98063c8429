package logmatch

import (
	"strings"
	"sync"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// probeCauses are tried in order on the line of a failed probe. An exec probe's output can imitate any of them, so they never
// prove a fault. Sources: kubernetes/kubernetes, pkg/probe/http, tcp and grpc, and pkg/kubelet/prober/prober.go.
var probeCauses = [...]struct {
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
	if m.Cause = probeCauseIn(m.Text); m.Cause != "" {
		m.Stage = evidence.StageRunning
	}
	if m.Pod.Name != "" {
		return m
	}
	// Before 1.21: Readiness probe for "NAME_NAMESPACE(UID):CONTAINER" failed
	if _, named, old := strings.Cut(m.Text, ` probe for "`); old {
		m.Pod = podIn(named[:strings.IndexByte(named, ')')+1], m.Pod)
	}
	return m
}

// A probePart is a part of one of probeCauses, by their indexes.
type probePart struct{ cause, part int }

var probePhrases = sync.OnceValue(func() *phraseSet[probePart] {
	var phrases []phrase[probePart]
	for i, c := range probeCauses {
		for j, part := range c.parts {
			for _, text := range part {
				phrases = append(phrases, phrase[probePart]{text, probePart{i, j}})
			}
		}
	}
	return newPhraseSet(phrases)
})

// probeCauseIn returns the first of probeCauses that the text has.
func probeCauseIn(text string) string {
	var seen [len(probeCauses)]uint
	probePhrases().find(text, func(_, _ int, found *probePart) { seen[found.cause] |= 1 << found.part })
	for i := range probeCauses {
		if c := &probeCauses[i]; seen[i] == 1<<len(c.parts)-1 {
			return c.cause
		}
	}
	return ""
}
