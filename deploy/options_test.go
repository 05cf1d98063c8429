// Package deploy has no code. Its test keeps the chart's values and schema in step with options.txt.
package deploy

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

var update = flag.Bool("update", false, "write the options into values.schema.json")

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// An option is a value of the chart. Its first setting is the default.
type option struct {
	name     string
	settings []string
}

func readOptions(t *testing.T) (options []option) {
	for line := range strings.Lines(read(t, "options.txt")) {
		row := strings.Fields(line)
		if len(row) == 0 || strings.HasPrefix(line, "#") || strings.HasPrefix(line, "ACTION=") || row[1] == "-" {
			continue
		}
		name, setting, _ := strings.Cut(row[1], "=")
		switch last := len(options) - 1; {
		case strings.HasPrefix(line, "WITH="):
			options = append(options, option{name, []string{"false", "true"}})
		case last < 0 || options[last].name != name:
			options = append(options, option{name, []string{setting}})
		case !slices.Contains(options[last].settings, setting):
			options[last].settings = append(options[last].settings, setting)
		}
	}
	return options
}

func (o option) schema() string {
	if slices.Contains(o.settings, "true") {
		return `{"type": "boolean"}`
	}
	var allowed []string
	for _, setting := range o.settings {
		allowed = append(allowed, strconv.Quote(setting))
	}
	if slices.Contains(o.settings, "on") {
		allowed = append(allowed, "false", "true") // YAML reads a bare off or on as these.
	}
	return `{"enum": [` + strings.Join(allowed, ", ") + "]}"
}

func TestTheSchemaHasEachOption(t *testing.T) {
	// The options are all that lies between these two.
	const path, start, end = "values.schema.json", "\n  \"properties\": {\n", `    "global":`
	have := read(t, path)
	head, rest, _ := strings.Cut(have, start)
	_, tail, _ := strings.Cut(rest, end)
	var properties []string
	for _, o := range readOptions(t) {
		properties = append(properties, fmt.Sprintf("    %q: %s,\n", o.name, o.schema()))
	}
	if want := head + start + strings.Join(properties, "") + end + tail; *update {
		if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if have != want {
		t.Errorf("%s differs from options.txt: run 'make docs'", path)
	}
}

func TestTheChartHasTheDefaultsOfMake(t *testing.T) {
	var values map[string]any
	if err := yaml.Unmarshal([]byte(read(t, "values.yaml")), &values); err != nil {
		t.Fatal(err)
	}
	for _, o := range readOptions(t) {
		if value, listed := values[o.name]; listed && fmt.Sprint(value) != o.settings[0] {
			t.Errorf("%s is %v in values.yaml, and %s in options.txt", o.name, value, o.settings[0])
		}
	}
}
