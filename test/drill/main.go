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
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nodeagent/nodeagent/test/lab"
)

// A setup is how the agent is installed for one pass over the faults.
type setup struct {
	name, config string
	variables    []string
}

// With no canary the agent only watches, as the peer does. So one pass serves for both, and for Kubernetes alone.
var (
	watching = setup{name: "watching", variables: []string{"CANARY=off"}}
	healing  = setup{"healing", "repair: {actions: [restart-kubelet, restart-runtime]}",
		[]string{"CANARY=on", "QUARANTINE=on", "MOVE_PODS=on", "REPAIR=on"}}
)

type options struct {
	peer, only, passes, results, timeline, record string
	soak                                          time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.peer, "peer", "", "bin/node-problem-detector in its source folder, built with the tag journald")
	flag.StringVar(&o.only, "only", "", "the faults to make, of "+strings.Join(keys(faults()), ", "))
	flag.StringVar(&o.passes, "passes", "watching,healing", "the passes to make; with none it prints the saved results")
	flag.StringVar(&o.results, "results", "bin/drill.json", "where results are saved, so that a drill can be made in parts")
	flag.StringVar(&o.timeline, "timeline", "bin/drill.svg", "where the timeline is drawn")
	flag.DurationVar(&o.soak, "soak", 0, "make faults at random for this long instead, and kill the agent at random")
	flag.StringVar(&o.record, "record", "", "record the agent's evidence of each fault in this folder instead, for test/replay")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "drill:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if o.record != "" {
		chosen, err := choose(recorded(), o.only)
		if err != nil {
			return err
		}
		return record(ctx, o.record, chosen)
	}
	chosen, err := choose(faults(), o.only)
	if err != nil {
		return err
	}
	if o.soak > 0 {
		return soak(ctx, o.soak)
	}
	saved, err := loadResults(o.results)
	if err != nil {
		return err
	}
	for _, s := range []setup{watching, healing} {
		if slices.Contains(strings.Split(o.passes, ","), s.name) {
			if err := pass(ctx, o, s, chosen, saved); err != nil {
				return err
			}
		}
	}
	fmt.Print(saved.table())
	if err := os.WriteFile(o.timeline, []byte(saved.timeline()), 0o644); err != nil {
		return err
	}
	return saved.mistakes()
}

// pass boots one node for each kubelet that the faults need.
func pass(ctx context.Context, o options, s setup, chosen []fault, saved results) error {
	for _, kubelet := range []lab.Program{lab.Kubelet134, lab.Kubelet120, lab.Kubelet115} {
		turns := slices.DeleteFunc(slices.Clone(chosen), func(f fault) bool { return f.needs() != kubelet })
		if len(turns) == 0 {
			continue
		}
		err := onNode(ctx, kubelet, s, func(n *node) error {
			if err := n.timeHealthyStart(ctx); err != nil {
				return err
			}
			if s.name == watching.name && o.peer != "" {
				if err := n.startPeer(ctx, o.peer); err != nil {
					return err
				}
			}
			for _, f := range turns {
				got, err := n.drill(ctx, f)
				// The pods are counted last, so a turn with a count has its whole row, even if its clean-up failed.
				if got.Pods > 0 {
					say("%s, %s: %+v", s.name, f.key, got)
					err = errors.Join(err, saved.add(o.results, s, f, got))
				}
				if err != nil {
					return fmt.Errorf("%s: %w", f.key, err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
