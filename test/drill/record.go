//go:build linux

package main

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/replay"
)

const (
	// evidenceFile is where an agent that was built with the tag "record" writes each tick.
	evidenceFile = "/var/lib/nodeagent/evidence.jsonl"
	// workloadsPerKind is how many stuck workloads the agent needs to blame the node for any error.
	workloadsPerKind = 3
)

// recorded returns the faults that have a recording. Look-alikes share one where they cannot hide each other:
// an arriving image would excuse a slow hook, and would keep a wrong name from being tried.
func recorded() []fault {
	all := faults()
	var kinds []maker
	for _, key := range []string{"finalizer", "grace", "init", "secret", "command", "large"} {
		kinds = append(kinds, all[slices.Index(keys(all), key)].make)
	}
	tenants := []maker{prepareMistakes}
	for _, m := range lab.Mistakes() {
		tenants = append(tenants, ownFault(m.Change))
	}
	all = slices.DeleteFunc(all, fault.isLookAlike)
	return slices.Insert(all, slices.Index(keys(all), "mismatch"),
		together("lookalikes", "The drill's look-alikes", kinds), together("tenants", "Tenants' mistakes, and a wrong image name", tenants))
}

// prepareMistakes readies the node for lab.Mistakes. Its own pods have a wrong image name.
func prepareMistakes(ctx context.Context, n *node) (podUse, lab.Fix, error) {
	use, fix, err := pullSlowly("mistyped")(ctx, n)
	use.ending = n.EndHooks
	return use, fix, cmp.Or(err, n.PrepareMistakes(ctx, "default", otherNamespace))
}

// together makes one look-alike of several, each with a few workloads. Only the first may have an ending.
func together(key, title string, kinds []maker) fault {
	makeAll := func(ctx context.Context, n *node) (podUse, lab.Fix, error) {
		uses, fixes := make([]podUse, len(kinds)), make([]lab.Fix, len(kinds))
		for i, kind := range kinds {
			var err error
			if uses[i], fixes[i], err = kind(ctx, n); err != nil {
				return podUse{}, nil, err
			}
		}
		use := podUse{ending: uses[0].ending, change: func(pod *corev1.Pod, nth int) { uses[nth/workloadsPerKind].change(pod, nth) }}
		return use, func(ctx context.Context) (err error) {
			for _, fix := range fixes {
				err = errors.Join(err, fix(ctx))
			}
			return err
		}, nil
	}
	return fault{key: key, title: title, lasts: longest + 30*time.Second, make: makeAll, workloads: workloadsPerKind * len(kinds)}
}

// record saves each fault as it ends. After a failure it goes on with the rest, on a new node.
func record(ctx context.Context, dir string, chosen []fault) (failures error) {
	if err := os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -tags=record"); err != nil {
		return err
	}
	for len(chosen) > 0 && ctx.Err() == nil {
		kubelet, left := chosen[0].needs(), len(chosen)
		err := onNode(ctx, kubelet, healing, func(n *node) error {
			n.quick = true
			for len(chosen) > 0 && chosen[0].needs() == kubelet {
				f := chosen[0]
				chosen = chosen[1:]
				if err := n.record(ctx, dir, f); err != nil {
					return fmt.Errorf("%s: %w", f.key, err)
				}
			}
			return nil
		})
		if err != nil {
			say("failed: %v", err)
		}
		if failures = errors.Join(failures, err); len(chosen) == left {
			break
		}
	}
	return failures
}

// record makes the fault under a new agent, so that the recording holds all that the agent has seen.
func (n *node) record(ctx context.Context, dir string, f fault) error {
	n.acted = true
	if err := n.forget(ctx); err != nil {
		return err
	}
	time.Sleep(3 * time.Second) // The recording begins with a healthy node.
	got, err := n.runFault(ctx, f)
	say("%s: %+v", f.key, got)
	if err != nil {
		return err
	}
	// The node's clock stamps the evidence, and is up to a few seconds from this machine's.
	printed, err := n.Sh(ctx, "date +%s%N")
	nanos, parseErr := strconv.ParseInt(strings.TrimSpace(printed), 10, 64)
	header := replay.Header{Made: time.Unix(0, nanos).Add(-time.Since(got.began)).UTC()}
	if !got.fixed.IsZero() {
		header.Fixed = header.Made.Add(got.fixed.Sub(got.began))
	}
	lines, readErr := n.readEvidence(ctx)
	if err := cmp.Or(err, parseErr, readErr); err != nil {
		return err
	}
	return replay.Save(filepath.Join(dir, f.key+replay.Extension), header, lines)
}

// readEvidence has the node compress the file, since the emulated network is slow.
func (n *node) readEvidence(ctx context.Context) ([]byte, error) {
	// The copy keeps gzip from warning that the file grows.
	printed, err := n.Sh(ctx, "cp "+evidenceFile+" /tmp/evidence; gzip --fast </tmp/evidence | base64")
	if err != nil {
		return nil, err
	}
	lines, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(printed)))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(lines)
}
