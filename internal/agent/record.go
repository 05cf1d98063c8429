//go:build linux && record

package agent

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// record appends a tick's evidence to a file in the state folder, from which 'make record' makes
// the recordings of test/replay. Only a build with the tag "record" has it.
func (a *Agent) record(e evidence.Evidence) {
	tick := struct {
		AgentStarted time.Time
		Evidence     evidence.Evidence
	}{a.began, e}
	file, err := os.OpenFile(filepath.Join(a.StateDir, "evidence.jsonl"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(tick), file.Close())
	}
	if err != nil {
		a.Log.Warn("cannot record the evidence", zap.Error(err))
	}
}
