//go:build linux

// Drill makes each fault of the lab in turn, on a real node under a steady stream of
// users' pods, and reports how soon it is named, fenced and cured, and how many pods it hits.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
)

// A setup is how the agent is installed for one pass over the faults.
type setup struct {
	name, config string
	variables    []string
	// brief means that a fault is fixed soon after it is named or fenced.
	brief bool
}

// With no canary the agent only watches, as the peer does. So one pass serves for both, and for Kubernetes alone.
var (
	watching = setup{name: "watching", variables: []string{"CANARY=off"}}
	healing  = setup{name: "healing", config: lab.BothRestarts, variables: lab.EveryAction()}
	// recording differs from healing only in when the fix comes, so its outcomes fill the same columns.
	recording = setup{name: healing.name, config: healing.config, variables: healing.variables, brief: true}
)

type options struct {
	peer, only, passes, results, record string
	kind                                lab.Kind
	soak                                time.Duration
}

func main() {
	var o options
	flag.TextVar(&o.kind, "node", lab.Containerd, "the kind of node: containerd, with the old kubelets too; crun; or crio")
	flag.StringVar(&o.peer, "peer", "", "bin/node-problem-detector in its source folder, built with the tag journald")
	flag.StringVar(&o.only, "only", "", "the faults to make, of "+strings.Join(faults.Keys(faults.All()), ", "))
	flag.StringVar(&o.passes, "passes", "watching,healing", "the passes to make; with none it prints the saved results")
	flag.StringVar(&o.results, "results", "bin", "the folder for the timeline, and for the results, which let a drill be made in parts")
	flag.DurationVar(&o.soak, "soak", 0, "make faults at random for this long instead, and kill the agent at random")
	flag.StringVar(&o.record, "record", "", "make only a healing pass with early fixes, and record the agent's evidence in this folder, for test/replay")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "drill:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if o.soak > 0 {
		return soak(ctx, o.kind, o.soak)
	}
	chosen, err := o.faults()
	if err != nil {
		return err
	}
	saved, err := loadResults(o.resultsFile(".json"))
	if err != nil {
		return err
	}
	passes := slices.DeleteFunc([]setup{watching, healing}, func(s setup) bool { return !slices.Contains(strings.Split(o.passes, ","), s.name) })
	if o.record != "" && o.passes != "" {
		if err := os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -tags=record"); err != nil {
			return err
		}
		passes = []setup{recording}
	}
	for _, s := range passes {
		err = errors.Join(err, pass(ctx, o, s, chosen, saved))
	}
	fmt.Print(saved.table())
	return errors.Join(err, os.WriteFile(o.resultsFile(".svg"), []byte(saved.timeline()), 0o644), saved.mistakes())
}

func (o options) resultsFile(extension string) string {
	return filepath.Join(o.results, "drill-"+string(o.kind)+extension)
}

// kindFor returns the kind of node that gets a fault. The old kubelets run containerd, so their faults go with its.
func (o options) kindFor(f faults.Fault) lab.Kind {
	if o.kind == lab.Containerd && f.Only.IsOld() {
		return f.Only
	}
	return o.kind
}

func (o options) faults() ([]faults.Fault, error) {
	all := faults.All()
	if o.record != "" {
		all = faults.Recorded()
	}
	all = slices.DeleteFunc(all, func(f faults.Fault) bool { return !f.Fits(o.kindFor(f)) })
	if o.only == "" {
		return all, nil
	}
	return faults.Choose(all, strings.Split(o.only, ",")...)
}

// pass makes the faults in turn. It boots a new node for another kubelet, and after a fault that has failed.
// A kind of node that fails to start twice in a row loses its faults.
func pass(ctx context.Context, o options, s setup, chosen []faults.Fault, saved results) (failures error) {
	failedStarts := 0
	for len(chosen) > 0 && ctx.Err() == nil {
		kind, left := o.kindFor(chosen[0]), len(chosen)
		err := onNode(ctx, kind, s, func(n *node) error {
			if err := n.beginPass(ctx, o); err != nil {
				return err
			}
			for len(chosen) > 0 && o.kindFor(chosen[0]) == kind {
				f := chosen[0]
				chosen = chosen[1:]
				if err := n.takeTurn(ctx, o, f, saved); err != nil {
					return fmt.Errorf("%s: %w", f.Key, err)
				}
			}
			return nil
		})
		if failures = errors.Join(failures, err); err != nil {
			say("failed: %v", err)
		}
		if failedStarts++; len(chosen) < left {
			failedStarts = 0
		} else if failedStarts == 2 {
			chosen, failedStarts = slices.DeleteFunc(slices.Clone(chosen), func(f faults.Fault) bool { return o.kindFor(f) == kind }), 0
		}
	}
	return failures
}

func (n *node) beginPass(ctx context.Context, o options) error {
	if err := n.timeHealthyStart(ctx); err != nil {
		return err
	}
	if n.setup.name != watching.name || o.peer == "" {
		return nil
	}
	return n.startPeer(ctx, o.peer)
}

func (n *node) takeTurn(ctx context.Context, o options, f faults.Fault, saved results) (err error) {
	if err := n.awaitSettled(ctx); err != nil {
		return err
	}
	var got outcome
	if o.record != "" {
		got, err = n.record(ctx, filepath.Join(o.record, string(o.kind)), f)
	} else {
		got, err = n.drill(ctx, f)
	}
	say("%s, %s: %s", n.setup.name, f.Key, got.summary(f))
	// The workloads are counted last, so a turn with a count has its whole row, even if its clean-up failed.
	if got.Made > 0 {
		err = errors.Join(err, saved.add(o.resultsFile(".json"), n.setup, f, got))
	}
	if err == nil && f.EndsAgent {
		err = n.returnToPod(ctx)
	}
	return err
}

func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
