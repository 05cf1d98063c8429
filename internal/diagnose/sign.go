package diagnose

import (
	"regexp"
	"strings"
)

// A Stage is the part of the kubelet's work that a line reports on. It decides
// how much of the line a pod's author could have written.
type Stage uint8

// The stages.
const (
	Elsewhere Stage = 1 << iota
	// AtStart is an error that ends the kubelet.
	AtStart
	// AtPodCgroup holds no text of the pod's.
	AtPodCgroup
	AtSandbox
	AtVolume
	AtContainer

	usualStages = Elsewhere | AtStart | AtPodCgroup | AtSandbox
	allStages   = usualStages | AtVolume | AtContainer
)

// A sign is one wording of a problem.
type sign struct {
	// parts must all occur, in order. In each, "|" divides the choices.
	parts []string
	// pattern, if set, must match too.
	pattern string
	// stages are those in which the sign counts.
	stages Stage
	// cause narrows the problem down, for the message.
	cause string
	// enough means that one such line in a saved log shows the problem.
	enough bool
	// vague means that it is tried last, and needs more pods to be believed.
	vague bool
}

func says(parts ...string) sign { return sign{parts: parts, stages: usualStages} }

func (s sign) at(stages Stage) sign      { s.stages = stages; return s }
func (s sign) because(cause string) sign { s.cause = cause; return s }
func (s sign) alone() sign               { s.enough = true; return s }
func (s sign) lastResort() sign          { s.vague = true; return s }
func (s sign) matching(re string) sign   { s.pattern = re; return s }

// A knownSign is a sign with its meaning, ready to be matched.
type knownSign struct {
	sign
	reason   Reason
	scope    Scope
	choices  [][]string
	compiled *regexp.Regexp
}

func know(s sign, reason Reason, scope Scope) knownSign {
	known := knownSign{sign: s, reason: reason, scope: scope}
	for _, part := range s.parts {
		phrases := strings.Split(part, "|")
		// Go and C, and one release and the next, disagree on the first letter.
		for _, phrase := range phrases {
			if first := phrase[0] | 0x20; scope == NodeScope && 'a' <= first && first <= 'z' {
				phrases = append(phrases, string(phrase[0]^0x20)+phrase[1:])
			}
		}
		known.choices = append(known.choices, phrases)
	}
	if s.pattern != "" {
		known.compiled = regexp.MustCompile(s.pattern)
	}
	return known
}

func (s *knownSign) in(text string, stage Stage) bool {
	if s.stages&stage == 0 {
		return false
	}
	rest := text
	for _, choices := range s.choices {
		end := -1
		for _, phrase := range choices {
			if at := strings.Index(rest, phrase); at >= 0 && (end < 0 || at+len(phrase) < end) {
				end = at + len(phrase)
			}
		}
		if end < 0 {
			return false
		}
		rest = rest[end:]
	}
	return s.compiled == nil || s.compiled.MatchString(text)
}
