//go:build linux

// Demo breaks a real kubelet 1.15 as Red Hat bug 1698543 did, and shows the
// agent find the fault and cure it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := demo(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

const pause = "nodeagent/pause-repair"

func demo(ctx context.Context) error {
	l, err := lab.Open(os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()
	image, err := l.BuildImage(ctx)
	if err != nil {
		return err
	}
	node, err := l.StartNode(ctx, lab.Kubelet115)
	if err != nil {
		return err
	}
	kubectl := func(args ...string) func() error { return func() error { return show(ctx, node, args...) } }
	describe := kubectl("describe", "node", lab.NodeName)
	await := func(status corev1.ConditionStatus, reason string) func() error {
		return func() error {
			_, err := node.AwaitCondition(ctx, lab.Patience, "PodCgroupProblem", status, reason)
			return err
		}
	}
	event := func(reason string) func() error {
		return func() error { _, err := node.AwaitEvent(ctx, lab.Patience, reason, ""); return err }
	}
	for i, act := range []struct {
		title string
		steps []func() error
	}{
		{"Deploy the agent with repair on, but paused so that there is time to look", []func() error{
			func() error { return node.Deploy(ctx, image, "API_SERVER="+lab.APIServerFromNode, "REPAIR=on") },
			kubectl("annotate", "node", lab.NodeName, pause+"=demo"), await(corev1.ConditionFalse, ""),
		}},
		{"Restart the kubelet so that it misjudges systemd, and make a pod", []func() error{
			func() error { return node.BreakDelegation(ctx) },
			func() error { _, err := node.CreatePod(ctx, lab.Pod("web")); return err },
			await(corev1.ConditionTrue, "DelegationMismatch"), event("RepairHeld"),
		}},
		{"The node is Ready, the pod is stuck, and the agent says why", []func() error{kubectl("get", "nodes"), kubectl("get", "pods"), describe}},
		{"Lift the pause: the agent restarts the kubelet, and checks the cure", []func() error{
			kubectl("annotate", "node", lab.NodeName, pause+"-"),
			func() error { _, err := node.AwaitPod(ctx, lab.Patience, "web", corev1.PodRunning); return err },
			await(corev1.ConditionFalse, ""), event("RepairCured"), kubectl("get", "pods"), describe,
		}},
	} {
		fmt.Printf("\n== %d. %s\n", i+1, act.title)
		began := time.Now()
		for _, step := range act.steps {
			if err := step(); errors.Is(err, context.Canceled) {
				return err
			} else if err != nil {
				return fmt.Errorf("%w\n%s", err, node.Logs(ctx))
			}
		}
		fmt.Printf("(%s)\n", time.Since(began).Round(time.Second))
	}
	fmt.Println("\nThe agent found the fault and cured the node.")
	return nil
}

// show runs kubectl. Of 'describe' it keeps the conditions and the agent's events.
func show(ctx context.Context, node *lab.Node, args ...string) error {
	fmt.Println("\n$ kubectl", strings.Join(args, " "))
	printed, err := node.Kubectl(ctx, args...)
	section := ""
	for line := range strings.Lines(printed) {
		if !strings.HasPrefix(line, " ") {
			section = strings.TrimSpace(line)
		}
		if args[0] != "describe" || section == "Conditions:" || section == "Events:" && !strings.Contains(line, " kubelet  ") && !strings.Contains(line, "node-controller") {
			fmt.Print(line)
		}
	}
	return err
}
