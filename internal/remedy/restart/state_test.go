package restart

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// Every later release must open these files whole.
func TestStateOfVersion1Opens(t *testing.T) {
	for _, dir := range []string{"testdata/v1/", "testdata/v1/ladder/"} {
		state, err := loadState(dir)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := os.ReadFile(dir + stateFile)
		if diff := cmp.Diff(string(want), string(state.encode())); diff != "" || len(state.Attempts) != 2 {
			t.Error(diff)
		}
	}
}

func TestABadStateIsNamedAndKept(t *testing.T) {
	for content, want := range map[string]string{
		"":                                "damaged",
		`{"version":1,"attempts":[{"at":`: "damaged",
		`{}`:                              "no version",
		`{"version":1,"attempts":[{}]}`:   "lacks its time",
		`{"version":2,"attempts":7}`:      "newer agent",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, stateFile), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := loadState(dir); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

// An agent that is rolled back refuses a higher version, and skips keys that it does not know.
func TestARestartOfTheRuntimeIsStoredAsVersion1(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.policy.Actions = Actions()
		w.finding = &engine.Finding{Reason: catalog.RuntimeUnavailable, Repair: catalog.RestartRuntime, Basis: evidence.OnMeasurement}
		w.run(t.Context(), 10*time.Second)
		var first struct {
			Version  int
			Attempts []struct {
				At              struct{ Time time.Time }
				Reason, Outcome string
				Slot            bool
			}
		}
		content, _ := os.ReadFile(filepath.Join(w.options.StateDir, stateFile))
		if err := json.Unmarshal(content, &first); err != nil || first.Version != 1 || len(first.Attempts) != 1 {
			t.Fatalf("got %v from %s", err, content)
		}
		if a := first.Attempts[0]; a.At.Time.IsZero() || a.Reason != "RuntimeUnavailable" || a.Outcome != "started" || !a.Slot {
			t.Errorf("the attempt would not count, or would lose its slot: %s", content)
		}
	})
}
