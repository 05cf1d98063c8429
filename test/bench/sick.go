//go:build linux

package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"time"
)

// sickLog is a sample of what the kubelets of lab nodes logged under several faults. Every other line is an error.
//
//go:embed testdata/sick-kubelet.log
var sickLog string

// sick reads a journal that holds only a sick node's lines.
func (b *bench) sick(ctx context.Context) error {
	if _, err := b.Host.Sh(ctx, "journalctl --rotate && journalctl --vacuum-time=1us"); err != nil {
		return err
	}
	pipe, err := b.OpenKubeletLog()
	if err != nil {
		return err
	}
	if err := writeSickLines(pipe, 300_000); err != nil {
		return err
	}
	const last = "the last line of the sick node"
	if err := b.Say(last); err != nil {
		return err
	}
	await := fmt.Sprintf("timeout 120 sh -c 'until journalctl --unit=kubelet --lines=1 | grep -q %q; do sleep 0.2; done'", last)
	if _, err := b.Host.Sh(ctx, await); err != nil {
		return err
	}
	return b.analyzeBesideJournalctl(ctx, "analyze of a sick node, and journalctl -g: CPU, s", 1)
}

// writeSickLines repeats the sample with the present time, and closes the file. Each pass has new IDs
// of containers and sandboxes, and one of several sets of pods.
func writeSickLines(file *os.File, lines int) error {
	const podSets, stampEnd = 10, len("L0102 15:04:05.000000")
	ids := regexp.MustCompile(`[0-9a-f]{64}`)
	sets := make([]string, podSets)
	for i := range sets {
		sets[i] = withOtherPods(sickLog, i)
	}
	w := bufio.NewWriter(file)
	for pass := 0; lines > 0; pass++ {
		salt := fmt.Sprintf("%016x", rand.Uint64())
		sample := ids.ReplaceAllStringFunc(sets[pass%podSets], func(id string) string { return salt + id[len(salt):] })
		for line := range strings.Lines(sample) {
			_, _ = w.WriteString(line[:1] + time.Now().Format("0102 15:04:05.000000") + line[stampEnd:])
			lines--
		}
	}
	return errors.Join(w.Flush(), file.Close())
}

// withOtherPods gives each pod of a log a name and a UID that end in the set's digit.
func withOtherPods(log string, set int) string {
	var pairs []string
	for _, groups := range regexp.MustCompile(`pod="[-\w]+/([-\w]+-\w{5})"|\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})`).FindAllStringSubmatch(log, -1) {
		old := groups[1] + groups[2]
		pairs = append(pairs, old, fmt.Sprint(old[:len(old)-1], set))
	}
	return strings.NewReplacer(pairs...).Replace(log)
}
