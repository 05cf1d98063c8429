package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/text"
)

// An npdFile is a rule file of node-problem-detector (NPD). Other keys are ignored, as NPD ignores unknown keys
// too.
type npdFile struct {
	Plugin       string
	PluginConfig struct{ Source string }
	BufferSize   int
	Conditions   []npdCondition
	Rules        []struct {
		Type      string
		Condition catalog.Condition
		Reason    catalog.Reason
		Pattern   string
		// Suffix is text that NPD appends to the matched line. It becomes the rule's advice.
		Suffix string `json:"patternGeneratedMessageSuffix"`
	}
}

type npdCondition struct {
	Type    catalog.Condition
	Reason  catalog.Reason
	Message string
}

func isNPDFile(content []byte) bool {
	var f struct{ Plugin string }
	return json.Unmarshal(content, &f) == nil && f.Plugin != ""
}

func npdRules(name string, content []byte, clearAfter time.Duration, budget *ruleBudget) (rules []logmatch.Rule, err error) {
	var f npdFile
	if err := json.Unmarshal(content, &f); err != nil {
		return nil, jsonError(name, content, err)
	}
	var root yaml.Node
	_ = yaml.Unmarshal(content, &root) // This only gives errors their line numbers. Nearly all JSON parses as YAML.
	top := topOf(name, &root)
	switch {
	case f.Plugin != "journald" && f.Plugin != "kmsg":
		return nil, top.at("plugin").errorf("%q is not supported: only node-problem-detector's journald and kmsg rules load. "+
			"docs/configuration.md says what to do for the others", f.Plugin)
	case f.Plugin == "journald" && f.PluginConfig.Source == "":
		return nil, top.at("pluginConfig", "source").errorf("give the syslog identifier of the program whose lines to read")
	case len(f.Rules) > maxRules:
		return nil, top.at("rules").errorf("%d rules are over the limit of %d", len(f.Rules), maxRules)
	}
	for i, r := range f.Rules {
		l := top.at("rules", index(i))
		var healthy npdCondition
		switch at := slices.IndexFunc(f.Conditions, func(c npdCondition) bool { return c.Type == r.Condition }); {
		case r.Type == "permanent" && at >= 0 && r.Condition != "":
			healthy = f.Conditions[at]
		case r.Type == "permanent":
			return nil, l.at("condition").errorf("%q is not among the file's conditions: add it there", r.Condition)
		case r.Type != "temporary":
			return nil, l.at("type").errorf("%q is neither temporary nor permanent", r.Type)
		}
		converted := rule{Reason: r.Reason, Condition: healthy.Type, Identifier: f.PluginConfig.Source, Pattern: r.Pattern, Advice: r.Suffix}
		if f.Plugin == "kmsg" {
			converted.Identifier, converted.Kernel = "", true
		}
		parsed, err := parsePattern(l, r.Pattern)
		if err != nil {
			return nil, err
		}
		// NPD matches a pattern only if the match ends at the end of the newest line.
		converted.Pattern += `\z`
		if spansLines(parsed) {
			converted.Lines = min(max(cmp.Or(f.BufferSize, 10), 1), maxLines)
		}
		compiled, err := converted.compile(l, clearAfter, budget)
		if err != nil {
			return nil, err
		}
		compiled.HealthyReason, compiled.HealthyMessage = catalog.Reason(text.Quote(string(healthy.Reason))), text.Quote(healthy.Message)
		rules = append(rules, compiled)
	}
	return rules, nil
}

// spansLines reports whether a pattern could match a newline. Most cannot, and need to see only one line at a
// time.
func spansLines(re *syntax.Regexp) bool {
	for i := 0; re.Op == syntax.OpCharClass && i < len(re.Rune); i += 2 {
		if re.Rune[i] <= '\n' && '\n' <= re.Rune[i+1] {
			return true
		}
	}
	return re.Op == syntax.OpAnyChar || re.Op == syntax.OpLiteral && slices.Contains(re.Rune, '\n') || slices.ContainsFunc(re.Sub, spansLines)
}

func jsonError(name string, content []byte, err error) error {
	var offset int64
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = bad.Offset
	} else if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset, err = bad.Offset, fmt.Errorf("%s cannot be a JSON %s", cmp.Or(bad.Field, "the file"), bad.Value)
	}
	line := 1 + bytes.Count(content[:min(int(offset), len(content))], []byte("\n"))
	return fmt.Errorf("%s:%d: not a node-problem-detector rule file: %s", name, line, text.Quote(err.Error()))
}
