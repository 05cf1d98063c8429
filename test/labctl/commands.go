//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
)

// A cluster runs the commands that act on its nodes.
type cluster struct {
	nodes []*lab.Node
	stop  func()

	mu sync.Mutex
	// broken holds each node's fault, by the node's name.
	broken map[string]*made
}

// A made fault is on a node until it is mended.
type made struct {
	faults.Fault
	// fix is nil once it has worked.
	fix       lab.Fix
	workloads *faults.Workloads
}

func (c *cluster) run(ctx context.Context, args []string) (string, error) {
	is := func(command string, least, most int) bool {
		return len(args) > least && len(args) <= most+1 && args[0] == command
	}
	switch {
	case is("down", 0, 0):
		c.stop()
		return "", nil
	case is("sh", 2, len(args)):
		n, err := c.node(args[1])
		if err != nil {
			return "", err
		}
		return n.Sh(ctx, strings.Join(args[2:], " "))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case is("faults", 0, 0):
		return c.list(), nil
	case is("break", 1, 2):
		return c.breakNode(ctx, args[1], append(args, lab.NodeName)[2])
	case is("mend", 0, 1):
		return c.mend(ctx, args[1:])
	}
	return "", fmt.Errorf("%q is not one of its commands:\n%s", strings.Join(args, " "), usage)
}

func (c *cluster) node(name string) (*lab.Node, error) {
	var names []string
	for _, n := range c.nodes {
		if n.Name == name {
			return n, nil
		}
		names = append(names, n.Name)
	}
	return nil, fmt.Errorf("there is no node %q: choose from %s", name, strings.Join(names, ", "))
}

func (c *cluster) faults() []faults.Fault {
	all := faults.All()
	if len(c.nodes) > 1 {
		all = append(all, faults.OfRunningPods()...)
	}
	return slices.DeleteFunc(all, func(f faults.Fault) bool { return !f.Fits(c.nodes[0].Kind) })
}

// expected is what the agent should make of a fault.
func expected(f faults.Fault) string {
	switch {
	case f.IsLookAlike():
		return "nothing, since the fault is the workloads' own"
	case f.EndsAgent:
		return "nothing, since its own pod ends too"
	}
	return strings.Join(f.Reasons, " or ")
}

func (c *cluster) list() string {
	var printed strings.Builder
	table := tabwriter.NewWriter(&printed, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "FAULT\tON\tWHAT IT IS\tTHE AGENT SHOULD SAY")
	for _, f := range c.faults() {
		var on []string
		for _, n := range c.nodes {
			if m := c.broken[n.Name]; m != nil && m.Key == f.Key {
				on = append(on, n.Name)
			}
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", f.Key, cmp.Or(strings.Join(on, ","), "-"), strings.ReplaceAll(f.Title, "`", ""), expected(f))
	}
	_ = table.Flush() // A Builder takes every write.
	return printed.String()
}

func (c *cluster) breakNode(ctx context.Context, key, name string) (string, error) {
	chosen, faultErr := faults.Choose(c.faults(), key)
	n, nodeErr := c.node(name)
	if err := cmp.Or(faultErr, nodeErr); err != nil {
		return "", err
	}
	if earlier := c.broken[name]; earlier != nil {
		return "", fmt.Errorf("%s still has the fault %s: run 'bin/lab mend %[1]s' first", name, earlier.Key)
	}
	use, fix, err := chosen[0].Make(ctx, n)
	m := &made{chosen[0], fix, faults.NewWorkloads(ctx, n, use)}
	if fix != nil {
		c.broken[name] = m
	}
	for err == nil && m.workloads.Count <= faults.EnoughWorkloads {
		err = m.workloads.Add(ctx)
	}
	if err == nil && m.AtStop {
		err = m.deleteWhenRunning(ctx)
	}
	return fmt.Sprintf("%s: %s. Within %s the agent should say %s.\n", name, m.Title, m.Lasts, expected(m.Fault)), err
}

// awaitRunning returns the workloads' pods once each runs, on whatever node.
func (m *made) awaitRunning(ctx context.Context) (pods []corev1.Pod, err error) {
	err = lab.Await(ctx, lab.Patience, "the workloads to run", func() (err error) {
		pods, err = m.workloads.Pods(ctx)
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
		if len(pods) < m.workloads.Count {
			return cmp.Or(err, fmt.Errorf("only %d do", len(pods)))
		}
		return nil
	})
	return pods, err
}

func (m *made) deleteWhenRunning(ctx context.Context) error {
	pods, err := m.awaitRunning(ctx)
	for _, pod := range pods {
		err = cmp.Or(err, m.workloads.Finish(ctx, pod))
	}
	return err
}

func (c *cluster) mend(ctx context.Context, names []string) (printed string, err error) {
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(c.broken))
	}
	for _, name := range names {
		if _, err := c.node(name); err != nil {
			return "", err
		}
		if m := c.broken[name]; m != nil {
			if err := m.mend(ctx); err != nil {
				return "", fmt.Errorf("%s: %w", name, err)
			}
			delete(c.broken, name)
			printed += name + " is mended. The agent clears it when a pod has run there, or the node measures well.\n"
		}
	}
	return cmp.Or(printed, "Nothing is broken there.\n"), nil
}

func (m *made) mend(ctx context.Context) error {
	if m.fix != nil {
		if err := m.fix(ctx); err != nil {
			return err
		}
		m.fix = nil
	}
	if !m.IsLookAlike() && !m.AtStop {
		// The agent takes no deleted pod for a recovery, so those that wait get time to start. Some wait minutes for their next try.
		_, _ = m.awaitRunning(ctx)
	}
	return m.workloads.End(ctx, func() error { return nil })
}
