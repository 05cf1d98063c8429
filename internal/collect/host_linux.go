package collect

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/redact"
	"github.com/nodeagent/nodeagent/internal/source"
)

// mostLogBytes keeps the command well within the memory limit that it shares with the agent.
const mostLogBytes = 12 << 20

// WriteHostLogs writes a tar of the node's recent logs, and of what the agent has saved there.
func WriteHostLogs(ctx context.Context, out io.Writer, host source.Options, stateDir string, since time.Duration) error {
	host = host.Resolved()
	archive := tar.NewWriter(out)
	var missing, writeErr error
	add := func(name string, lines []string, err error) {
		if missing = errors.Join(missing, err); len(lines) == 0 || writeErr != nil {
			return
		}
		var log redact.Log
		size := 0
		for i := range lines {
			lines[i] = log.Line(lines[i]) + "\n"
			size += len(lines[i])
		}
		writeErr = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(size), ModTime: time.Now()})
		for i := 0; i < len(lines) && writeErr == nil; i++ {
			_, writeErr = io.WriteString(archive, lines[i])
		}
	}
	lines, err := readJournal(ctx, host, since)
	add("journal.log", lines, err)
	if host.KubeletLog != "" {
		lines, err = readTail(filepath.Join(host.HostRoot, host.KubeletLog))
		add("kubelet.log", lines, err)
	}
	saved, _ := filepath.Glob(filepath.Join(stateDir, "evidence", "*")) // The pattern is good.
	for _, path := range append(saved, filepath.Join(stateDir, "repair.json")) {
		if lines, err = readTail(path); !errors.Is(err, fs.ErrNotExist) {
			add(filepath.Join("state", strings.TrimPrefix(path, filepath.Clean(stateDir))), lines, err)
		}
	}
	if missing != nil {
		add(missingFile, []string{missing.Error()}, nil)
	}
	return cmp.Or(writeErr, archive.Close(), ctx.Err())
}

// readJournal returns the latest lines of the kubelet, the runtime, the kernel and systemd, in journalctl's form. Other units may log anything.
func readJournal(ctx context.Context, host source.Options, since time.Duration) (lines []string, err error) {
	boot, err := source.BootID()
	if err != nil {
		return nil, err
	}
	programs := map[string]string{"containerd.service": "containerd", "crio.service": "crio", "init.scope": "systemd", "systemd-journald.service": "systemd-journald"}
	for _, unit := range host.KubeletUnits() {
		programs[unit] = "kubelet"
	}
	units := journal.Match{Field: "_SYSTEMD_UNIT"}
	for unit := range programs {
		units.Values = append(units.Values, unit)
	}
	follower := journal.Follow(journal.Options{
		HostRoot: host.HostRoot, Boot: boot, Backlog: 2 * source.JournalBacklog, Since: max(0, source.ReadBootClock().Uptime-since),
		Matches: []journal.Match{units, {Field: "_TRANSPORT", Values: []string{"kernel"}}},
	})
	defer follower.Close()
	size := 0
	err = follower.Poll(ctx, func(e journal.Entry) {
		sender := programs[e.Unit] + "[" + e.PID + "]"
		if e.Kernel {
			sender = "kernel"
		}
		for part := range strings.SplitSeq(e.Message, "\n") {
			lines = append(lines, fmt.Sprintf("%s %s %s: %s", e.Realtime.UTC().Format("2006-01-02T15:04:05.000000Z07:00"), e.Host, sender, part))
			size += len(lines[len(lines)-1])
		}
		for ; size > mostLogBytes; lines[0], lines = "", lines[1:] {
			size -= len(lines[0])
		}
	})
	return lines, err
}

func readTail(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	_, notCut := file.Seek(-mostLogBytes, io.SeekEnd) // A short file is read whole.
	content, err := io.ReadAll(io.LimitReader(file, mostLogBytes))
	lines := strings.Split(strings.TrimSuffix(string(content), "\n"), "\n")
	if notCut == nil {
		lines = lines[1:]
	}
	return lines, err
}
