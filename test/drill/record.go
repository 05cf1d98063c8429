//go:build linux

package main

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/replay"
)

// evidenceFile is where an agent that was built with the tag "record" writes each tick.
const evidenceFile = "/var/lib/nodeagent/evidence.jsonl"

// record makes the fault under a new agent, so that the recording holds all that the agent has seen.
func (n *node) record(ctx context.Context, dir string, f faults.Fault) (outcome, error) {
	n.acted = true
	if err := cmp.Or(n.awaitFirstCanary(ctx), n.forget(ctx)); err != nil {
		return outcome{}, err
	}
	// The recording begins with a healthy node.
	if err := lab.Await(ctx, lab.Patience, "the agent's first tick", func() error { return n.Do(ctx, "test -s "+evidenceFile) }); err != nil {
		return outcome{}, err
	}
	got, err := n.runFault(ctx, f)
	// A turn that has failed is saved too, since its evidence shows why.
	if got.began.IsZero() || ctx.Err() != nil {
		return got, err
	}
	return got, errors.Join(err, n.saveRecording(ctx, filepath.Join(dir, f.Key+replay.Extension), got))
}

func (n *node) saveRecording(ctx context.Context, path string, got outcome) error {
	// The node's clock stamps the evidence, and is up to a few seconds from this machine's.
	printed, err := n.Sh(ctx, "date +%s%N")
	nanos, parseErr := strconv.ParseInt(strings.TrimSpace(printed), 10, 64)
	header := replay.Header{Made: time.Unix(0, nanos).Add(-time.Since(got.began)).UTC()}
	if !got.fixed.IsZero() {
		header.Fixed = header.Made.Add(got.fixed.Sub(got.began))
	}
	lines, readErr := n.readEvidence(ctx)
	if err := cmp.Or(err, parseErr, readErr, os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	return replay.Save(path, header, lines)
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
