//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
)

const (
	// soakConfig keeps the waits between taints and between restarts from outgrowing the soak.
	soakConfig = `{repair: {actions: [restart-kubelet, restart-runtime], cooldown: 1ms, maxAttempts: 12},
		quarantine: {probation: 1m, maxProbation: 1m}}`
	// repeatable are the faults that one node can have again and again. The look-alikes are among them,
	// since a new agent that meets pods which have long been stuck is the likeliest to raise a false alarm.
	repeatable = "plugin,runtime,network,bus,cgroups,run,read-only,refusal,command,secret,init,name,finalizer,grace,large"
	// mostGrowthKB is a few of the steps by which the garbage collector grows the heap.
	mostGrowthKB = 2048
)

// soak makes faults at random with everything on. In the first half the agent is killed
// at random. One agent lives through the second, to show whether its memory grows.
func soak(ctx context.Context, kind lab.Kind, length time.Duration) error {
	pool, err := faults.Choose(faults.All(), strings.Split(repeatable, ",")...)
	if err != nil {
		return err
	}
	return onNode(ctx, kind, setup{name: "soak", config: soakConfig, variables: healing.variables}, func(n *node) error {
		// A slow emulated node that falls behind the stream never catches up, and the soak counts no pods.
		n.backlog = lookAlikeWorkloads
		var mistakes error
		var memory []int
		var order []faults.Fault
		next := func(mustName bool) error {
			if len(order) == 0 {
				order = slices.Clone(pool)
				rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			}
			f := order[0]
			order = order[1:]
			got, err := n.runFault(ctx, f)
			say("%s: %+v", f.Key, got)
			mistakes = errors.Join(mistakes, got.falseAlarm(f))
			if mustName && !f.IsLookAlike() && got.Named == 0 {
				mistakes = errors.Join(mistakes, fmt.Errorf("%s: it was not named: %+v", f.Key, got))
			}
			return err
		}
		began, stop := time.Now(), n.killAtRandom(ctx)
		for err == nil && time.Since(began) < length/2 {
			if err = n.endBackOff(ctx); err == nil {
				// A fault can keep a killed agent's container from starting again.
				err = next(false)
			}
		}
		if say("the agent was killed %d times", stop()); err != nil {
			return err
		}
		if err := n.awaitNothingLeft(ctx); err != nil {
			return err
		}
		for time.Since(began) < length {
			if err := next(true); err != nil {
				return err
			}
			kB, err := n.anonymousKB(ctx)
			if memory = append(memory, kB); err != nil {
				return err
			}
		}
		say("after each fault the last agent held %v kB", memory)
		return errors.Join(mistakes, n.awaitNothingLeft(ctx), flat(memory))
	})
}

// endBackOff replaces a pod that has been killed twice. The kubelet waits twice as long after
// each kill, up to five minutes, and a fault that meets no agent proves nothing.
func (n *node) endBackOff(ctx context.Context) error {
	agent, err := n.AwaitAgent(ctx)
	if err != nil || agent.Status.ContainerStatuses[0].RestartCount < 2 {
		return err
	}
	return n.replaceAgent(ctx)
}

// anonymousKB leaves out the program's own file, of which more is resident with each new path that runs.
func (n *node) anonymousKB(ctx context.Context) (kB int, err error) {
	status, err := n.Sh(ctx, "grep RssAnon /proc/$(pgrep "+lab.AgentProcess+")/status")
	if err == nil {
		_, err = fmt.Sscan(strings.TrimPrefix(status, "RssAnon:"), &kB)
	}
	return kB, err
}

func flat(kB []int) error {
	if half := len(kB) / 2; half > 0 && slices.Max(kB[half:]) > slices.Max(kB[:half])+mostGrowthKB {
		return fmt.Errorf("the agent's memory grows: %v kB", kB)
	}
	return nil
}

// killAtRandom leaves minutes between kills, so that the agent has time to act.
// A random kill seldom falls while a repair is being verified, so each repair brings a kill too.
func (n *node) killAtRandom(ctx context.Context) (stop func() (kills int)) {
	ctx, cancel := context.WithCancel(ctx)
	var killer sync.WaitGroup
	kills := 0
	killer.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(2*time.Minute + rand.N(8*time.Minute)):
			case <-n.repairs:
				time.Sleep(rand.N(40 * time.Second))
			}
			if n.Do(ctx, "pkill -KILL "+lab.AgentProcess) == nil {
				say("killed the agent")
				kills++
			}
		}
	})
	return func() int {
		cancel()
		killer.Wait()
		return kills
	}
}

func (n *node) awaitNothingLeft(ctx context.Context) error {
	if err := n.awaitHealthy(ctx, recoveryLimit); err != nil {
		return err
	}
	return lab.Await(ctx, recoveryLimit, "nothing to be left", func() error {
		if err := n.Do(ctx, "pgrep "+lab.AgentProcess); err != nil {
			return fmt.Errorf("no agent runs: %w", err)
		}
		canaries, canariesErr := lab.Get[corev1.PodList](ctx, n.Cluster, "/api/v1/namespaces/"+evidence.CanaryNamespace+"/pods")
		leases, leasesErr := lab.Get[coordinationv1.LeaseList](ctx, n.Cluster, agentLeases)
		units, unitsErr := n.Sh(ctx, "systemctl list-units --all --no-legend 'nodeagent_probe_*'")
		left := strings.Fields(units)
		for _, pod := range canaries.Items {
			left = append(left, "the canary "+pod.Name)
		}
		for _, lease := range leases.Items {
			if holder := lease.Spec.HolderIdentity; holder != nil && *holder != "" {
				left = append(left, "the Lease "+lease.Name)
			}
		}
		if len(left) > 0 {
			return fmt.Errorf("there is %q", left)
		}
		return cmp.Or(canariesErr, leasesErr, unitsErr)
	})
}
