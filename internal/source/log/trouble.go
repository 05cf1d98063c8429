//go:build linux

package log

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/source"
)

// stalled is how long the reader may be silent, or behind, before the log counts as unreadable.
const stalled = time.Minute

// explain adds the fix to an error in reading.
func explain(err error) *evidence.Unreadable {
	fix := "Check that the agent, as uid 0, may read it"
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errJournald):
		fix = "Run 'systemctl restart systemd-journald' on the node"
	case errors.Is(err, journal.ErrUnknownFeature):
		fix = "Upgrade nodeagent"
	case errors.Is(err, journal.ErrNoJournal):
		fix = "Mount the host's /run/log and /var/log under --host-root"
	case errors.Is(err, journal.ErrDamaged):
		fix = "Run 'journalctl --rotate' on the node"
	case errors.Is(err, os.ErrNotExist):
		fix = "Mount its folder under --host-root, or correct --kubelet-log"
	}
	return source.Unreadable(evidence.LogUnreadable, "Cannot read the kubelet's log: %v. %s", err, fix)
}

// trouble says why a log that reads without an error may still not show what the kubelet says.
func (s *Source) trouble(e *evidence.Evidence) string {
	noKubelet := s.runs == 0 && e.Kubelet.Unit == ""
	switch {
	case !s.state.Known:
		return "The kubelet's log has not been read yet"
	case time.Since(s.began)-time.Duration(s.progressed.Load()) > stalled:
		return "Reading the kubelet's log hangs. Check the disk that holds it"
	case e.Log.Lag > stalled:
		return "The agent is over a minute behind the kubelet's log. Give it more CPU, or quieten the kubelet"
	case s.fromFile():
		return ""
	case strings.HasPrefix(e.Kubelet.Unit, "rke2-"):
		return "RKE2's kubelet logs to a file. Mount the host's " + filepath.Dir(source.RKE2Log) + " under --host-root"
	case noKubelet && e.Systemd.Answered:
		units := s.options.KubeletUnits()
		return "systemd runs none of " + strings.Join(units[:min(4, len(units))], ", ") + ". Give --kubelet-unit or --kubelet-log"
	case noKubelet:
		return "The journal has no recent line of a kubelet, and systemd cannot be asked for one. Mount /run/systemd, or give --kubelet-log"
	default:
		return s.losses.trouble(time.Now())
	}
}
