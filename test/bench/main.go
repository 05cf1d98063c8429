//go:build linux

// Bench measures what the agent costs a node and an API server, beside
// journalctl and, if it is given one, beside node-problem-detector.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/test/lab"
)

type bench struct {
	*lab.Site
	agentPath, peerPath string
	dir                 string
	idleFor             time.Duration
	lines, pods         int
}

func main() {
	b := &bench{}
	flag.StringVar(&b.peerPath, "peer", "", "a node-problem-detector, built with the tag journald")
	flag.DurationVar(&b.idleFor, "idle", 5*time.Minute, "how long to watch an idle node")
	only := flag.String("only", "", "the parts to run, of idle, latency, probe, flood, sick, text, churn, start, fleet, status, history, kubelet and scale")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, *only)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, only string) error {
	l, err := lab.Open(os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()
	if b.dir, err = l.TempDir("bench"); err != nil {
		return err
	}
	if b.agentPath, err = lab.BuildAgent(ctx, b.dir); err != nil {
		return err
	}
	bigJournal := map[string]string{"/etc/systemd/journald.conf.d/big.conf": "[Journal]\nSystemMaxUse=8G\nSystemKeepFree=1G\n"}
	if b.Site, err = l.StartSite(ctx, lab.HostOptions{Files: bigJournal}, "CANARY=on", "QUARANTINE=on", "MOVE_PODS=on", "REPAIR=on"); err != nil {
		return err
	}
	// The faults here are only lines, so the actions watch and plan, and are then held.
	node := fmt.Sprintf(`{"metadata":{"annotations":{%q:"bench"}},"status":{"allocatable":{"pods":"2000"}}}`, remedy.PauseAnnotation)
	_, err = b.Request(ctx, http.MethodPatch, "/api/v1/nodes/"+lab.NodeName+"/status", node)
	if err = cmp.Or(err, b.BindAgent(ctx)); err != nil {
		return err
	}
	defer b.passCanaries(ctx)()
	fmt.Printf("%-52s %10s %10s %7s %7s\n", "", "agent", "other", "ratio", "target")
	compare("stripped binary, MB", megabytes(b.agentPath), megabytes(b.peerPath), 0.5)
	for _, part := range []struct {
		name string
		run  func(context.Context) error
	}{{"idle", b.idle}, {"latency", b.latency}, {"probe", b.probe}, {"flood", b.flood}, {"sick", b.sick}, {"text", b.text},
		{"churn", b.churn}, {"start", b.start}, {"fleet", b.fleet}, {"status", b.status}, {"history", b.history},
		{"kubelet", b.kubelet},
		{"scale", func(ctx context.Context) error { return b.idleWith(ctx, 1100, 0) }}} {
		if only == "" || slices.Contains(strings.Split(only, ","), part.name) {
			if err := part.run(ctx); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	return nil
}

func megabytes(path string) float64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return float64(info.Size()) / 1e6
}
