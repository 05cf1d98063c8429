package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"nodeagent": main, "kubectl-nodeagent": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits}})
}

// exits runs nodeagent, and checks its exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("nodeagent", args[1:]...)); ok {
		code = exit.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("it exited with %d", code)
	}
}

func TestTheManualsPagesAreUpToDate(t *testing.T) {
	for page, args := range map[string][]string{"reasons": nil, "alerts": {"alerts"}, "keys": {"config"}} {
		var want bytes.Buffer
		cmd := explainCommand()
		cmd.SetArgs(append(args, "--output=markdown"))
		cmd.SetOut(&want)
		got, err := os.ReadFile("../../docs/" + page + ".md")
		if err = errors.Join(err, cmd.Execute()); err != nil || !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%s.md: run 'make docs' (%v)", page, err)
		}
	}
}
