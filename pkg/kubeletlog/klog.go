package kubeletlog

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// headerShape is the fixed-width start of a klog header.
const headerShape = "L0000 00:00:00.000000 "

// HasHeader reports whether text starts with klog's severity and timestamp. It is
// much cheaper than Parse.
func HasHeader(text string) bool {
	if len(text) < len(headerShape) || strings.IndexByte("IWEF", text[0]) < 0 {
		return false
	}
	twoDigits := func(at int) bool { return text[at]-'0' <= 9 && text[at+1]-'0' <= 9 }
	return twoDigits(1) && twoDigits(3) && text[5] == ' ' &&
		twoDigits(6) && text[8] == ':' && twoDigits(9) && text[11] == ':' && twoDigits(12) &&
		text[14] == '.' && twoDigits(15) && twoDigits(17) && twoDigits(19) && text[21] == ' '
}

// parseHeader reads "Lmmdd hh:mm:ss.uuuuuu THREAD FILE:LINE] ".
func parseHeader(text string) (record Record, body string, ok bool) {
	if !HasHeader(text) {
		return record, "", false
	}
	location, body, closed := strings.Cut(text[len(headerShape):], "]")
	pid, location, spaced := strings.Cut(strings.TrimLeft(location, " "), " ")
	source, _, numbered := strings.Cut(location, ":")
	if !closed || !spaced || !numbered || strings.Contains(location, " ") {
		return record, "", false
	}
	number := func(from, to int) (n int) {
		for _, digit := range []byte(text[from:to]) {
			n = 10*n + int(digit-'0')
		}
		return n
	}
	stamp := time.Date(0, time.Month(number(1, 3)), number(3, 5), number(6, 8), number(9, 11), number(12, 14), number(15, 21)*1000, time.UTC)
	return Record{Severity: text[0], Time: stamp, PID: pid, Source: source}, strings.TrimPrefix(body, " "), true
}

// parseStructured reads `"MESSAGE" KEY=VALUE ...`.
func (r *Record) parseStructured(body string) bool {
	if !strings.HasPrefix(body, `"`) {
		return false
	}
	message, rest := quotedValue(body)
	if rest != "" && !startsWithKey(rest) {
		return false
	}
	r.Format, r.Message = Structured, message
	var pod, uid, event, object, kind, output string
	for startsWithKey(rest) {
		var key, value string
		key, rest, _ = strings.Cut(rest[1:], "=")
		value, rest = nextValue(rest)
		// If a key repeats, the first value is kept, because a later one may be text from inside an unquoted value.
		switch key {
		case "err", "error":
			r.Err = cmp.Or(r.Err, value)
		case "pod":
			pod = cmp.Or(pod, value)
		case "podUID":
			uid = cmp.Or(uid, value)
		case "object":
			object = cmp.Or(object, value)
		case "kind":
			kind = cmp.Or(kind, value)
		case "message":
			event = cmp.Or(event, value)
		case "output":
			output = cmp.Or(output, value)
		}
	}
	if message == eventMessage {
		r.Err = event
		if kind == "Pod" {
			pod = object
		}
	}
	if message == refusalMessage {
		r.Err = cmp.Or(r.Err, event)
	}
	if message == probeMessage {
		r.Err = cmp.Or(r.Err, output)
	}
	r.Pod = parsePod(pod)
	r.Pod.UID = cmp.Or(uid, r.Pod.UID)
	return true
}

// These records give their cause under the key "message".
const (
	eventMessage   = "Event occurred"
	refusalMessage = "Pod admission denied"
)

// probeMessage is that of the record which gives its cause under the key "output".
const probeMessage = "Probe failed"

func startsWithKey(text string) bool {
	for i := 1; i < len(text) && text[0] == ' '; i++ {
		switch text[i] {
		case '=':
			return i > 1
		case ' ', '"', '\n':
			return false
		}
	}
	return false
}

func nextValue(text string) (value, rest string) {
	switch {
	case strings.HasPrefix(text, `"`):
		return quotedValue(text)
	case strings.HasPrefix(text, "<\n"):
		value, rest, _ = strings.Cut(text[1:], "\n >")
		return strings.TrimPrefix(strings.ReplaceAll(value, "\n\t", "\n"), "\n"), rest
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '"':
			_, after := cutQuoted(text[i:])
			i = len(text) - len(after) - 1
		case ' ':
			if depth <= 0 {
				return text[:i], text[i:]
			}
		}
	}
	return text, ""
}

// quotedValue unquotes the Go string at the start of text, and returns what follows it. Unlike strconv.Unquote,
// it accepts a string that was truncated.
func quotedValue(text string) (value, rest string) {
	inside, rest := cutQuoted(text)
	at := strings.IndexByte(inside, '\\')
	if at < 0 {
		return inside, rest
	}
	var plain strings.Builder
	plain.Grow(len(inside))
	for ; at >= 0; at = strings.IndexByte(inside, '\\') {
		plain.WriteString(inside[:at])
		inside = unescape(&plain, inside[at:])
	}
	plain.WriteString(inside)
	return plain.String(), rest
}

// cutQuoted returns what is between the quotation marks at the start of text, still escaped.
func cutQuoted(text string) (inside, rest string) {
	for end := 1; ; end++ {
		at := strings.IndexByte(text[end:], '"')
		if at < 0 {
			return text[1:], ""
		}
		end += at
		backslashes := 0
		for text[end-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return text[1:end], text[end+1:]
		}
	}
}

// unescape writes what the escape at the start of text stands for, and returns what follows it.
func unescape(plain *strings.Builder, text string) (rest string) {
	if len(text) > 1 && (text[1] == '"' || text[1] == '\\') {
		plain.WriteByte(text[1])
		return text[2:]
	}
	r, isRune, rest, err := strconv.UnquoteChar(text, '"')
	switch {
	case err != nil:
		return text[1:] // The backslash starts no valid escape, so it is dropped.
	case isRune:
		plain.WriteRune(r)
	default:
		plain.WriteByte(byte(r))
	}
	return rest
}
