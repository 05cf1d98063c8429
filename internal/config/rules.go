package config

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/text"
)

type rule struct {
	Reason     catalog.Reason    `yaml:"reason"`
	Condition  catalog.Condition `yaml:"condition"`
	Unit       string            `yaml:"unit"`
	Identifier string            `yaml:"identifier"`
	Kernel     bool              `yaml:"kernel"`
	Pattern    string            `yaml:"pattern"`
	Lines      int               `yaml:"lines"`
	Message    string            `yaml:"message"`
	Advice     string            `yaml:"advice"`
	ClearAfter time.Duration     `yaml:"clearAfter"`
}

var namePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]*$`)

// isName reports whether name is valid for a reason or a condition.
func isName(name string) bool { return len(name) <= 128 && namePattern.MatchString(name) }

// check validates every key of the rule at l but its pattern.
func (r rule) check(l location) error {
	switch {
	case catalog.Taken(r.Reason):
		return l.at("reason").errorf("%s is one of the agent's own reasons: use another name, such as Custom%[1]s", r.Reason)
	case catalog.BuiltIn(r.Condition):
		return l.at("condition").errorf("%s is one of the agent's own conditions: use another name, such as Custom%[1]s", r.Condition)
	case !isName(string(r.Reason)):
		return l.at("reason").errorf("%q is not a valid reason: write one word, such as DiskStalled", r.Reason)
	case r.Condition != "" && !isName(string(r.Condition)):
		return l.at("condition").errorf("%q is not a valid condition: write one word, such as DiskProblem", r.Condition)
	case catalog.OfKubernetes(r.Condition):
		return l.at("condition").errorf("%s belongs to the kubelet or to a controller: choose another", r.Condition)
	case r.Kernel && (r.Unit != "" || r.Identifier != ""):
		return l.at("kernel").errorf("the kernel's lines have no unit and no identifier: remove unit and identifier, or remove kernel")
	case r.Lines < 0 || r.Lines > maxLines:
		return l.at("lines").errorf("give a number from 1 to %d", maxLines)
	case r.ClearAfter < 0:
		return l.at("clearAfter").errorf("give a duration above zero")
	}
	return nil
}

// parsePattern validates and parses the pattern of the rule at l.
func parsePattern(l location, pattern string) (*syntax.Regexp, error) {
	if pattern == "" || len(pattern) > maxPattern {
		return nil, l.at("pattern").errorf("give a regular expression of 1 to %d bytes", maxPattern)
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, l.at("pattern").errorf("%s: patterns are in RE2's syntax", text.Quote(err.Error()))
	}
	return parsed, nil
}

// compile validates and compiles the rule at l.
func (r rule) compile(l location, clearAfter time.Duration, budget *ruleBudget) (logmatch.Rule, error) {
	if err := r.check(l); err != nil {
		return logmatch.Rule{}, err
	}
	parsed, err := parsePattern(l, r.Pattern)
	if err != nil {
		return logmatch.Rule{}, err
	}
	if r.Unit != "" && !strings.Contains(r.Unit, ".") {
		r.Unit += ".service"
	}
	compiled := logmatch.Rule{
		Reason: r.Reason, Condition: r.Condition, Unit: r.Unit, Identifier: r.Identifier, Kernel: r.Kernel, Lines: max(1, r.Lines),
		Message: text.Quote(strings.TrimSpace(r.Message)), Advice: strings.TrimSpace(r.Advice), ClearAfter: cmp.Or(r.ClearAfter, clearAfter),
	}
	if err := budget.add(parsed, compiled); err != nil {
		return logmatch.Rule{}, l.at("pattern").errorf("%w", err)
	}
	compiled.Pattern, err = regexp.Compile(r.Pattern)
	return compiled, err
}
