package logmatch

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// maxRuntimeIDs is the least number of IDs whose pods a RuntimeLog remembers.
// It never holds more than twice as many.
const maxRuntimeIDs = 8192

// A RuntimeLog turns the lines of one node's containerd or CRI-O into matches.
// Their errors name only a container, a sandbox or a request, so it must see
// the earlier lines too, which lead from those IDs to a pod.
type RuntimeLog struct {
	Matcher *Matcher

	// When pods is full it replaces older, which bounds the memory.
	pods, older map[string]kubeletlog.Pod
}

// A RuntimeLine is a line in logrus's format, which both runtimes write.
type RuntimeLine struct {
	// Time is zero if the line has no stamp.
	Time time.Time `json:"-"`

	Stamp   string `json:"time"`
	Level   string `json:"level"`
	Message string `json:"msg"`
	Err     string `json:"error"`
	// Request and Method are CRI-O's, for the call of the kubelet that it serves.
	Request string `json:"id"`
	Method  string `json:"name"`
}

// ParseRuntimeLine reads logrus's text or JSON, and the line with which a runtime dies. It reports false for any other line.
func ParseRuntimeLine(text string) (RuntimeLine, bool) {
	var line RuntimeLine
	switch {
	case strings.HasPrefix(text, `time="`), strings.HasPrefix(text, "level="):
		line.parseFields(text)
	case strings.HasPrefix(text, "panic: "), strings.HasPrefix(text, "containerd: "):
		// Go prints the first, and containerd's main the second for a config that it cannot use.
		line.Level, line.Message = "fatal", text
	case strings.HasPrefix(text, "{") && strings.Contains(text, `"level":"`):
		if json.Unmarshal([]byte(text), &line) != nil {
			return RuntimeLine{}, false
		}
	}
	// Older CRI-Os have a space for RFC 3339's T. A bad stamp leaves Time zero.
	line.Time, _ = time.Parse(time.RFC3339Nano, strings.Replace(line.Stamp, " ", "T", 1))
	return line, line.Level != "" && line.Message != ""
}

func (l *RuntimeLine) parseFields(text string) {
	for text != "" {
		var key, value string
		key, text, _ = strings.Cut(strings.TrimLeft(text, " "), "=")
		value, text = fieldValue(text)
		switch key {
		case "time":
			l.Stamp = value
		case "level":
			l.Level = value
		case "msg":
			l.Message = value
		case "error":
			l.Err = value
		case "id":
			l.Request = value
		case "name":
			l.Method = value
		}
	}
}

func fieldValue(text string) (value, rest string) {
	if !strings.HasPrefix(text, `"`) {
		value, rest, _ = strings.Cut(text, " ")
		return value, rest
	}
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil {
		return text[1:], "" // The line was cut off.
	}
	value, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
	return value, text[len(quoted):]
}

// Match takes the next line. The match's time is the line's own stamp.
func (r *RuntimeLog) Match(line RuntimeLine) (evidence.Match, bool) {
	in, failed := r.readContainerd(line)
	if in.stage == 0 {
		in, failed = r.readCRIO(line)
	}
	var opening string
	if in.stage == 0 && line.Level == "fatal" {
		in.stage, failed, opening = evidence.NoStage, true, RuntimeDeathPhrase
	}
	// Other lines that are not about a call from the kubelet are mostly about a shim or a probe that ended.
	isError := line.Level == "error" || line.Level == "fatal"
	if in.stage == 0 || !failed && !isError {
		return evidence.Match{}, false
	}
	in.text, in.whole = opening+line.Message, true
	if line.Err != "" {
		in.text += ": " + line.Err
	}
	match, ok := r.Matcher.match(in)
	// An error beside a call, such as in its clean-up, counts only if its words are known.
	if !ok || match.Generic && !failed {
		return evidence.Match{}, false
	}
	match.Time = line.Time
	return match, true
}

// stageOfCall returns zero for a call of the CRI that starts and stops nothing.
func stageOfCall(call string) evidence.Stage {
	switch call {
	case "RunPodSandbox":
		return evidence.StageSandbox
	case "PullImage":
		return evidence.StageImage
	case "CreateContainer", "StartContainer":
		return evidence.StageContainer
	case "StopContainer", "StopPodSandbox":
		return evidence.StageStop
	default:
		return 0
	}
}

// Older containerds print a sandbox's metadata as a Go struct, and newer ones as protobuf's text.
var sandboxMetadata = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[Nn]ame:"?([^,"]+)"?[, ]+[Uu]id:"?([^,"]+)"?[, ]+[Nn]amespace:"?([^,"]+)`)
})

// readContainerd follows containerd/containerd, internal/cri/instrument/instrumented_service.go.
func (r *RuntimeLog) readContainerd(line RuntimeLine) (in input, failed bool) {
	call, rest, _ := strings.Cut(line.Message, " ")
	in.stage = stageOfCall(call)
	switch in.stage {
	case 0, evidence.StageImage:
	case evidence.StageSandbox:
		if groups := sandboxMetadata().FindStringSubmatch(rest); groups != nil {
			in.pod = kubeletlog.Pod{Name: groups[1], UID: groups[2], Namespace: groups[3]}
		}
	default:
		in.pod = r.podOf(firstQuoted(rest))
	}
	if _, made, ok := strings.Cut(rest, " returns "); ok {
		r.remember(firstQuoted(made), in.pod)
	}
	return in, line.Err != ""
}

func firstQuoted(text string) string {
	_, text, _ = strings.Cut(text, `"`)
	text, _, _ = strings.Cut(text, `"`)
	return text
}

// readCRIO follows cri-o/cri-o, server/sandbox_run_linux.go and server/container_*.go.
// The lines of one call share a request's ID.
func (r *RuntimeLog) readCRIO(line RuntimeLine) (in input, failed bool) {
	in.stage = stageOfCall(line.Method[strings.LastIndexByte(line.Method, '/')+1:])
	if in.stage == 0 {
		return in, false
	}
	opening, rest, _ := strings.Cut(line.Message, ": ")
	switch opening {
	case "Running pod sandbox", "Creating container":
		r.remember(line.Request, describedPod(rest))
	case "Starting container", "Stopping container", "Stopping pod sandbox":
		id, _, _ := strings.Cut(rest, " ")
		r.remember(line.Request, r.podOf(id))
	default:
		for _, made := range []string{"Created container ", "Ran pod sandbox "} {
			if id, ok := strings.CutPrefix(opening, made); ok {
				id, _, _ = strings.Cut(id, " ")
				r.remember(id, describedPod(rest))
			}
		}
	}
	in.pod = r.podOf(line.Request)
	// CRI-O logs the error that it returns only at the debug level.
	return in, opening == "Container creation error" || opening == "Response error" ||
		strings.HasPrefix(opening, "Creation of ") && strings.Contains(opening, StillCreatingPhrase)
}

// describedPod reads NAMESPACE/POD/CONTAINER.
func describedPod(description string) kubeletlog.Pod {
	namespace, rest, _ := strings.Cut(description, "/")
	name, _, ok := strings.Cut(rest, "/")
	if !ok {
		return kubeletlog.Pod{}
	}
	return kubeletlog.Pod{Namespace: namespace, Name: name}
}

func (r *RuntimeLog) podOf(id string) kubeletlog.Pod { return cmp.Or(r.pods[id], r.older[id]) }

func (r *RuntimeLog) remember(id string, pod kubeletlog.Pod) {
	const longest = 64 + 253 + 63 + 36 // An ID, a name, a namespace and a UID.
	if id == "" || pod.Name == "" || len(id)+len(pod.Name)+len(pod.Namespace)+len(pod.UID) > longest {
		return
	}
	if r.pods == nil || len(r.pods) >= maxRuntimeIDs {
		r.pods, r.older = map[string]kubeletlog.Pod{}, r.pods
	}
	// These are copied, so that the whole line is not kept in memory.
	r.pods[strings.Clone(id)] = kubeletlog.Pod{
		Namespace: strings.Clone(pod.Namespace), Name: strings.Clone(pod.Name), UID: strings.Clone(pod.UID),
	}
}
