//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/pkg/systemd"
	"github.com/nodeagent/nodeagent/test/lab"
)

func (b *bench) growTo(ctx context.Context, pods int) error {
	for ; b.pods < pods; b.pods++ {
		running := fmt.Sprintf(`{"phase":"Running","startTime":%q,"containerStatuses":[{"name":"main","state":{"running":{}}}]}`, time.Now().Format(time.RFC3339))
		pod, err := b.AddPod(ctx, lab.Pod(fmt.Sprint("pod-", b.pods)), running)
		if err = cmp.Or(err, b.AddCgroup(string(pod.UID))); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) idleWith(ctx context.Context, pods int, target float64) error {
	if err := b.growTo(ctx, pods); err != nil {
		return err
	}
	if err := errors.Join(uncache(b.agentPath), uncache(b.peerPath)); err != nil {
		return err
	}
	p, err := b.startPair(ctx)
	if err != nil {
		return err
	}
	defer p.stop()
	if err := b.awaitCanary(ctx, p); err != nil {
		return err
	}
	time.Sleep(5 * time.Second)
	const rounds = 5
	round := b.idleFor / rounds
	var cpu, resident, anonymous series
	for range rounds {
		ours, theirs := p.both(cpuSeconds)
		time.Sleep(round)
		oursNow, theirsNow := p.both(cpuSeconds)
		cpu.add((oursNow-ours)*1000/round.Minutes(), (theirsNow-theirs)*1000/round.Minutes())
		resident.add(p.both(statusMB("VmRSS")))
		anonymous.add(p.both(statusMB("RssAnon")))
	}
	cpu.print(fmt.Sprintf("idle CPU, %d pods, ms a minute", pods), 0.6*target)
	resident.print(fmt.Sprintf("idle memory, %d pods, MB resident", pods), 0.6*target)
	anonymous.print("  of which not the program's own file", 0)
	return nil
}

func (b *bench) idle(ctx context.Context) error { return b.idleWith(ctx, 110, 1) }

func (b *bench) latency(ctx context.Context) error {
	p, err := b.startPair(ctx)
	if err != nil {
		return err
	}
	defer p.stop()
	var took series
	for range 21 {
		time.Sleep(rand.N(time.Second)) // Out of step with anyone's timer.
		our, their, err := b.fault(ctx, p)
		if err != nil {
			return err
		}
		took.add(our.Seconds(), their.Seconds())
	}
	took.print("log line to condition, s", 0.5)
	return nil
}

// probe measures what the agent costs systemd.
func (b *bench) probe(ctx context.Context) error {
	client := systemd.New(systemd.Options{HostRoot: b.Host.Root})
	defer client.Close()
	const rounds = 200
	for what, ask := range map[string]func() error{
		"probe": func() error { return client.Probe(ctx, b.Host.Root+"/sys/fs/cgroup").Slice.Err },
		"tick": func() error {
			_, err := client.Manager(ctx)
			_, unitErr := client.Service(ctx, "kubelet.service")
			return cmp.Or(err, unitErr)
		},
	} {
		before := cpuSeconds(b.Host.PID())
		for range rounds {
			if err := ask(); err != nil {
				return err
			}
		}
		compare("systemd's CPU for one "+what+", ms", (cpuSeconds(b.Host.PID())-before)*1000/rounds, 0, 0)
	}
	return nil
}

func (b *bench) chatter(lines int) error {
	pipe, err := b.OpenKubeletLog()
	if err != nil {
		return err
	}
	return b.chatterTo(pipe, lines)
}

// chatterTo writes distinct lines of a busy kubelet's kinds, and closes the file. One
// in ten is a workload's error, long enough for journald to compress.
func (b *bench) chatterTo(file *os.File, lines int) error {
	w := bufio.NewWriter(file)
	for end := b.lines + lines; b.lines < end; b.lines++ {
		stamp, pod := time.Now().Format("0102 15:04:05.000000"), fmt.Sprintf("web-%x", b.lines%110)
		uid, id := fmt.Sprintf("%08x-1111-2222-3333-444455556666", b.lines%110), fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
		switch b.lines % 10 {
		case 0:
			_, _ = fmt.Fprintf(w, `E%s 1 pod_workers.go:1324] "Error syncing pod, skipping" err="[failed to \"StartContainer\" for \"main\" with CrashLoopBackOff: \"back-off 5m0s restarting failed container=main pod=%s_shop(%s)\", `+
				`failed to \"StartContainer\" for \"sidecar\" with ErrImagePull: \"rpc error: code = NotFound desc = failed to pull and unpack image \\\"registry.example/shop/sidecar@sha256:%s%[4]s\\\": not found\"]" pod="shop/%[2]s" podUID="%[3]s"`+"\n", stamp, pod, uid, id)
		case 1, 2, 3:
			_, _ = fmt.Fprintf(w, `I%s 1 kubelet.go:2570] "SyncLoop (PLEG): event for pod" pod="shop/%s" event={"ID":"%s","Type":"ContainerStarted","Data":"%s"}`+"\n", stamp, pod, uid, id)
		case 4, 5, 6:
			_, _ = fmt.Fprintf(w, `I%s 1 reconciler_common.go:251] "operationExecutor.VerifyControllerAttachedVolume started for volume \"data\" (UniqueName: \"kubernetes.io/projected/%s\") pod \"%s\" (UID: \"%s\") " pod="shop/%[3]s"`+"\n", stamp, id, pod, uid)
		case 7, 8:
			_, _ = fmt.Fprintf(w, `I%s 1 scope.go:117] "RemoveContainer" containerID="%s%[2]s"`+"\n", stamp, id)
		default:
			_, _ = fmt.Fprintf(w, `I%s 1 prober.go:120] "Probe failed" probeType="Readiness" pod="shop/%s" podUID="%s" containerName="main" probeResult="failure" output="HTTP probe failed: %s"`+"\n", stamp, pod, uid, id)
		}
	}
	return errors.Join(w.Flush(), file.Close())
}

func (b *bench) flood(ctx context.Context) error {
	if err := b.growTo(ctx, 110); err != nil {
		return err
	}
	if err := b.floods(ctx, 175_000, 5); err != nil {
		return err
	}
	if err := b.analyzeJournal(ctx); err != nil {
		return err
	}
	return b.floods(ctx, 1_750_000, 1)
}

func (b *bench) floods(ctx context.Context, lines, rounds int) error {
	var cpu, peak series
	for range rounds {
		p, err := b.startPair(ctx)
		if err != nil {
			return err
		}
		ours, theirs := p.both(cpuSeconds)
		if err := b.chatter(lines); err != nil {
			return err
		}
		// Both have read it all once they report the line that follows.
		if _, _, err := b.fault(ctx, p); err != nil {
			return err
		}
		oursNow, theirsNow := p.both(cpuSeconds)
		cpu.add((oursNow-ours)*1e6/float64(lines), (theirsNow-theirs)*1e6/float64(lines))
		peak.add(p.both(statusMB("VmHWM")))
		p.stop()
	}
	cpu.print(fmt.Sprintf("flood of %d lines: CPU a line, µs", lines), 1.0/12)
	peak.print("  peak memory, MB", 0.25)
	return nil
}

// start tops the journal up to 4 GB with another unit's lines, and ends it with
// more of the kubelet's than the agent reads at a start.
func (b *bench) start(ctx context.Context) error {
	const fill = `while [ "$(du --summarize --bytes /var/log/journal | cut -f 1)" -lt 4200000000 ]; do head --bytes 150M /dev/urandom | base64 --wrap 40000 | systemd-cat; done`
	if _, err := b.Host.Sh(ctx, fill); err != nil {
		return err
	}
	if err := cmp.Or(b.growTo(ctx, 110), b.chatter(50_000)); err != nil {
		return err
	}
	if _, err := b.Host.Sh(ctx, "journalctl --sync; sync /var/log/journal/*/*"); err != nil {
		return err
	}
	began := time.Now()
	agent, err := b.startAgent(ctx)
	if err != nil {
		return err
	}
	for ; !strings.Contains(agent.Log(), `"condition"`); time.Sleep(time.Millisecond) {
		if !agent.Running() || ctx.Err() != nil {
			return errors.New(agent.Log())
		}
	}
	compare("start to first verdict, 4 GB of journal, s", time.Since(began).Seconds(), 0, 0)
	agent.Kill()
	_, err = b.Host.Sh(ctx, "journalctl --rotate --vacuum-files=1")
	return err
}
