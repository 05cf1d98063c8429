package config

import (
	"cmp"
	"errors"
	"fmt"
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

// check validates the rule. With an error it returns the key that is wrong.
func (r rule) check() (key string, err error) {
	builtIn := catalog.Taken(r.Reason)
	switch {
	case builtIn:
		return "reason", fmt.Errorf("%s is one of the agent's own reasons: use another name, such as Custom%[1]s", r.Reason)
	case catalog.BuiltIn(r.Condition):
		return "condition", fmt.Errorf("%s is one of the agent's own conditions: use another name, such as Custom%[1]s", r.Condition)
	case !isName(string(r.Reason)):
		return "reason", fmt.Errorf("%q is not a valid reason: write one word, such as DiskStalled", r.Reason)
	case r.Condition != "" && !isName(string(r.Condition)):
		return "condition", fmt.Errorf("%q is not a valid condition: write one word, such as DiskProblem", r.Condition)
	case catalog.OfKubernetes(r.Condition):
		return "condition", fmt.Errorf("%s belongs to the kubelet or to a controller: choose another", r.Condition)
	case r.Kernel && (r.Unit != "" || r.Identifier != ""):
		return "kernel", errors.New("the kernel's lines have no unit and no identifier: remove unit and identifier, or remove kernel")
	case r.Lines < 0 || r.Lines > maxLines:
		return "lines", fmt.Errorf("give a number from 1 to %d", maxLines)
	case r.ClearAfter < 0:
		return "clearAfter", errors.New("give a duration above zero")
	case r.Pattern == "" || len(r.Pattern) > maxPattern:
		return "pattern", fmt.Errorf("give a regular expression of 1 to %d bytes", maxPattern)
	}
	if _, err := syntax.Parse(r.Pattern, syntax.Perl); err != nil {
		return "pattern", syntaxError(err)
	}
	return "", nil
}

func syntaxError(err error) error {
	return fmt.Errorf("%s: patterns are in RE2's syntax", text.Quote(err.Error()))
}

// compile validates and compiles the rule. With an error it returns the key that is wrong.
func (r rule) compile(clearAfter time.Duration, budget *ruleBudget) (_ logmatch.Rule, key string, err error) {
	if key, err := r.check(); err != nil {
		return logmatch.Rule{}, key, err
	}
	if r.Unit != "" && !strings.Contains(r.Unit, ".") {
		r.Unit += ".service"
	}
	compiled := logmatch.Rule{
		Reason: r.Reason, Condition: r.Condition, Unit: r.Unit, Identifier: r.Identifier, Kernel: r.Kernel, Lines: max(1, r.Lines),
		Message: text.Quote(strings.TrimSpace(r.Message)), Advice: strings.TrimSpace(r.Advice), ClearAfter: cmp.Or(r.ClearAfter, clearAfter),
	}
	if err := budget.add(r.Pattern, compiled); err != nil {
		return logmatch.Rule{}, "pattern", err
	}
	if compiled.Pattern, err = regexp.Compile(r.Pattern); err != nil {
		return logmatch.Rule{}, "pattern", syntaxError(err)
	}
	return compiled, "", nil
}
