package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
)

var (
	update  = flag.Bool("update", false, "rewrite the golden files in testdata/golden")
	program = flag.String("program", "nodeagent", "the program that the golden tests run, to compare another build")
)

// A transcript records commands, each with its output and exit code.
type transcript struct {
	t   *testing.T
	dir string
	// keepAdvice keeps the runbook's advice in the output. Most transcripts leave it out.
	keepAdvice bool
	// steady, if set, replaces what differs from one run to the next.
	steady func(string) string
	text   strings.Builder
}

// newTranscript returns a transcript that is compared with testdata/golden/NAME.golden when the test ends.
func newTranscript(t *testing.T, name string) *transcript {
	t.Parallel()
	s := &transcript{t: t, dir: t.TempDir()}
	t.Cleanup(func() {
		path := filepath.Join("testdata", "golden", name+".golden")
		if *update {
			if err := os.WriteFile(path, []byte(s.text.String()), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(s.text.String(), "\n")); err != nil || diff != "" {
			t.Errorf("%s differs (%v). If that is right, run 'go test ./cmd/nodeagent -run Golden -update'.\n%s", path, err, diff)
		}
	})
	return s
}

func (s *transcript) write(name, content string) {
	path := filepath.Join(s.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		s.t.Fatal(err)
	}
}

var (
	adviceInText = regexp.MustCompile(`(?m)^( +Advice +).+$`)
	adviceInJSON = regexp.MustCompile(`"advice":"(?:[^"\\]|\\.)+"`)
	listInJSON   = regexp.MustCompile(`(\[|\},)(\{"(?:reason|name|type|condition)":)`)
)

func (s *transcript) run(arguments string) {
	cmd := exec.CommandContext(s.t.Context(), *program, strings.Fields(arguments)...)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &stdout, &stderr
	cmd.Env = []string{"HOME=" + s.dir, "TZ=UTC", "GOCOVERDIR=" + os.Getenv("GOCOVERDIR")}
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	output := stdout.String()
	// JSON is shown with one finding or node on a line.
	if compact := new(bytes.Buffer); json.Compact(compact, stdout.Bytes()) == nil {
		output = listInJSON.ReplaceAllString(compact.String(), "$1\n  $2") + "\n"
	}
	if !s.keepAdvice {
		output = adviceInText.ReplaceAllString(output, "$1…")
		output = adviceInJSON.ReplaceAllString(output, `"advice":"…"`)
	}
	for line := range strings.Lines(stderr.String()) {
		output += "[stderr] " + line
	}
	entry := fmt.Sprintf("$ nodeagent %s\n%s[exit %d]\n\n", arguments, output, cmd.ProcessState.ExitCode())
	if s.steady != nil {
		entry = s.steady(entry)
	}
	s.text.WriteString(entry)
}

// runBoth runs a command for its text and for its JSON.
func (s *transcript) runBoth(arguments string) {
	s.run(arguments)
	s.run(arguments + " -o json")
}

// TestGoldenScripts unpacks each txtar archive, and runs each line of its comment as a command.
func TestGoldenScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/golden/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatal("no scripts", err)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".txtar")
		t.Run(name, func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := newTranscript(t, name)
			s.keepAdvice = name == "explain"
			for _, file := range archive.Files {
				s.write(file.Name, string(file.Data))
			}
			for line := range strings.Lines(string(archive.Comment)) {
				if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
					s.run(line)
				}
			}
		})
	}
}
