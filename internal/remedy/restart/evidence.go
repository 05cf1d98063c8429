package restart

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	evidenceFolder = "evidence"
	keptEvidence   = 5
)

// saveEvidence keeps what a restart would wipe out, in a form that analyze
// reads. It returns the file's path within stateDir.
func saveEvidence(stateDir string, e evidence.Evidence, finding engine.Finding, log []string) (string, error) {
	dir := filepath.Join(stateDir, evidenceFolder)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	old, _ := filepath.Glob(filepath.Join(dir, "*.log")) // The pattern is good.
	for _, path := range old[:max(0, len(old)+1-keptEvidence)] {
		_ = os.Remove(stacksBeside(path)) // Most have none.
		if err := os.Remove(path); err != nil {
			return "", err
		}
	}
	kubelet, systemd := e.Kubelet, e.Systemd
	facts := append([]string{
		string(finding.Reason) + ": " + finding.Message,
		"pods: " + text.List(finding.Pods, 50),
		fmt.Sprintf("%s: started %s, restarted %d times by systemd", kubelet.Unit, kubelet.Started.UTC().Round(0), kubelet.Restarts),
		fmt.Sprintf("systemd %s: %d units, %d jobs, Delegate= on slices %s", systemd.Version, systemd.Units, systemd.Jobs, systemd.SliceDelegate),
		fmt.Sprintf("%s: %d pod cgroups, %d missing", e.Cgroups.Layout, len(e.Cgroups.Present), len(e.Cgroups.Missing)),
	}, finding.Evidence...)
	if runtime := e.Runtime; runtime.Unit != "" {
		facts = append(facts, fmt.Sprintf("%s: %s, started %s", runtime.Unit, runtime.State, runtime.Started.UTC().Round(0)))
	}
	name := e.Now.UTC().Format("20060102T150405Z") + "-" + string(finding.Reason) + ".log"
	content := "# " + strings.Join(facts, "\n# ") + "\n" + strings.Join(log, "\n") + "\n"
	return filepath.Join(evidenceFolder, name), remedy.WriteDurably(filepath.Join(dir, name), []byte(content))
}

func stacksBeside(evidence string) string { return strings.TrimSuffix(evidence, ".log") + ".stacks" }

// saveStacks takes the path that saveEvidence returned.
func saveStacks(stateDir, evidence, stacks string) error {
	return remedy.WriteDurably(filepath.Join(stateDir, stacksBeside(evidence)), []byte(stacks))
}
