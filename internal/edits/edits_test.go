package edits

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// The rest of the package is tested on real systemds, in test/integration.

func TestCheckTimeAllowsForClockSteps(t *testing.T) {
	const unchanged, edited, unknown = "unchanged", "edited", "unknown"
	const second, minute, hour = time.Second, time.Minute, time.Hour
	started := time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		// The run is an hour old. The clock was stepped by step, after the unit logged a line at the age logged. date
		// is the file's timestamp, relative to the start.
		step, logged, date time.Duration
		want               string
	}{
		"before the start":                      {0, 0, -second, unchanged},
		"by a wrapper, at the start":            {0, 0, second, unchanged},
		"just after the start":                  {0, 0, 3 * second, edited},
		"in the future":                         {0, 0, 2 * hour, unknown},
		"before the start, then forward":        {8 * hour, 0, -second, unchanged},
		"before a step forward":                 {8 * hour, 0, minute, edited},
		"after a step forward":                  {8 * hour, 0, 8*hour + minute, edited},
		"before the start, then far back":       {-8 * hour, 0, -second, unchanged},
		"before a step far back":                {-8 * hour, 0, minute, edited},
		"after a step far back":                 {-8 * hour, 0, -8*hour + minute, unknown},
		"long before the start, then back":      {-8 * hour, 0, -9 * hour, unchanged},
		"before the start, then a little back":  {-10 * second, 20 * second, -second, unchanged},
		"the same, with no line to date a step": {-10 * second, 0, -second, unknown},
		"after a little step back":              {-10 * second, 20 * second, 15 * second, edited},
	} {
		run := Run{Started: started, Now: started.Add(hour + test.step), Age: hour}
		run.Saw(started.Add(test.logged), test.logged)
		run.Saw(run.Now, hour)
		err := run.checkTime("/file", started.Add(test.date), "has changed")
		got := map[bool]string{true: unchanged, false: unknown}[err == nil]
		if _, found := errors.AsType[*editError](err); found {
			got = edited
		}
		if got != test.want {
			t.Errorf("%s: got %s (%v)", name, got, err)
		}
	}
}

func TestImports(t *testing.T) {
	for toml, want := range map[string]string{
		"version = 2\n# imports = ['a']":                    "[] true",
		"imports = []":                                      "[] true",
		"version = 2\nimports=[\"a\", 'b/*.toml']\nx = 'y'": "[a b/*.toml] true",
		"imports = [ # 'no' ]\n  \"a#]\",\n]":               "[a#]] true",
		`imports = ["a\u0062"]`:                             "[] false",
		`imports = ["""a"""]`:                               "[] false",
		`imports = ["a"`:                                    "[] false",
	} {
		if got := fmt.Sprintln(imports(toml)); got != want+"\n" {
			t.Errorf("%q: got %s", toml, got)
		}
	}
}

func TestFlag(t *testing.T) {
	for command, want := range map[string]string{
		"kubelet --kubeconfig=/a --config-dir /b": "/usual",
		"kubelet --config /a --config=/b=c":       "/b=c",
		"crio -c /a config /b":                    "/a",
		"crio --config=":                          "",
		"kubelet --config":                        "/usual",
	} {
		if got := flag(strings.Fields(command), "/usual", "config", "c"); got != want {
			t.Errorf("%s: got %q", command, got)
		}
	}
}
