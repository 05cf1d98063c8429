//go:build linux

// Package log is the source for the kubelet's log, the kernel's, systemd's lines
// about the runtime, and the lines that the user's rules read.
package log

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/source"
)

// Hooks are called as a Source reads. None may block.
type Hooks struct {
	// Changed is called when the next tick should come early.
	Changed func()
	// Matched is called for each recognised line that was written since New.
	Matched func(evidence.Match)
	// NewRun is called when the lines begin to come from a new kubelet.
	NewRun func()
}

// A Source fills Evidence.Log. It reads Evidence.Systemd and Kubelet.
type Source struct {
	options source.Options
	hooks   Hooks
	// lookback is how far back the log is read at the start.
	lookback time.Duration
	began    time.Time
	wake     chan struct{}
	lag      atomic.Int64
	// progressed is when the reader last made progress, as time since began.
	progressed atomic.Int64
	newRules   atomic.Pointer[[]logmatch.Rule]

	// Only Run's goroutine uses these.
	stream logmatch.Stream
	rules  *logmatch.RuleMatcher

	mu      sync.Mutex
	history logmatch.History
	state   evidence.Log
	losses  losses
	runs    int
	newRun  time.Time
}

// New returns a Source that has yet to read.
func New(options source.Options, rules []logmatch.Rule, hooks Hooks) *Source {
	s := &Source{options: options, hooks: hooks, lookback: 10 * time.Minute, began: time.Now(), wake: make(chan struct{}, 1)}
	for _, rule := range rules {
		s.lookback = max(s.lookback, rule.ClearAfter)
	}
	s.state.Hits = map[string]evidence.Hit{}
	s.stream = logmatch.Stream{Matcher: catalog.Matcher(), Matched: s.see}
	s.Configure(rules)
	return s
}

// Configure replaces the user's rules.
func (s *Source) Configure(rules []logmatch.Rule) {
	s.newRules.Store(&rules)
	source.Signal(s.wake)
}

// Ready reports whether the first poll has ended, well or badly.
func (s *Source) Ready() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Known
}

// Fill sets e.Log, and e.Kubelet.Started where the log knows of a later start than systemd does.
func (s *Source) Fill(e *evidence.Evidence) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.Log = s.state
	e.Log.Hits = maps.Clone(s.state.Hits)
	e.Log.Lag = time.Duration(s.lag.Load())
	s.history.Fill(&e.Log, time.Now())
	if trouble := s.trouble(e); trouble != "" && e.Log.Unreadable == nil {
		e.Log.Unreadable = &evidence.Unreadable{Reason: evidence.LogUnreadable, Message: trouble}
	}
	// A kubelet that logs to a file can restart inside a unit that runs on.
	systemdIsBehind := e.Kubelet.Started.IsZero() || e.Systemd.Asked.Before(s.newRun) || s.fromFile()
	if systemdIsBehind && s.newRun.After(e.Kubelet.Started) {
		e.Kubelet.Started = s.newRun
	}
}

// Run follows the logs until ctx ends.
func (s *Source) Run(ctx context.Context) {
	waker := folderWaker{wake: s.wake}
	defer waker.close()
	journal := journalReader{source: s}
	defer journal.close()
	file := fileReader{source: s, path: filepath.Join(s.options.HostRoot, s.options.KubeletLog)}
	defer file.close()
	for ctx.Err() == nil {
		if rules := s.newRules.Swap(nil); rules != nil {
			s.rules = logmatch.NewRuleMatcher(*rules, s.hit)
			journal.ruleMatches = ruleMatches(*rules)
		}
		err := journal.poll(ctx)
		folders := journal.folders()
		if s.fromFile() {
			if len(journal.ruleMatches) == 0 {
				err = nil // The journal then gives only the host's lines, which the agent can do without.
			}
			err = errors.Join(err, file.poll(ctx))
			folders = append(slices.Clone(folders), filepath.Dir(file.path))
		}
		s.stream.Idle(time.Now())
		s.finishPoll(err, journal.losses)

		fresh, watched := waker.watch(folders)
		if fresh {
			continue // Lines may have been written before the watch began.
		}
		pause := source.Period
		if !watched || err != nil || s.stream.Open() {
			pause = time.Second
		}
		source.Rest(ctx, s.wake, 0, pause)
	}
}

func (s *Source) fromFile() bool { return s.options.KubeletLog != "" }

func (s *Source) progress() { s.progressed.Store(int64(time.Since(s.began))) }

func (s *Source) finishPoll(err error, losses losses) {
	s.progress()
	s.mu.Lock()
	defer s.mu.Unlock()
	flipped := (err == nil) != (s.state.Unreadable == nil)
	if !s.state.Known || flipped || losses.dropped != s.losses.dropped {
		s.hooks.Changed()
	}
	s.losses = losses
	s.state.Known, s.state.Unreadable = true, explain(err)
	s.state.Dropped, s.state.LastDropped = losses.dropped, losses.lastDropped
}

// enter notes the run of the kubelet that the next lines are from.
func (s *Source) enter(run string, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.history.Enter(run, at) {
		return
	}
	// The first run in the log is no restart: it may have begun long before.
	if s.runs++; s.runs > 1 {
		s.newRun = at
		s.hooks.NewRun()
		s.hooks.Changed()
	}
}

func (s *Source) see(match evidence.Match) {
	if match.Time.After(s.began) {
		s.hooks.Matched(match)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.history.Add(match) && match.Scope == evidence.NodeScope {
		s.hooks.Changed()
	}
}

func (s *Source) hit(key string, at time.Time, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.state.Hits[key]
	if at.Before(before.Time) {
		return
	}
	s.state.Hits[key] = evidence.Hit{Time: at, Text: line, Count: before.Count + 1}
	if at.Sub(before.Time) > time.Second {
		s.hooks.Changed()
	}
}
