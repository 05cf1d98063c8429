//go:build linux

package main

import (
	"cmp"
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
	// Cleared is when the agent's conditions had cleared, and Released when its taint was gone too. Fixed is when a person stepped in.
	Named, Fenced, Restarted, Cured, Fixed, Cleared, Released seconds
	// FirstStuck is when the first pod that was hit came to the node, or was deleted if the fault shows at a stop.
	// It can be at zero, so HasStuck says whether there was one.
	FirstStuck seconds
	HasStuck   bool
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
	saved := results{watching.name: {}, healing.name: {}}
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
	for _, f := range everyRow() {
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
		slices.Concat([]string{"Fault", "A healthy start", "Kubernetes names it", "The peer", "The agent, only watching", "Pods hit"}, healingColumns),
	}
	rows = append(rows, slices.Repeat([]string{"---"}, len(rows[0])))
	for _, f := range everyRow() {
		watched, wasWatched := r[watching.name][f.Key]
		healed, wasHealed := r[healing.name][f.Key]
		if !wasWatched && !wasHealed {
			continue
		}
		row := append([]string{f.Title, fmt.Sprintf("%.0f s", max(watched.HealthyStart, healed.HealthyStart))}, make([]string, len(rows[0])-2)...)
		if wasWatched {
			copy(row[2:], []string{watched.byKubernetes(), watched.byPeer(), watched.naming(f), watched.hits(f)})
		}
		if wasHealed {
			copy(row[6:], healed.healingCells(f))
		}
		rows = append(rows, row)
	}
	return markdown(rows)
}

// everyRow returns the faults, and then the look-alikes that are recorded together.
func everyRow() []faults.Fault {
	return append(faults.All(), slices.DeleteFunc(faults.Recorded(), func(f faults.Fault) bool { return !f.IsLookAlike() })...)
}

var healingColumns = []string{"Named, from the first stuck pod", "Taint, after naming", "Cleared, after the fix", "Released, after the fix", "Pods hit"}

func (o outcome) healingCells(f faults.Fault) []string {
	var taint, released string
	if o.Fenced > 0 {
		taint, released = fmt.Sprintf("%d s", o.Fenced-cmp.Or(o.Named, o.Fenced)), o.afterFix(o.Released)
	} else if !f.IsLookAlike() {
		taint = "never"
	}
	return []string{o.naming(f), taint, o.afterFix(o.Cleared), released, o.hits(f)}
}

// summary is one line, for the end of a turn.
func (o outcome) summary(f faults.Fault) string {
	parts := []string{fmt.Sprintf("Reasons: %v", o.Reasons)}
	for i, cell := range o.healingCells(f) {
		if cell != "" {
			parts = append(parts, healingColumns[i]+": "+cell)
		}
	}
	return strings.Join(parts, "; ")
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
	case o.Named == 0:
		return "never"
	case !o.HasStuck:
		return fmt.Sprintf("%s after the fault, with no pod stuck", o.Named)
	case o.Named < o.FirstStuck:
		return "before it"
	default:
		return fmt.Sprintf("%d s", o.Named-o.FirstStuck)
	}
}

// afterFix counts from the agent's own restart where that was the cure.
func (o outcome) afterFix(at seconds) string {
	switch {
	case len(o.Reasons) == 0:
		return ""
	case at == 0:
		return "never"
	case o.Cured > 0:
		return fmt.Sprintf("%d s after its restart", at-o.Restarted)
	case at < o.Fixed:
		return fmt.Sprintf("**%s before the fix**", o.Fixed-at)
	default:
		return fmt.Sprintf("%d s", at-o.Fixed)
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
