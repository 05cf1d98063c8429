//go:build linux

// Demo breaks two real nodes, one with a current kubelet, twice, and one with Red Hat
// bug 1698543, and shows the agent find each fault and cure it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
)

const (
	pause         = "nodeagent/pause-repair"
	cgroupProblem = "PodCgroupProblem"
	syncProblem   = "KubeletSyncProblem"
	// config watches a cure, and waits after one, for less long. It allows more attempts, since on a
	// busy machine kubelet 1.15 often meets its fault again by itself.
	config = "repair: {actions: [restart-runtime, restart-kubelet], settle: 10s, cooldown: 10s, maxAttempts: 8}"
)

func main() {
	log, err := newLog(os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo: cannot make its log:", err)
		os.Exit(1)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, log)
	stop()
	if log.close(err); err != nil {
		os.Exit(1)
	}
}

// A demo keeps its first error, and does nothing after it.
type demo struct {
	node *lab.Node
	err  error
}

func run(ctx context.Context, log *log) error {
	if err := play(ctx, log, "Part 1: kubelet 1.34 has one fault that is known, and one that is not", lab.Containerd, (*demo).twoFaults); err != nil {
		return err
	}
	if err := play(ctx, log, "Part 2: kubelet 1.15 has Red Hat bug 1698543", lab.Kubelet115, (*demo).foundingBug); err != nil {
		return err
	}
	fmt.Println("\nThe agent found all three faults, and cured both nodes.")
	return nil
}

// play runs a scenario on a node of its own.
func play(ctx context.Context, log *log, title string, kind lab.Kind, scenario func(*demo, context.Context)) error {
	l, err := lab.Open(log)
	if err != nil {
		return err
	}
	defer l.Close()
	fmt.Printf("\n==== %s\n", title)
	d := &demo{}
	if d.node, d.err = l.StartNode(ctx, kind); d.err == nil {
		scenario(d, ctx)
	}
	return l.Explain(ctx, "demo", d.err)
}

func (d *demo) act(title string, steps func()) {
	if d.err != nil {
		return
	}
	fmt.Printf("\n== %s\n", title)
	began := time.Now()
	steps()
	fmt.Printf("(%s)\n", time.Since(began).Round(time.Second))
}

func (d *demo) do(step func() error) {
	if d.err == nil {
		d.err = step()
	}
}

func (d *demo) deploy(ctx context.Context, variables ...string) {
	fmt.Println("\n$ make deploy", strings.Join(variables, " "))
	d.do(func() error {
		return lab.Deploy(ctx, []*lab.Node{d.node}, config, append(variables, "API_SERVER="+lab.APIServerFromNode)...)
	})
	d.awaitCondition(ctx, cgroupProblem, corev1.ConditionFalse, "")
}

func (d *demo) create(ctx context.Context, pod *corev1.Pod) {
	d.do(func() error { _, err := d.node.CreatePod(ctx, pod); return err })
}

func (d *demo) awaitRunning(ctx context.Context, name string) {
	d.do(func() error { _, err := d.node.AwaitPod(ctx, 2*lab.Patience, name, corev1.PodRunning); return err })
}

func (d *demo) awaitCondition(ctx context.Context, condition string, status corev1.ConditionStatus, reason string) {
	d.do(func() error {
		_, err := d.node.AwaitCondition(ctx, lab.Patience, condition, status, reason)
		return err
	})
}

// showEvents waits for each of the agent's events that has those words, in turn, and prints it.
func (d *demo) showEvents(ctx context.Context, about string, reasons ...string) {
	for _, reason := range reasons {
		d.do(func() error {
			event, err := d.node.AwaitEvent(ctx, lab.Patience, reason, about)
			if err == nil {
				fmt.Printf("\nEvent %s: %s\n", reason, event.Message)
			}
			return err
		})
	}
}

// kubectl shows a command and its output. Of 'describe' it keeps the taints, and the conditions that are True.
func (d *demo) kubectl(ctx context.Context, args ...string) {
	if d.err != nil {
		return
	}
	fmt.Println("\n$ kubectl", strings.Join(args, " "))
	var printed, section string
	printed, d.err = d.node.Kubectl(ctx, args...)
	for line := range strings.Lines(printed) {
		if !strings.HasPrefix(line, " ") {
			section, _, _ = strings.Cut(line, ":")
		}
		words := strings.Fields(line)
		switch {
		case args[0] != "describe":
			fmt.Print(line)
		case section == "Taints":
			fmt.Println(strings.Join(words, " "))
		case section == "Conditions" && len(words) > 1 && words[1] == "True":
			const reasonAt = 14 // Two times of six words each come first.
			fmt.Printf("%s=True %s\n", words[0], words[min(reasonAt, len(words)-1)])
		}
	}
}
