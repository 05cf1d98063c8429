package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

const npdExample = `{
	"plugin": "journald",
	"pluginConfig": {"source": "dockerd"},
	"logPath": "/var/log/journal", "lookback": "5m", "bufferSize": 3, "source": "a-monitor", "metricsReporting": true,
	"conditions": [{"type": "StoreProblem", "reason": "StoreIsFine", "message": "the store is fine"}],
	"rules": [
		{"type": "temporary", "reason": "Slow", "pattern": "took \\d+s"},
		{"type": "permanent", "condition": "StoreProblem", "reason": "Corrupt", "pattern": "opening .*\\nbad checksum.*"}
	]
}`

func load(t testing.TB, content string) (Config, error) {
	dir := t.TempDir()
	for name, content := range map[string]string{"c.yaml": content, "npd.json": npdExample} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "c.yaml"))
}

func TestOmittedKeysKeepTheirDefaults(t *testing.T) {
	for _, content := range []string{"", "{}", "# nothing\n", "---\n", "thresholds:\nrepair:\n", "\ufeffthresholds: {}\r\n", "{}\n---\n"} {
		if c, err := load(t, content); err != nil || c.Diagnosis.Thresholds != Default().Diagnosis.Thresholds || c.Repair.Slots != 1 {
			t.Errorf("%q: got %+v, %v", content, c, err)
		}
	}
	c, err := load(t, "thresholds: {logGrace: 2m}\nsystemPods: {static: false}\nrepair: {slots: 3}\nrules: [{reason: A, unit: crio, pattern: x}]\ndisabledReasons: [A, TooManyUnits]")
	if d := c.Diagnosis; err != nil || d.LogGrace != 2*time.Minute || d.Owners != 2 || len(d.System.Namespaces) != 2 || d.System.Static ||
		c.Repair.Slots != 3 || c.Repair.MaxAttempts != 3 || d.Rules[0].Unit != "crio.service" || d.Rules[0].ClearAfter != 10*time.Minute {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestMistakesAreRejectedWithFileAndLine(t *testing.T) {
	for content, want := range map[string]string{
		"thresholds:\n  logGrase: 1s":                                           `c.yaml:2: unknown key "logGrase"`,
		"\nthresholds: {logGrace: 30}":                                          "c.yaml:2: `30` is not a duration",
		"thresholds:\n  owners: 0":                                              "c.yaml:2: thresholds.owners: 0 is too small",
		"repair:\n\n  cooldown: -1m":                                            "c.yaml:3: repair.cooldown: -1m0s is out of range",
		"repair: {slotHold: 1m}":                                                "c.yaml:1: repair.slotHold: it must be at least verifyTimeout",
		"repair:\n  alsoRepair: [SystemPodChurning]":                            "c.yaml:2: repair.alsoRepair[0]:",
		"repair:\n  ignore:\n  - Paused":                                        `c.yaml:3: repair.ignore[0]: "Paused" cannot be ignored`,
		"disabledReasons: TooManyUnits":                                         "is not a list",
		"disabledReasons: [Nothing]":                                            `disabledReasons[0]: there is no reason "Nothing"`,
		"rules:\n- reason: A\n  pattern: x\n- reason: B\n  pattern: (":          "c.yaml:5: rules[1].pattern: error parsing regexp",
		"rules:\n- {reason: A}":                                                 "c.yaml:2: rules[0].pattern: give a regular expression",
		"rules: [{reason: [A], pattern: x}]":                                    "a list is not allowed here",
		"repair: {actions: [{a: b}]}":                                           "a mapping is not allowed here",
		"rules: [{reason: A, condition: Ready, pattern: x}]":                    "Ready belongs to the kubelet",
		"rules: [{reason: A, condition: 'B,Ready', pattern: x}]":                "is not a valid condition",
		"ruleFiles: [none.json]":                                                "c.yaml:1: ruleFiles[0]: open ",
		"{}\n---\nrepair: {}":                                                   "c.yaml:3: a second document",
		"repair: {}\nrepair: {}":                                                "c.yaml:2: mapping key",
		"a: [":                                                                  "c.yaml:1: did not find",
		"just text":                                                             "is not a mapping",
		strings.Repeat("#", 2<<20):                                              "over the limit of 1 MiB",
		strings.Replace(npdExample, "journald", "custom", 1):                    `c.yaml:2: plugin: "custom" is not supported`,
		strings.Replace(npdExample, "took ", "(", 1):                            "c.yaml:7: rules[0].pattern:",
		strings.Replace(npdExample, `"type": "StoreProblem"`, `"type": "B"`, 1): "c.yaml:8: rules[1].condition:",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.60q: got %v, want %s", content, err, want)
		}
	}
}

func TestNPDRulesKeepTheirMeaning(t *testing.T) {
	for _, content := range []string{"ruleFiles: [npd.json]", npdExample} {
		c, err := load(t, content)
		if err != nil {
			t.Fatal(err)
		}
		var hits []string
		matcher := logmatch.NewRuleMatcher(c.Diagnosis.Rules, func(_ string, _ time.Time, line string) { hits = append(hits, line) })
		for _, line := range []string{"it took 9s", "it took 9s and more", "bad checksum 1", "opening a", "bad checksum 2", "after"} {
			matcher.See("docker.service", "dockerd", false, line, time.Time{})
			matcher.See("kubelet.service", "kubelet", true, "it took 1s", time.Time{})
		}
		temporary, permanent := c.Diagnosis.Rules[0], c.Diagnosis.Rules[1]
		if strings.Join(hits, "|") != "it took 9s|bad checksum 2" || temporary.Condition != "" || temporary.Lines != 1 ||
			permanent.Condition != "StoreProblem" || permanent.HealthyReason != "StoreIsFine" || permanent.ClearAfter == 0 {
			t.Errorf("got %q from %+v", hits, c.Diagnosis.Rules)
		}
	}
}

func TestTheManualsExampleIsTheDefaults(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(manual), "```yaml\n")[1:]
	for i, block := range blocks {
		example, _, _ := strings.Cut(block, "```")
		c, err := load(t, strings.ReplaceAll(example, "kernel-monitor.json", "npd.json"))
		if c.Files, c.Digest = nil, Default().Digest; err != nil || i == 0 && !cmp.Equal(c, Default(), cmpopts.EquateEmpty()) {
			t.Errorf("example %d: %v\n%s", i, err, cmp.Diff(Default(), c, cmpopts.EquateEmpty()))
		}
	}
	if len(blocks) == 0 {
		t.Error("the manual has no example")
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(npdExample)
	f.Add("thresholds: &a {owners: 1}\nrules: [{reason: A, condition: B, pattern: 'x+', lines: 2}]\nrepair: {ignore: [NoInotify], cooldown: 1s}")
	f.Fuzz(func(t *testing.T, content string) {
		if strings.Contains(content, "ruleFiles") {
			t.Skip("it could name any file")
		}
		c, err := load(t, content)
		if err != nil {
			if !strings.Contains(err.Error(), "c.yaml") {
				t.Errorf("%v does not name the file", err)
			}
			return
		}
		for _, rule := range c.Diagnosis.Rules {
			if rule.Pattern == nil || rule.ClearAfter <= 0 || catalog.OfKubernetes(rule.Condition) {
				t.Errorf("got %+v", rule)
			}
		}
		if c.Repair.Slots < 1 || c.Repair.Cooldown <= 0 || c.Repair.OfflineDelay <= 0 || c.Diagnosis.Owners < 1 {
			t.Errorf("got %+v", c)
		}
	})
}

func TestKernelRulesReadOnlyTheKernel(t *testing.T) {
	for _, content := range []string{
		strings.Replace(npdExample, "journald", "kmsg", 1),
		"rules: [{reason: Slow, kernel: true, pattern: 'took \\d+s'}]",
	} {
		c, err := load(t, content)
		if err != nil {
			t.Fatal(err)
		}
		var hits []string
		rules := logmatch.NewRuleMatcher(c.Diagnosis.Rules, func(_ string, _ time.Time, line string) { hits = append(hits, line) })
		rules.See("impostor.service", "kernel", false, "took 1s", time.Time{})
		rules.See("kubelet.service", "dockerd", true, "took 2s", time.Time{})
		if rules.SeeKernel("took 3s", time.Time{}); !slices.Equal(hits, []string{"took 3s"}) {
			t.Errorf("%.40q: matched %v", content, hits)
		}
	}
}

func TestABuiltInNameIsRejectedWithASuggestion(t *testing.T) {
	for rule, want := range map[string]string{
		"reason: KubeletStalled":                 "rules[0].reason: KubeletStalled is one of the agent's own reasons: use another name, such as CustomKubeletStalled",
		"reason: delegationMismatch":             "such as CustomdelegationMismatch",
		"reason: A, condition: PodVolumeProblem": "rules[0].condition: PodVolumeProblem is one of the agent's own conditions: use another name, such as CustomPodVolumeProblem",
		"reason: A, condition: SystemdProblem":   "such as CustomSystemdProblem",
	} {
		if _, err := load(t, "rules: [{pattern: x, "+rule+"}]"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", rule, err)
		}
	}
	if _, err := load(t, "rules: [{pattern: x, reason: CustomKubeletStalled, condition: CustomPodVolumeProblem}]"); err != nil {
		t.Errorf("the suggested names are rejected: %v", err)
	}
}

func rules(count int, rule string) string {
	content := "rules:\n"
	for i := range count {
		content += fmt.Sprintf("- {reason: R%d, %s}\n", i, strings.ReplaceAll(rule, "#", fmt.Sprint(i)))
	}
	return content
}

func TestACostlyConfigIsRefusedCheaply(t *testing.T) {
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = fmt.Sprint("k", i)
	}
	for _, c := range []struct{ content, want string }{
		{rules(1, "pattern: '"+strings.Repeat("(?:a{1000})", 370)+"'"), "rules[0].pattern: the patterns together are over the limit of 50000 steps"},
		{rules(200, "pattern: 'start # "+strings.Repeat(".{1000}", 10)+"'"), "rules[4].pattern: the patterns together are over"},
		{rules(200, `pattern: '^name \pL{400}$'`), "over the limit of 50000 steps"},
		{rules(200, `pattern: '[a-z]+\d{5}\s\w'`), "steps on every line, over the limit of 1000"},
		{rules(1, `pattern: '\d{20}', lines: 100`), "steps on every line, over the limit of 1000"},
		{rules(5000, "pattern: x"), "5000 rules are over the limit of 200"},
		{"ruleFiles: [" + strings.Repeat("npd.json,", 150) + "]", "ruleFiles[100]: 202 rules are over the limit"},
		{"ruleFiles: [" + strings.Repeat("npd.json,", 1000) + "]", "1000 files are over the limit"},
		{"disabledReasons: [" + strings.Repeat("a,", 500_000) + "]", "over the limit of 30000 keys"},
		{"disabledReasons:\n" + strings.Repeat("-\n", 500_000), "over the limit of 30000 keys"},
		{"{" + strings.Join(keys, ",") + "}", "10000 keys are more than any section has"},
		{"rules: [" + strings.Repeat("{"+strings.Repeat("a,", 90)+"},", 150) + "]", `mapping key "a" already defined`},
		{"rules: [&a {" + strings.Join(keys[:90], ",") + "}" + strings.Repeat(",*a", 10_000) + "]", "with its aliases expanded"},
		{"rules: &a [*a]", "with its aliases expanded"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := load(t, c.content)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), c.want) || used > 32<<20 {
			t.Errorf("%.60q: got %v with %d bytes, want %s", c.content, err, used, c.want)
		}
	}
}

func TestALargeConfigOfUsualRulesLoads(t *testing.T) {
	for _, rule := range []string{
		`pattern: 'worker # (of pool [\w.-]{1,63}) has (stalled|died) after \d+ tries: .*', lines: 100`,
		`pattern: '(?i)error|fail(ed|ure)|panic'`,
		`pattern: '.+', unit: u#, lines: 10`,
		`pattern: '\d{1,3}(\.\d{1,3}){3}', identifier: i#`,
	} {
		if _, err := load(t, rules(maxRules, rule)); err != nil {
			t.Errorf("%s: %v", rule, err)
		}
	}
}

func TestReloadParsesOnlyAfterAChange(t *testing.T) {
	first, err := load(t, "ruleFiles: [npd.json]")
	if err != nil {
		t.Fatal(err)
	}
	name, ruleFile := first.Files[0], first.Files[1]
	if same, err := first.Reload(name); err != nil || same.Diagnosis.Rules[0].Pattern != first.Diagnosis.Rules[0].Pattern {
		t.Error("it compiled the rules again", err)
	}
	if err := os.WriteFile(ruleFile, []byte(strings.Replace(npdExample, "Slow", "Late", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	if next, err := first.Reload(name); err != nil || next.Diagnosis.Rules[0].Reason != "Late" {
		t.Errorf("got %+v, %v", next.Diagnosis.Rules, err)
	}
	if err := os.Remove(ruleFile); err != nil {
		t.Fatal(err)
	}
	if _, err := first.Reload(name); err == nil {
		t.Error("a missing rule file gave no error")
	}
}
