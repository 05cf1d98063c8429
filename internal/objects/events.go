package objects

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// An Event is a row of 'kubectl get events', 'kubectl events' or 'kubectl describe'.
type Event struct {
	Type, Reason, Node, Message string
	Pod                         kubeletlog.Pod
	// Repeats is how often it happened, Over is in how long, and age is how long ago it last did.
	Repeats     int
	Over, age   time.Duration
	FromKubelet bool
}

func isEventType(word string) bool { return word == "Warning" || word == "Normal" }

// seeEvent reads a row of events, in old and new layouts.
func (t *Reader) seeEvent(line string) bool {
	expected := t.log.Trusted || strings.Contains(t.file.Member, "event") || t.InDescription() || t.table.has("TYPE", "REASON", "MESSAGE")
	if !expected || !strings.Contains(line, "Warning") && !strings.Contains(line, "Normal") {
		return false
	}
	e, ok := t.parseEvent(strings.Fields(line))
	if !ok {
		return false
	}
	d := &t.describe
	d.oldest = max(d.oldest, e.age, e.Over)
	if !d.quoted || e.Type != "Warning" {
		t.handler.PastedEvent(e)
		t.addPastedEvent(e)
	}
	// These events end with the output of a pod's own command, which can imitate further rows.
	if d.kind == "pod" && slices.Contains([]string{"Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook"}, e.Reason) {
		d.quoted = true
	}
	return true
}

func (t *Reader) parseEvent(words []string) (e Event, ok bool) {
	const mostBeforeType = 8
	at := slices.IndexFunc(words, isEventType)
	inALogLine := func(word string) bool { return strings.ContainsAny(word, `]"`) }
	if at < 0 || at > mostBeforeType || len(words) < at+3 || slices.ContainsFunc(words[:at], inALogLine) {
		return e, false
	}
	e = Event{Type: words[at], Reason: words[at+1], Node: t.describe.node}
	before, after := words[:at], words[at+2:]
	if t.describe.kind == "pod" {
		e.Pod = kubeletlog.Pod{Namespace: t.describe.namespace, Name: t.describe.name}
	} else {
		e.Pod.Namespace = t.table.namespace
	}
	if len(before) > 1 && !isAge(before[0]) && before[0][0] != '<' {
		e.Pod.Namespace, before = before[0], before[1:]
	}
	// The old layout starts with "LAST SEEN, FIRST SEEN, COUNT, NAME, KIND".
	if len(before) >= 5 && isAge(before[0]) && isAge(before[1]) {
		e.age, e.Over = ParseAge(before[0]), ParseAge(before[1])
		e.Repeats, _ = strconv.Atoi(before[2]) // Zero counts as one.
		if before[4] == "Pod" {
			e.Pod.Name = before[3]
		}
	} else {
		e.takeColumns(before)
	}
	after = e.takeColumns(after)
	// With -o wide a row ends with "FIRST SEEN, COUNT, NAME".
	if n := len(after); n > 3 && isAge(after[n-3]) && strings.Contains(after[n-1], ".") {
		if count, err := strconv.Atoi(after[n-2]); err == nil {
			e.Over, e.Repeats, after = ParseAge(after[n-3]), count, after[:n-3]
		}
	}
	if e.Pod.Name == "" {
		e.Pod.Namespace = ""
	}
	e.Message = strings.TrimPrefix(strings.Join(withoutFieldPath(after), " "), "(combined from similar events): ")
	kubeletsReasons := []string{"Pulled", "Pulling", "Created", "Started", "Killing", "NodeReady", "NodeHasSufficientMemory"}
	e.FromKubelet = e.FromKubelet || slices.Contains(kubeletsReasons, e.Reason)
	return e, true
}

// withoutFieldPath drops the "spec.containers{NAME}:" that describe puts before a container's event from kubectl 1.35 on.
func withoutFieldPath(words []string) []string {
	if len(words) > 1 && strings.HasPrefix(words[0], "spec.") && strings.HasSuffix(words[0], "}:") {
		return words[1:]
	}
	return words
}

// takeColumns reads the age, the object and the source, and returns the message.
func (e *Event) takeColumns(words []string) []string {
	for taken := 0; len(words) > 0 && taken < 8; taken, words = taken+1, words[1:] {
		word := words[0]
		kind, name, isObject := strings.Cut(word, "/")
		switch {
		case strings.HasPrefix(word, "(x") && len(words) > 2:
			e.Repeats, _ = strconv.Atoi(word[2:]) // Zero counts as one.
			e.Over, words = ParseAge(strings.TrimSuffix(words[2], ")")), words[2:]
		case isAge(word):
			e.age = ParseAge(word)
		case word == "<unknown>", word == "<invalid>", strings.HasPrefix(word, "spec."):
		case isObject && strings.EqualFold(kind, "pod"):
			e.Pod.Name = name
		case isObject && strings.EqualFold(kind, "node"):
			e.Node = name
		case (word == "kubelet," || word == "nodeagent,") && len(words) > 1:
			e.Node, e.FromKubelet = words[1], true
			return words[2:]
		case word == "kubelet" || word == "nodeagent":
			e.FromKubelet = true
			return words[1:]
		default:
			return words
		}
	}
	return words
}

// ParseAge reads kubectl's ages, which have days and years. It gives zero for what is no age.
func ParseAge(age string) (total time.Duration) {
	for _, unit := range []struct {
		letter string
		days   time.Duration
	}{{"y", 365}, {"d", 1}} {
		if count, rest, found := strings.Cut(age, unit.letter); found {
			n, err := strconv.Atoi(count)
			if err != nil {
				return 0
			}
			total, age = total+time.Duration(n)*unit.days*24*time.Hour, rest
		}
	}
	rest, _ := time.ParseDuration(age)
	return total + rest
}

func (t *Reader) addPastedEvent(e Event) {
	if e.Pod.Name == "" || !t.roomForPasted(t.line()) {
		return
	}
	t.set.Pasted.AddEvent(&corev1.Event{
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: e.Pod.Namespace, Name: e.Pod.Name},
		Source:         corev1.EventSource{Host: e.Node},
		Type:           e.Type, Reason: e.Reason, Message: e.Message,
		Count:          int32(min(max(e.Repeats, 1), math.MaxInt32)), //nolint:gosec // It is in range.
		FirstTimestamp: agoInPaste(max(e.age, e.Over)), LastTimestamp: agoInPaste(e.age),
	})
	// Only a table with its header counts as a whole list, since rows without one may be a few that someone picked.
	if t.describe.kind == "" && t.table.has("TYPE", "REASON") && e.Pod.Namespace != "" {
		t.set.Pasted.MarkListed("events", e.Pod.Namespace)
	}
}
