package kubeletlog

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const shape = "L0000 00:00:00.000000 "

// HasHeader reports whether text starts with klog's severity and stamp. It is
// much cheaper than Parse.
func HasHeader(text string) bool {
	if len(text) < len(shape) || strings.IndexByte("IWEF", text[0]) < 0 {
		return false
	}
	for i := 1; i < len(shape); i++ {
		if isDigit := text[i]-'0' <= 9; shape[i] == '0' && !isDigit || shape[i] != '0' && shape[i] != text[i] {
			return false
		}
	}
	return true
}

// parseHeader reads "Lmmdd hh:mm:ss.uuuuuu THREAD FILE:LINE] ".
func parseHeader(text string) (record Record, body string, ok bool) {
	if !HasHeader(text) {
		return record, "", false
	}
	place, body, closed := strings.Cut(text[len(shape):], "]")
	pid, place, spaced := strings.Cut(strings.TrimLeft(place, " "), " ")
	source, _, numbered := strings.Cut(place, ":")
	if !closed || !spaced || !numbered || strings.Contains(place, " ") {
		return record, "", false
	}
	number := func(from, to int) int {
		n, _ := strconv.Atoi(text[from:to]) // The shape holds digits there.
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
	var pod, uid, event, object, kind string
	for startsWithKey(rest) {
		var key, value string
		key, rest, _ = strings.Cut(rest[1:], "=")
		value, rest = nextValue(rest)
		// The first of each wins: a later one may come from an unquoted value.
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
		}
	}
	if message == eventMessage {
		r.Err = event
		if kind == "Pod" {
			pod = object
		}
	}
	r.Pod = parsePod(pod)
	r.Pod.UID = cmp.Or(uid, r.Pod.UID)
	return true
}

const eventMessage = "Event occurred"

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
			i += quotedLength(text[i:]) - 1
		case ' ':
			if depth <= 0 {
				return text[:i], text[i:]
			}
		}
	}
	return text, ""
}

// quotedValue undoes Go's quoting, and also takes a string whose end was cut
// off. strconv.Unquote does not, and goes rune by rune.
func quotedValue(text string) (value, rest string) {
	value, rest, _ = strings.Cut(text[1:], `"`)
	if strings.IndexByte(value, '\\') < 0 {
		return value, rest
	}
	plain := make([]byte, 0, 1024)
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			return string(plain), text[i+1:]
		case c != '\\':
			plain = append(plain, c)
		case i+1 < len(text) && (text[i+1] == '"' || text[i+1] == '\\'):
			i++
			plain = append(plain, text[i])
		default:
			r, isRune, after, err := strconv.UnquoteChar(text[i:], '"')
			if err != nil {
				continue
			}
			if i = len(text) - len(after) - 1; isRune {
				plain = utf8.AppendRune(plain, r)
			} else {
				plain = append(plain, byte(r))
			}
		}
	}
	return string(plain), ""
}

func quotedLength(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}
