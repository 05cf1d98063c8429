package text

import "strings"

// Markdown escapes s for a paragraph or a table cell, so that it renders with no markup, links or mentions.
func Markdown(s string) string {
	s = Escape(s)
	var b strings.Builder
	for i, r := range s {
		startsLink := r == ':' && strings.HasPrefix(s[i:], "://") || r == '.' && strings.EqualFold(s[max(0, i-3):i], "www")
		startsBlock := i == 0 && strings.ContainsRune("-+=", r)
		if startsLink || startsBlock || strings.ContainsRune("\\`*_[]<>|~&#!$", r) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
		// Issue trackers look for @mentions and #references after rendering, so only a zero-width space stops them.
		if r == '@' || r == '#' {
			b.WriteString("&#8203;")
		}
	}
	return b.String()
}

// CodeBlock puts lines in a fenced code block, with a fence long enough that no line can close it.
func CodeBlock(lines ...string) string {
	var body strings.Builder
	for _, line := range lines {
		body.WriteString(Escape(line) + "\n")
	}
	fence := "```"
	for strings.Contains(body.String(), fence) {
		fence += "`"
	}
	return fence + "text\n" + body.String() + fence + "\n"
}
