package config

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite the config's part of the chart's schema")

// durationPattern is the grammar of time.ParseDuration.
const durationPattern = `^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$`

// schemaOf returns the JSON schema of what the YAML decoder accepts for a type. That includes null for any
// value, and any scalar for a string. Only Load checks ranges and names.
func schemaOf(t *testing.T, of reflect.Type, indent string) string {
	switch {
	case of == reflect.TypeFor[time.Duration]():
		return `{"$ref": "#/definitions/duration"}`
	case of.Kind() == reflect.String:
		return `{"type": ["string", "number", "boolean", "null"]}`
	case of.Kind() == reflect.Int:
		return `{"type": ["integer", "null"]}`
	case of.Kind() == reflect.Bool:
		return `{"type": ["boolean", "null"]}`
	case of.Kind() == reflect.Slice:
		return `{"type": ["array", "null"], "items": ` + schemaOf(t, of.Elem(), indent) + `}`
	case of.Kind() != reflect.Struct:
		t.Fatalf("schemaOf has no case for %s: add one", of)
	}
	var properties []string
	for field := range of.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if !field.IsExported() || key == "-" {
			continue
		}
		if key == "" {
			t.Fatalf("%s.%s has no key: name one in its yaml tag", of, field.Name)
		}
		properties = append(properties, fmt.Sprintf("\n%s  %q: %s", indent, key, schemaOf(t, field.Type, indent+"  ")))
	}
	return `{"type": ["object", "null"], "additionalProperties": false, "properties": {` + strings.Join(properties, ",") + "\n" + indent + "}}"
}

func TestChartSchemaFollowsTheConfig(t *testing.T) {
	const path, start = "../../deploy/values.schema.json", `  "definitions": {`
	have, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written, _, _ := strings.Cut(string(have), start)
	want := written + start + fmt.Sprintf(`
    "duration": {"type": ["string", "null"], "pattern": %q},
    "config": %s
  },
  "$comment": "'make docs' writes the definitions from the config's Go types."
}
`, durationPattern, schemaOf(t, reflect.TypeFor[file](), "    "))
	switch {
	case !json.Valid([]byte(want)):
		t.Fatalf("the schema would not be JSON:\n%s", want)
	case *update:
		if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	case want != string(have):
		t.Errorf("%s differs from the config's types: run 'make docs'", path)
	}
}

func TestDurationPatternMatchesParseDuration(t *testing.T) {
	pattern := regexp.MustCompile(durationPattern)
	for _, value := range []string{"45s", "2m30s", "1.5h", ".5s", "1.s", "0", "+1ms", "-1us", "5µs", "", "45", "1d", "5 m", "s", ".s", "1m30"} {
		if _, err := time.ParseDuration(value); pattern.MatchString(value) != (err == nil) {
			t.Errorf("the schema and Go differ on %q: %v", value, err)
		}
	}
}
