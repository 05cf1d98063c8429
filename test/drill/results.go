//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/test/faults"
)

// seconds count from the making of a fault. Zero means never.
type seconds int

// An outcome is what one fault came to in one pass.
type outcome struct {
	KubernetesNamed, KubernetesFenced, PeerNamed seconds
	// Released is when the agent's conditions had cleared and its taint was gone. Fixed is when a person stepped in.
	Named, Fenced, Restarted, Cured, Fixed, Released seconds
	// Reasons are all that the agent raised.
	Reasons []string
	// Made is how many workloads the stream made.
	Hit, Moved, Made int
	HealthyStart     float64
	HasPeer          bool
	// began is when the fault was made, and fixed is Fixed as a time.
	began, fixed time.Time
}

// results holds outcomes by the setup's name and the fault's key.
type results map[string]map[string]outcome

func loadResults(path string) (results, error) {
	saved := results{watching.name: {}, healing.name: {}, recording.name: {}}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return saved, os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = json.Unmarshal(content, &saved)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s; delete it to start afresh: %w", path, err)
	}
	return saved, nil
}

func (r results) add(path string, s setup, f faults.Fault, got outcome) error {
	r[s.name][f.Key] = got
	content, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

// mistakes names each look-alike for which the agent blamed the node, or acted.
func (r results) mistakes() (err error) {
	for _, f := range slices.Concat(faults.All(), faults.Recorded()) {
		for name, outcomes := range r {
			if alarm := outcomes[f.Key].falseAlarm(f); alarm != nil {
				err = errors.Join(err, fmt.Errorf("%s, %w", name, alarm))
			}
		}
	}
	return err
}

func (o outcome) falseAlarm(f faults.Fault) error {
	if f.IsLookAlike() && (len(o.Reasons) > 0 || o.Fenced > 0 || o.Restarted > 0 || o.Moved > 0) {
		return fmt.Errorf("%s: a false alarm: %+v", f.Key, o)
	}
	return nil
}

func (s seconds) String() string {
	if s == 0 {
		return "never"
	}
	return fmt.Sprintf("%d s", int(s))
}

// table is in Markdown. A cell is empty where that part has not been run.
func (r results) table() string {
	rows := [][]string{
		{"Fault", "A healthy start", "Kubernetes names it", "The peer", "The agent, only watching", "Pods hit",
			"With everything on", "Fenced", "Cured or released", "Pods hit"},
		strings.Fields(strings.Repeat("--- ", 10)),
	}
	for _, f := range faults.All() {
		watched, wasWatched := r[watching.name][f.Key]
		healed, wasHealed := r[healing.name][f.Key]
		if !wasWatched && !wasHealed {
			continue
		}
		row := append([]string{f.Title, fmt.Sprintf("%.0f s", max(watched.HealthyStart, healed.HealthyStart))}, make([]string, 8)...)
		if wasWatched {
			copy(row[2:], []string{watched.byKubernetes(), watched.byPeer(), watched.naming(f), watched.hits(f)})
		}
		if wasHealed {
			copy(row[6:], []string{healed.naming(f), healed.Fenced.String(), healed.ending(), healed.hits(f)})
		}
		rows = append(rows, row)
	}
	return markdown(rows)
}

// recordedTable is table for the pass that records.
func (r results) recordedTable() string {
	rows := [][]string{{"Fault", "Reason", "Kubernetes names it", "Named", "Fenced", "Cured or released", "Pods hit"}, slices.Repeat([]string{"---"}, 7)}
	for _, f := range faults.Recorded() {
		if got, made := r[recording.name][f.Key]; made {
			reasons := strings.Join(got.Reasons, ", ")
			rows = append(rows, []string{f.Title, reasons, got.byKubernetes(), got.naming(f), got.Fenced.String(), got.ending(), got.hits(f)})
		}
	}
	return markdown(rows)
}

func markdown(rows [][]string) string {
	var table strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&table, "| %s |\n", strings.Join(row, " | "))
	}
	return table.String()
}

// beforeFix leaves out what the fix itself sets off: a restarted kubelet is NotReady for a moment.
func (o outcome) beforeFix(at seconds) seconds {
	if o.Fixed > 0 && at > o.Fixed {
		return 0
	}
	return at
}

func (o outcome) byKubernetes() string {
	named, fenced := o.beforeFix(o.KubernetesNamed), o.beforeFix(o.KubernetesFenced)
	if fenced > 0 {
		return fmt.Sprintf("%s, fenced at %s", named, fenced)
	}
	return named.String()
}

func (o outcome) byPeer() string {
	if !o.HasPeer {
		return ""
	}
	return o.beforeFix(o.PeerNamed).String()
}

func (o outcome) naming(f faults.Fault) string {
	switch {
	case o.Named == 0 && len(o.Reasons) > 0:
		return "**wrongly:** " + strings.Join(o.Reasons, ", ")
	case f.IsLookAlike():
		return "quiet"
	case o.beforeFix(o.Named) != o.Named:
		return "after the fix"
	default:
		return o.Named.String()
	}
}

func (o outcome) ending() string {
	switch {
	case o.Cured > 0:
		return fmt.Sprintf("restarted at %s, cure verified at %s", o.Restarted, o.Cured)
	case o.Released == 0:
		return ""
	case o.Released <= o.Fixed:
		return fmt.Sprintf("**at %s, before the fix**", o.Released)
	default:
		return fmt.Sprintf("%s after the fix", o.Released-o.Fixed)
	}
}

// hits leaves out a look-alike's pods, which are held up by their own fault.
func (o outcome) hits(f faults.Fault) string {
	switch {
	case f.IsLookAlike():
		return ""
	case o.Moved > 0:
		return fmt.Sprintf("%d, %d moved", o.Hit, o.Moved)
	default:
		return fmt.Sprint(o.Hit)
	}
}
