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
	var pod, uid, event, object, kind string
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

// quotedValue unquotes the Go string at the start of text, and returns what follows it. Unlike strconv.Unquote,
// it accepts a string that was truncated, and copies runs of plain text at once.
func quotedValue(text string) (value, rest string) {
	value, rest, _ = strings.Cut(text[1:], `"`)
	if strings.IndexByte(value, '\\') < 0 {
		return value, rest
	}
	var plain strings.Builder
	plain.Grow(min(len(text), 1024))
	// quote is the index of the first quotation mark in rest. It ends the string unless it turns out to be
	// escaped.
	for rest, quote := text[1:], len(value); ; {
		escape := strings.IndexByte(rest[:quote], '\\')
		if escape < 0 {
			plain.WriteString(rest[:quote])
			return plain.String(), rest[min(quote+1, len(rest)):]
		}
		plain.WriteString(rest[:escape])
		taken := escape + unescape(&plain, rest[escape:])
		if rest, quote = rest[taken:], quote-taken; quote < 0 {
			before, _, _ := strings.Cut(rest, `"`)
			quote = len(before)
		}
	}
}

// unescape writes what the escape at the start of text stands for, and returns its length.
func unescape(plain *strings.Builder, text string) int {
	if len(text) > 1 && (text[1] == '"' || text[1] == '\\') {
		plain.WriteByte(text[1])
		return 2
	}
	r, isRune, after, err := strconv.UnquoteChar(text, '"')
	switch {
	case err != nil:
		return 1
	case isRune:
		plain.WriteRune(r)
	default:
		plain.WriteByte(byte(r))
	}
	return len(text) - len(after)
}

// quotedLength returns the length of the quoted string at the start of text, including its quotes.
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
