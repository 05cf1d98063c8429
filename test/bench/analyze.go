//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

const analyzeRounds = 7

// analyzeJournal reads the journal of the floods so far.
func (b *bench) analyzeJournal(ctx context.Context) error {
	return b.analyzeBesideJournalctl(ctx, "analyze of that journal, and journalctl -g: CPU, s", 1.0/3)
}

func (b *bench) analyzeBesideJournalctl(ctx context.Context, title string, target float64) error {
	var cpu, peak series
	for range analyzeRounds {
		ours, err := b.spend(ctx, b.agentPath, "analyze", b.Host.Root+"/var/log/journal")
		if err != nil {
			return err
		}
		theirs, err := b.spend(ctx, "nsenter", "--target", fmt.Sprint(b.Host.PID()), "--all", "journalctl", "--unit=kubelet", "--grep=Delegation not available")
		if err != nil {
			return err
		}
		cpu.add(ours.cpu, theirs.cpu)
		peak.add(ours.peakMB, 0)
	}
	cpu.print(title, target)
	peak.print("  peak memory, MB", 0)
	return nil
}

// text reads plain logs: one of a healthy kubelet, and a bundle of the same size.
func (b *bench) text(ctx context.Context) error {
	const lines, nodes = 1_750_000, 100
	single, bundle := filepath.Join(b.dir, "kubelet.log"), filepath.Join(b.dir, "bundle")
	if err := b.writeLog(single, lines); err != nil {
		return err
	}
	for node := range nodes {
		if err := b.writeLog(filepath.Join(bundle, "nodes", fmt.Sprint("worker-", node), "kubelet.log"), lines/nodes); err != nil {
			return err
		}
	}
	size := megabytes(single)
	for _, path := range []string{single, bundle} {
		var speed, cores, peak series
		for range analyzeRounds {
			ours, err := b.spend(ctx, b.agentPath, "analyze", path)
			if err != nil {
				return err
			}
			theirs, err := b.spend(ctx, "grep", "--recursive", "--count", "Delegation not available", path)
			if err != nil {
				return err
			}
			speed.add(size/ours.wall, size/theirs.wall)
			cores.add(ours.cpu/ours.wall, 0)
			peak.add(ours.peakMB, 0)
		}
		speed.print(fmt.Sprintf("analyze of %.0f MB in %s, and grep: MB/s", size, filepath.Base(path)), 0)
		cores.print("  cores in use", 0)
		peak.print("  peak memory, MB", 0)
	}
	return nil
}

func (b *bench) writeLog(path string, lines int) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return b.chatterTo(file, lines)
}
