package engine_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
)

var update = flag.Bool("update", false, "rewrite what the scripts expect")

const (
	caseMark   = "\n== "
	outputMark = "----\n"
	tickEvery  = 2 * time.Second
)

// TestScripts plays each case of testdata/*.txt. CONTRIBUTING.md has the commands.
func TestScripts(t *testing.T) { playScripts(t, *update) }

func TestTheOrderOfSignsDoesNotMatter(t *testing.T) {
	reverse := func() {
		for _, problem := range catalog.Detectable() {
			slices.Reverse(problem.Signs)
		}
	}
	reverse()
	defer reverse()
	playScripts(t, false)
}

func playScripts(t *testing.T, update bool) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		cases := strings.Split(string(content), caseMark)
		for i, text := range cases[1:] {
			script, want, _ := strings.Cut(text, outputMark)
			name, commands, _ := strings.Cut(script, "\n")
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+name, func(t *testing.T) {
				got := play(t, commands)
				cases[i+1] = script + outputMark + got
				if got != want && !update {
					t.Errorf("got:\n%swant:\n%s", got, want)
				}
			})
		}
		if update {
			if err := os.WriteFile(file, []byte(strings.Join(cases, caseMark)), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// play runs commands of the form "TIME COMMAND", and returns every change of
// verdict and every notice up to the last of those times.
func play(t *testing.T, commands string) string {
	n := newNode(t)
	var out strings.Builder
	shown := map[string]string{}
	tick := func() {
		now := describe(n.tick())
		for _, subject := range slices.Sorted(maps.Keys(union(shown, now))) {
			if now[subject] != shown[subject] {
				fmt.Fprintf(&out, "%-7s %s\n", n.elapsed(), cmp.Or(now[subject], subject+" clears"))
			}
		}
		shown = now
	}
	for line := range strings.Lines(commands) {
		when, command, _ := strings.Cut(strings.TrimSpace(line), " ")
		if when == "" || when == "#" {
			continue
		}
		for at := n.duration(when); n.elapsed() < at; n.pass(tickEvery) {
			tick()
		}
		n.do(strings.TrimSpace(command))
	}
	tick()
	return cmp.Or(out.String(), "nothing\n")
}

// describe gives a line for each condition that is not False, and for each notice.
func describe(d engine.Diagnosis) map[string]string {
	lines := map[string]string{}
	for _, v := range d.Verdicts {
		if v.Status == engine.Unknown {
			lines[string(v.Condition)] = fmt.Sprintf("%s is Unknown: %s", v.Condition, v.Reason)
		}
	}
	for _, f := range slices.Backward(d.Findings) {
		subject := cmp.Or(string(f.Condition), "notice "+string(f.Reason))
		line := fmt.Sprintf("%s: %s", cmp.Or(string(f.Condition), "notice"), f.Reason)
		problem, _ := catalog.Describe(f.Reason)
		message := strings.TrimSuffix(f.Message, f.Basis.Caveat())
		// The title and the fix are the catalogue's, and would only repeat it here.
		if rest := strings.Replace(strings.TrimPrefix(message, problem.Title), ". "+problem.Fix+".", "", 1); rest != "" {
			line += " [" + strings.TrimLeft(rest, ":. ") + "]"
		}
		switch {
		case f.Standing:
			line += ", standing"
		case f.Repair != catalog.NoRepair:
			line += ", " + string(f.Repair)
		}
		if catalog.StopsNewPods(f.Condition) {
			line += ", by " + f.Basis.String()
		}
		lines[subject] = line
	}
	if d.Canary.Excused {
		lines["the canary's excuse"] = "the canary is excused at the " + d.Canary.Stage.String() + " stage"
	}
	return lines
}

func union(a, b map[string]string) map[string]string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return both
}
