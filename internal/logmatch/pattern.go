package logmatch

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// Sets of stages in which a pattern may count.
const (
	// UsualStages leaves out those whose errors are mostly about a pod's own spec.
	UsualStages = evidence.NoStage | evidence.StageKubeletStart | evidence.StageAdmission | evidence.StageCgroup |
		evidence.StageSandbox | evidence.StageStop
	// RuntimeStages leaves out pulls, in whose errors an image and its registry have a say.
	RuntimeStages = UsualStages | evidence.StageVolumes | evidence.StageContainer
	// AllStages leaves out only the host's lines.
	AllStages = RuntimeStages | evidence.StageImage
)

// A Source says where a wording comes from: the function that prints it, a
// public report that shows it, or a node of the lab.
type Source struct {
	// Repository is OWNER/NAME on GitHub, with @TAG for a wording of the past.
	Repository, File, Function string
	Report                     string
	// Seen names the program of the lab's that has printed it.
	Seen string
}

// A Pattern is one wording of a problem.
type Pattern struct {
	// Reason is that of the problem which declares the pattern.
	Reason evidence.Reason
	// Frequent is the problem's too.
	Frequent bool
	// Stages are those in which the pattern counts.
	Stages  evidence.Stage
	Sources []Source
	// Examples are errors that the pattern matches, without the kubelet's words around them.
	Examples []string

	parts      []string
	expression string
	unless     []string
	cause      string
	capture    string
	needs      evidence.Feature
	conclusive bool
	generic    bool
	timeout    bool
	// stageless means that the match has no stage, and so excuses no pod.
	stageless bool
}

// Says makes a pattern for text that has all the parts, in order. In a part,
// "|" divides the choices. Each choice of the first part needs seven bytes.
func Says(parts ...string) Pattern { return Pattern{parts: parts, Stages: UsualStages} }

// At sets the stages in which the pattern counts.
func (p Pattern) At(stages evidence.Stage) Pattern {
	p.Stages = stages
	return p
}

// Matching adds a regular expression that the text must match too.
func (p Pattern) Matching(expression string) Pattern {
	p.expression = expression
	return p
}

// Unless keeps the pattern from text that has any of the phrases, which "|" divides.
func (p Pattern) Unless(phrases string) Pattern {
	p.unless = strings.Split(phrases, "|")
	return p
}

// Because gives the match a fixed cause.
func (p Pattern) Because(cause string) Pattern {
	p.cause = cause
	return p
}

// Naming takes the cause from the text: it is the first group of the regular
// expression that is not empty. Where there is none, Because still holds.
func (p Pattern) Naming(expression string) Pattern {
	p.capture = expression
	return p
}

// Conclusive says that one such line in a saved log is a finding.
func (p Pattern) Conclusive() Pattern {
	p.conclusive = true
	return p
}

// Generic says that the pattern knows only the stage. It gives way to any
// other, and without a cause also to a generic one that has a cause.
func (p Pattern) Generic() Pattern {
	p.generic = true
	return p
}

// Timeout says that the error comes of a call that took too long, as any can on an overloaded node.
func (p Pattern) Timeout() Pattern {
	p.timeout = true
	return p
}

// needing marks an excuse whose words could also be about the node. Only a spec with one of the features confirms it.
func (p Pattern) needing(features evidence.Feature) Pattern {
	p.needs = features
	return p
}

func (p Pattern) excusingNothing() Pattern {
	p.stageless = true
	return p
}

// From cites the upstream function that prints the words.
func (p Pattern) From(repository, file, function string) Pattern {
	p.Sources = append(slices.Clip(p.Sources), Source{Repository: repository, File: file, Function: function})
	return p
}

// ReportedAt cites a public report that shows the words.
func (p Pattern) ReportedAt(url string) Pattern {
	p.Sources = append(slices.Clip(p.Sources), Source{Report: url})
	return p
}

// Example adds an error that the pattern must match.
func (p Pattern) Example(text string) Pattern {
	p.Examples = append(slices.Clip(p.Examples), text)
	return p
}

// SeenOnCRIO adds an example that the lab's node with CRI-O has printed. Only its IDs and paths are shortened.
func (p Pattern) SeenOnCRIO(text string) Pattern {
	p.Sources = append(slices.Clip(p.Sources), Source{Seen: "CRI-O 1.34"})
	return p.Example(text)
}

// FixedCause returns the cause that Because gave, unless the pattern takes a name from the text in its place.
func (p Pattern) FixedCause() string {
	if p.capture != "" {
		return ""
	}
	return p.cause
}

// String gives the pattern's words.
func (p Pattern) String() string { return strings.Join(p.parts, " … ") }

type compiledPattern struct {
	Pattern
	scope evidence.Scope
	// choices holds the phrases of each part.
	choices [][]string
	// These are compiled when first used, as most never are on a healthy node.
	filter func() []*regexp.Regexp
	namer  func() *regexp.Regexp
}

// caseBit is the difference between a letter's two cases.
const caseBit = 'a' - 'A'

func compile(p Pattern, scope evidence.Scope) compiledPattern {
	// An error that is harmless or a pod's own elsewhere is the node's once it ends the kubelet.
	if scope != evidence.NodeScope {
		p.Stages &^= evidence.StageKubeletStart
	}
	compiled := compiledPattern{Pattern: p, scope: scope}
	for _, part := range p.parts {
		phrases := strings.Split(part, "|")
		// Go and C, and one release and the next, disagree on the case of the first letter.
		for _, phrase := range phrases {
			if lower := phrase[0] | caseBit; scope == evidence.NodeScope && 'a' <= lower && lower <= 'z' {
				phrases = append(phrases, string(phrase[0]^caseBit)+phrase[1:])
			}
		}
		compiled.choices = append(compiled.choices, phrases)
	}
	if p.expression != "" {
		compiled.filter = sync.OnceValue(func() []*regexp.Regexp { return branchesOf(p.expression) })
	}
	if p.capture != "" {
		compiled.namer = lazyRegexp(p.capture)
	}
	return compiled
}

func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// branchesOf compiles each choice of an expression by itself. One that starts with plain text
// skips to that text, where the whole expression would be tried at every byte.
func branchesOf(expression string) (branches []*regexp.Regexp) {
	if parsed, err := syntax.Parse(expression, syntax.Perl); err == nil && parsed.Op == syntax.OpAlternate {
		for _, branch := range parsed.Sub {
			branches = append(branches, regexp.MustCompile(branch.String()))
		}
		return branches
	}
	return []*regexp.Regexp{regexp.MustCompile(expression)}
}

// matches is for a text in which the pattern's first part is known to end at firstEnd.
func (p *compiledPattern) matches(text string, firstEnd int, stage evidence.Stage) bool {
	if !stage.In(p.Stages) {
		return false
	}
	rest := text[firstEnd:]
	for _, phrases := range p.choices[1:] {
		end := -1
		for _, phrase := range phrases {
			if at := strings.Index(rest, phrase); at >= 0 && (end < 0 || at+len(phrase) < end) {
				end = at + len(phrase)
			}
		}
		if end < 0 {
			return false
		}
		rest = rest[end:]
	}
	if slices.ContainsFunc(p.unless, func(phrase string) bool { return strings.Contains(text, phrase) }) {
		return false
	}
	return p.filter == nil || slices.ContainsFunc(p.filter(), func(branch *regexp.Regexp) bool { return branch.MatchString(text) })
}

// maxCause is the longest cause that is taken from a line.
const maxCause = 200

// causeIn returns the cause that the pattern gives, or finds in trusted text.
func (p *compiledPattern) causeIn(trusted string) string {
	if p.namer == nil {
		return p.cause
	}
	groups := p.namer().FindStringSubmatch(trusted)
	if groups == nil {
		return p.cause
	}
	named := cmp.Or(groups[1:]...)
	return cmp.Or(strings.ToValidUTF8(named[:min(len(named), maxCause)], ""), p.cause)
}
