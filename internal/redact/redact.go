// Package redact takes pods' environments out of the kubelet's text. When a container fails to start,
// the kubelet logs its whole spec (pkg/kubelet/kuberuntime/kuberuntime_manager.go, "start failed in pod").
package redact

import (
	"regexp"
	"strings"
	"sync"
)

// Removed stands where something was.
const Removed = "(removed)"

var patterns = sync.OnceValue(func() (p struct{ start, end, record, refused *regexp.Regexp }) {
	// The command is taken too, since people put passwords there. The forms are those of Container.String and of %+v.
	p.start = regexp.MustCompile(`[{, ](?:Command:\[|Env:\[|EnvVar\{Name:)`)
	p.end = regexp.MustCompile(`[\]}][, ]Resources:(?:ResourceRequirements)?\{Limits:`)
	p.record = regexp.MustCompile(`(?:^|: )[IWEF]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] |(?:^|: )\{"ts":`)
	// runc and crun quote a variable that they refuse.
	p.refused = regexp.MustCompile(`(invalid environment variable |putenv )\S.*`)
	return p
})

// A Log redacts the lines of one log in order, since a value may span several.
type Log struct{ inSpec bool }

// Line returns the next line. If that has begun a container's spec and does not end it, the lines up to the end or the next record are taken too.
func (l *Log) Line(line string) string {
	p := patterns()
	var kept strings.Builder
	if l.inSpec = l.inSpec && !p.record.MatchString(line); !l.inSpec {
		start := p.start.FindStringIndex(line)
		if start == nil {
			return p.refused.ReplaceAllString(line, "${1}"+Removed)
		}
		kept.WriteString(line[:start[0]+1])
	}
	kept.WriteString(Removed)
	// A value could imitate the end, so the last one counts.
	ends := p.end.FindAllStringIndex(line, -1)
	if l.inSpec = ends == nil; !l.inSpec {
		kept.WriteString(p.refused.ReplaceAllString(line[ends[len(ends)-1][0]+1:], "${1}"+Removed))
	}
	return kept.String()
}

// Line redacts a text that stands alone. It may have been clipped, and so lack the start of a spec.
func Line(text string) string {
	p := patterns()
	whole := strings.ReplaceAll(text, "\n", " ")
	l := Log{inSpec: !p.start.MatchString(whole) && p.end.MatchString(whole)}
	if redacted := l.Line(whole); redacted != whole {
		return redacted
	}
	return text
}
