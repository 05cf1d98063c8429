package logmatch

import (
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// combined is what client-go puts before the message of events that it has merged.
const combined = "(combined from similar events): "

// loggedEvent returns the message of an event that the kubelet has logged, with
// its reason where the message alone does not tell the stage.
func loggedEvent(message string) string {
	message = strings.TrimPrefix(message, combined)
	if err, ok := strings.CutPrefix(message, "Error: "); ok {
		return containerEvent + err
	}
	return message
}

// MatchEvent reads an event of a pod or of a node. The match's text starts
// with the event's reason.
func (m *Matcher) MatchEvent(reason, message string) (evidence.Match, bool) {
	in := input{text: reason + ": " + strings.TrimPrefix(message, combined)}
	switch reason {
	case "Scheduled", "Pulling", "Pulled", "Created", "Started", "Killing", "SandboxChanged", "SuccessfulAttachVolume", "AddedInterface",
		"Evicted", "Preempting", "FailedScheduling":
		return evidence.Match{}, false
	case "Unhealthy", "ProbeWarning", "ProbeError":
		return asProbe(podsOwn(ProbeFailing, evidence.NoStage, in.text)), true
	case "FailedPostStartHook":
		return podsOwn(badContainerSpec, evidence.StageContainer, in.text), true
	case "FailedPreStopHook":
		return podsOwn(badContainerSpec, evidence.StageStop, in.text), true
	}
	return m.match(in)
}

// MatchStatus reads the reason and message of a container that waits or has
// terminated. The match's text starts with the reason.
func (m *Matcher) MatchStatus(reason, message string) (evidence.Match, bool) {
	text := reason + ": " + message
	switch reason {
	case "StartError", "ContainerCannotRun", "RunContainerError", "CreateContainerError", "CreateContainerConfigError",
		"PostStartHookError", "PreStartHookError", "PreCreateHookError", "CrashLoopBackOff",
		"ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable", "ErrImageNeverPull", "InvalidImageName",
		"SignatureValidationFailed":
		return m.match(input{text: text})
	default:
		// With any other reason the container ran, and the message is its own termination message.
		return evidence.Match{}, false
	}
}

// podsOwn is the match for a text of which no word is trusted.
func podsOwn(reason evidence.Reason, stage evidence.Stage, text string) evidence.Match {
	return evidence.Match{Reason: reason, Scope: evidence.WorkloadScope, Stage: stage, Text: text}
}
