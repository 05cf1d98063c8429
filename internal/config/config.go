// Package config reads the agent's optional YAML file, and
// node-problem-detector's rule files.
package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/handover"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/rollout"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Config is a validated configuration.
type Config struct {
	Diagnosis  engine.Settings
	Repair     restart.Policy
	Canary     canary.Policy
	Quarantine quarantine.Policy
	HandOver   handover.Policy
	Pools      rollout.Pools
	// Files are the files that it was read from. Digest changes when any of them does.
	Files  []string
	Digest [sha256.Size]byte
}

// Default is the configuration with no file.
func Default() Config {
	return Config{
		Diagnosis: engine.DefaultSettings(), Repair: restart.DefaultPolicy(),
		Canary: canary.DefaultPolicy(), Quarantine: quarantine.DefaultPolicy(), HandOver: handover.DefaultPolicy(),
	}
}

// file is the YAML file's schema.
type file struct {
	Thresholds      engine.Thresholds `yaml:"thresholds"`
	DisabledReasons []catalog.Reason  `yaml:"disabledReasons"`
	SystemPods      engine.SystemPods `yaml:"systemPods"`
	Rules           []rule            `yaml:"rules"`
	RuleFiles       []string          `yaml:"ruleFiles"`
	ClearAfter      time.Duration     `yaml:"clearAfter"`
	Repair          restart.Policy    `yaml:"repair"`
	Canary          canary.Policy     `yaml:"canary"`
	Quarantine      quarantine.Policy `yaml:"quarantine"`
	HandOver        handover.Policy   `yaml:"handOver"`
	Pools           rollout.Pools     `yaml:"pools"`
}

func defaultFile() file {
	c := Default()
	return file{
		Thresholds: c.Diagnosis.Thresholds, SystemPods: c.Diagnosis.System, ClearAfter: 10 * time.Minute,
		Repair: c.Repair, Canary: c.Canary, Quarantine: c.Quarantine, HandOver: c.HandOver,
	}
}

// Load reads the named file, or returns the defaults if name is empty. An error in a file starts with
// FILE:LINE.
func Load(name string) (c Config, err error) {
	c = Default()
	if name == "" {
		return c, nil
	}
	var reader fileReader
	defer func() { c.Files, c.Digest = reader.names, reader.digest }()
	content, err := reader.readText(name)
	if err != nil {
		return c, fmt.Errorf("%w: give --config a YAML file, or leave it out", err)
	}
	f := defaultFile()
	if isNPDFile(content) {
		c.Diagnosis.Rules, err = npdRules(name, content, f.ClearAfter, &ruleBudget{})
		return c, err
	}
	top, err := decode(name, content, &f)
	if err == nil {
		err = f.check(top)
	}
	if err != nil {
		return c, err
	}
	c.Diagnosis = engine.Settings{Thresholds: f.Thresholds, System: f.SystemPods, Disabled: f.DisabledReasons}
	c.Repair, c.Canary, c.Quarantine, c.HandOver, c.Pools = f.Repair, f.Canary, f.Quarantine, f.HandOver, f.Pools
	if c.Diagnosis.Rules, err = loadRules(&reader, top, f); err != nil {
		return c, err
	}
	for i, reason := range f.DisabledReasons {
		problem, _ := catalog.Describe(reason)
		if problem.Reason != reason && !slices.ContainsFunc(c.Diagnosis.Rules, func(r logmatch.Rule) bool { return r.Reason == reason }) {
			return c, top.at("disabledReasons", index(i)).errorf("there is no reason %q: 'nodeagent explain' lists them", reason)
		}
	}
	return c, nil
}

// loadRules compiles the config's own rules, then those of its rule files.
func loadRules(reader *fileReader, top location, f file) (rules []logmatch.Rule, err error) {
	if len(f.Rules) > maxRules {
		return nil, top.at("rules").errorf("%d rules are over the limit of %d", len(f.Rules), maxRules)
	}
	if len(f.RuleFiles) > maxRules {
		return nil, top.at("ruleFiles").errorf("%d files are over the limit of %d", len(f.RuleFiles), maxRules)
	}
	budget := &ruleBudget{}
	for i, r := range f.Rules {
		compiled, err := r.compile(top.at("rules", index(i)), f.ClearAfter, budget)
		if err != nil {
			return nil, err
		}
		rules = append(rules, compiled)
	}
	for i, name := range f.RuleFiles {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(top.file), name)
		}
		content, err := reader.readText(name)
		if err != nil {
			return nil, top.at("ruleFiles", index(i)).errorf("%w: a relative path is resolved from this file's folder", err)
		}
		more, err := npdRules(name, content, f.ClearAfter, budget)
		if err != nil {
			return nil, err
		}
		if rules = append(rules, more...); len(rules) > maxRules {
			return nil, top.at("ruleFiles", index(i)).errorf("%d rules are over the limit of %d", len(rules), maxRules)
		}
	}
	return rules, nil
}

func (f file) check(top location) error {
	if err := top.checkRange(reflect.ValueOf(f)); err != nil {
		return err
	}
	for i, pattern := range f.SystemPods.Namespaces {
		if _, err := path.Match(pattern, ""); err != nil {
			return top.at("systemPods", "namespaces", index(i)).errorf("%q is not a valid pattern: use a name, with * for any text", pattern)
		}
	}
	if i := slices.Index(f.SystemPods.PriorityClasses, ""); i >= 0 {
		return top.at("systemPods", "priorityClasses", index(i)).errorf("an empty name would match every ordinary pod: remove it")
	}
	return cmp.Or(checkRepair(top.at("repair"), f.Repair), checkCanary(top.at("canary"), f), checkQuarantine(top.at("quarantine"), f.Quarantine),
		checkHandOver(top.at("handOver"), f.HandOver), checkPools(top.at("pools"), f.Pools), checkLabelCaps(top.at("quarantine", "maxNodesPer"), f.Quarantine.MaxNodesPer))
}

// decode fills f from a single document, and rejects unknown keys.
func decode(name string, content []byte, f *file) (top location, _ error) {
	var root yaml.Node
	if err := yaml.Unmarshal(content, &root); err != nil {
		return top, yamlError(name, err)
	}
	if err := checkComplexity(&root, new(maxValues)); err != nil {
		return top, yamlError(name, err)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	decoder.KnownFields(true)
	if err := decoder.Decode(f); err != nil && !errors.Is(err, io.EOF) {
		return top, yamlError(name, err)
	}
	for {
		var next yaml.Node
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return topOf(name, &root), nil
		} else if err != nil {
			return top, yamlError(name, err)
		}
		if len(next.Content) > 0 && next.Content[0].Tag != "!!null" {
			return top, fmt.Errorf("%s:%d: a second document would be ignored: merge it into the first", name, next.Content[0].Line)
		}
	}
}

// yamlError rewrites the YAML library's first error for users, because the library's text names Go types.
func yamlError(name string, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if typed, ok := errors.AsType[*yaml.TypeError](err); ok {
		message = typed.Errors[0]
	}
	for _, rewording := range [][2]string{
		{`(?s)field (.*) not found in type .*`, `unknown key "$1": 'nodeagent explain config' lists the keys`},
		{`(?s)cannot unmarshal !!\w+ (.*)into time.Duration`, `${1}is not a duration: write it as 45s, 10m or 2h`},
		{`(?s)cannot unmarshal !!\w+ (.*)into int`, `${1}is not a whole number: write one, with no quotes`},
		{`found character that cannot start any token|mapping values are not allowed in this context|found a tab.*`,
			`$0: look for a tab, a non-breaking space, a stray backquote or a missing quotation mark`},
		{`(?s)cannot unmarshal !!\w+ (.*)into bool`, `${1}is neither true nor false`},
		{`(?s)cannot unmarshal !!\w+ (.*)into \[\].*`, `${1}is not a list: write it as [a, b]`},
		{`cannot unmarshal !!seq into .*`, `a list is not allowed here: if you meant text, put it in quotes`},
		{`cannot unmarshal !!map into .*`, `a mapping is not allowed here: if you meant text, put it in quotes`},
		{`(?s)cannot unmarshal !!\w+ (.*)into \w+\.\w+`, `${1}is not a mapping: write it as key: value`},
	} {
		message = regexp.MustCompile(rewording[0]).ReplaceAllString(message, rewording[1])
	}
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		return fmt.Errorf("%s:%s", name, text.Quote(rest))
	}
	return fmt.Errorf("%s: %s", name, text.Quote(message))
}
