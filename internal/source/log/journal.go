//go:build linux

package log

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/source"
)

const journaldUnit = "systemd-journald.service"

var (
	kernelLines = journal.Match{Field: "_TRANSPORT", Values: []string{"kernel"}}
	// aboutRuntime selects what systemd says of those units. Any program can set this field, so the sender is checked too.
	aboutRuntime = journal.Match{Field: "UNIT", Values: []string{"containerd.service", "crio.service"}}
)

// A journalReader feeds a Source from the journal.
type journalReader struct {
	source      *Source
	ruleMatches []journal.Match
	losses      losses

	follower *journal.Follower
	journald pinger
	matches  []journal.Match
	units    []string
	// reached is the time of the last entry read.
	reached time.Duration
	run     string
	// split means that the kubelet's last line goes on in its next entry.
	split bool
}

func (r *journalReader) close() {
	r.journald.close()
	if r.follower != nil {
		r.follower.Close()
	}
}

func (r *journalReader) folders() []string {
	if r.follower == nil {
		return nil
	}
	return r.follower.Folders()
}

func (r *journalReader) poll(ctx context.Context) error {
	clock := source.ReadBootClock()
	if err := r.follow(clock); err != nil {
		return err
	}
	count, damaged := 0, r.follower.Unreadable
	r.source.lag.Store(0)
	err := r.follower.Poll(ctx, func(e journal.Entry) {
		at := clock.At(e.Monotonic)
		if count++; count%256 == 1 {
			r.source.progress()
			if at.After(r.source.began) {
				r.source.lag.Store(int64(time.Since(at)))
			}
		}
		r.reached = e.Monotonic
		r.see(&e, at)
	})
	if r.follower.Unreadable > damaged {
		r.losses.lastDamaged = time.Now()
	}
	if err != nil {
		return err
	}
	err = r.journald.check(filepath.Join(r.source.options.HostRoot, "run/systemd/journal/socket"))
	// A fresh entry shows that journald works, however long its queue is.
	if time.Since(clock.At(r.reached)) < journaldPatience {
		return nil
	}
	return err
}

// follow opens the journal. If the rules have changed what is to be read, it opens it again after the last entry read.
func (r *journalReader) follow(clock source.BootClock) error {
	options := r.source.options
	if !r.source.fromFile() {
		r.units = options.KubeletUnits()
	}
	matches := append(slices.Clone(r.ruleMatches),
		journal.Match{Field: "_SYSTEMD_UNIT", Values: append(slices.Clone(r.units), journaldUnit)},
		aboutRuntime,
	)
	if !slices.ContainsFunc(matches, func(m journal.Match) bool { return m.Field == kernelLines.Field }) {
		matches = append(matches, kernelLines)
	}
	if r.follower != nil && reflect.DeepEqual(matches, r.matches) {
		return nil
	}
	boot, err := source.BootID()
	if err != nil {
		return err
	}
	r.close()
	r.matches = matches
	r.follower = journal.Follow(journal.Options{
		HostRoot: options.HostRoot, Boot: boot, Matches: matches, Backlog: source.JournalBacklog, Lend: true,
		Since: max(clock.Uptime-r.source.lookback, r.reached+time.Microsecond),
	})
	return nil
}

func (r *journalReader) see(e *journal.Entry, at time.Time) {
	fromKubelet := slices.Contains(r.units, e.Unit)
	r.source.rules.See(e.Unit, e.Identifier, fromKubelet, e.Message, at)
	keep := func(match evidence.Match, ok bool) {
		if ok {
			match.Time = at
			r.source.see(match)
		}
	}
	switch {
	case fromKubelet:
		r.seeKubelet(e, at)
	case e.Kernel:
		r.source.rules.SeeKernel(e.Message, at)
		keep(r.source.stream.Matcher.MatchKernel(e.Message))
	case e.PID == "1":
		keep(r.source.stream.Matcher.MatchRuntimeDeath(e.Message))
	case e.Unit == journaldUnit:
		var lines int
		var unit string
		_, err := fmt.Sscanf(e.Message, "Suppressed %d messages from %s", &lines, &unit)
		if err == nil && slices.Contains(r.units, path.Base(unit)) {
			r.losses.dropped += lines
			r.losses.lastDropped = at
		}
	}
}

func (r *journalReader) seeKubelet(e *journal.Entry, at time.Time) {
	r.losses.addLine(at)
	// Before systemd 232 there are no invocation IDs.
	if run := cmp.Or(e.Invocation, e.PID); run != r.run {
		r.source.stream.Flush()
		r.source.enter(run, at)
		r.run, r.split = run, false
	}
	// The rest of a long line is skipped, since a tenant's text there could pass for a log header.
	if !r.split {
		r.source.stream.Add(e.Message, at)
	}
	r.split = e.Split
}

// ruleMatches returns what the rules read besides the kubelet's lines.
func ruleMatches(rules []logmatch.Rule) (matches []journal.Match) {
	var units, identifiers []string
	for _, rule := range rules {
		if rule.Unit != "" {
			units = append(units, rule.Unit)
		} else if rule.Identifier != "" {
			identifiers = append(identifiers, rule.Identifier)
		}
	}
	if slices.ContainsFunc(rules, func(rule logmatch.Rule) bool { return rule.Kernel }) {
		matches = append(matches, kernelLines)
	}
	if units != nil {
		matches = append(matches, journal.Match{Field: "_SYSTEMD_UNIT", Values: units})
	}
	if identifiers != nil {
		matches = append(matches, journal.Match{Field: "SYSLOG_IDENTIFIER", Values: identifiers})
	}
	return matches
}
