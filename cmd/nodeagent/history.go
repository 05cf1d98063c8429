package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/kube/records"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

type historyFlags struct {
	cluster             clusterFlags
	node, since, output string
}

// A historyPrinter gets each node's records in turn, so that those of a large fleet are never all in memory.
type historyPrinter interface {
	add([]history.Record)
	finish(*history.Reader) error
}

func historyCommand() *cobra.Command {
	f := historyFlags{output: "text"}
	cmd := &cobra.Command{
		Use: "history [NODE]", Short: "Show past incidents: what was found, tested, done or held, and how each ended", Args: cobra.MaximumNArgs(1),
		Long: "Show past incidents: what was found, tested, done or held, and how each ended. With NODE, show each step.\n\n" +
			"Records last 45 days, and outlive their nodes. A dry run's steps say \"would\".",
		Example: "  nodeagent history --since 30d\n  nodeagent history worker-3",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if f.node, err = nodeArgument(args); err != nil {
				return err
			}
			return f.show(cmd)
		},
	}
	f.cluster.addTo(cmd)
	cmd.Flags().StringVar(&f.since, "since", "", "leave out what had ended by this `time`: an age such as 12h or 30d, or a date such as 2026-01-02 (UTC)")
	choose(&f.output, "text", "wide", "json").addTo(cmd, "output", "o", "how to print; wide lists every incident")
	return cmd
}

// parseSince returns a function, since an age counts from the API server's time, which is known only later.
func parseSince(value string) (func(now time.Time) time.Time, error) {
	const kept = int(history.KeptFor / (24 * time.Hour))
	if days, err := strconv.Atoi(strings.TrimSuffix(value, "d")); err == nil && days > 0 && strings.HasSuffix(value, "d") {
		return func(now time.Time) time.Time { return now.AddDate(0, 0, -min(days, kept)) }, nil
	}
	if age, err := time.ParseDuration(value); err == nil && age > 0 {
		return func(now time.Time) time.Time { return now.Add(-age) }, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.Parse(layout, value); err == nil {
			return func(time.Time) time.Time { return at }, nil
		}
	}
	return nil, fmt.Errorf("--since=%q is no time: give an age such as 12h or 30d, or a date such as 2026-01-02 or '2026-01-02 15:04'", value)
}

func (f *historyFlags) show(cmd *cobra.Command) error {
	since, err := parseSince(cmp.Or(f.since, history.KeptFor.String()))
	if err != nil {
		return err
	}
	client, err := f.cluster.connect()
	if err != nil {
		return err
	}
	limitMemory()
	ctx, reader := cmd.Context(), &history.Reader{Tally: history.NewTally()}
	if reader.UIDs, err = f.nodeUIDs(ctx, client); kube.Unreachable(err) {
		return fmt.Errorf("cannot reach the API server: %w: check --kubeconfig and --context", err)
	} else if err != nil {
		reader.Unread = append(reader.Unread, "the nodes, so an incident of a deleted node shows as ongoing: "+text.Quote(err.Error()))
	}
	now := client.ServerTime().UTC().Truncate(time.Second)
	if since(now).After(now) {
		return fmt.Errorf("--since=%q is in the future: a time with no zone is in UTC", f.since)
	}
	reader.Since = remedy.Latest(since(now), now.Add(-history.KeptFor))
	out := bufio.NewWriter(cmd.OutOrStdout())
	var printer historyPrinter = &historyJSON{out: out}
	if f.output != "json" {
		p := terminal.New(cmd.OutOrStdout())
		p.Out = out
		printer = &historyText{Printer: p, now: now, node: f.node, wide: f.output == "wide"}
	}
	found, err := f.read(ctx, client, func(node string, stored history.Stored) { printer.add(reader.Read(node, stored)) })
	if err == nil && !found {
		err = f.explainNone(ctx, client, reader.UIDs)
	}
	if err != nil {
		return err
	}
	return cmp.Or(printer.finish(reader), out.Flush(), outcome(false, len(reader.Unread) > 0))
}

// nodeUIDs returns nil with an error.
func (f *historyFlags) nodeUIDs(ctx context.Context, client *kube.Client) (uids map[string]string, err error) {
	uids = map[string]string{}
	add := func(node *corev1.Node) {
		if node != nil {
			uids[node.Name] = string(node.UID)
		}
	}
	if f.node == "" {
		err = client.Nodes(ctx, "", add)
	} else {
		var node *corev1.Node
		node, err = client.FindNode(ctx, f.node)
		add(node)
	}
	if err != nil {
		return nil, err
	}
	return uids, nil
}

func (f *historyFlags) read(ctx context.Context, client *kube.Client, each func(string, history.Stored)) (found bool, err error) {
	store := records.Store{Client: client, Namespace: f.cluster.agentNamespace}
	take := func(node string, stored history.Stored) {
		found = found || len(stored) > 0
		each(node, stored)
	}
	if f.node == "" {
		err = store.ReadAll(ctx, take)
	} else {
		var stored history.Stored
		stored, err = store.Read(ctx, f.node)
		take(f.node, stored)
	}
	if err != nil {
		return false, fmt.Errorf("cannot read the history: %w: it needs the right to get and list ConfigMaps in %s", err, store.Namespace)
	}
	return found, nil
}

// explainNone keeps an install that records nothing from looking like one in which nothing has happened.
func (f *historyFlags) explainNone(ctx context.Context, client *kube.Client, uids map[string]string) error {
	if f.node != "" && uids != nil && len(uids) == 0 {
		return fmt.Errorf("there is no node %q, and no record of one: 'nodeagent history -o wide' lists those that have any", f.node)
	}
	sets, err := fleet.DaemonSets(ctx, client, f.cluster.agentNamespace)
	if err == nil && !slices.ContainsFunc(sets, func(set fleet.DaemonSet) bool { return set.HasFlag("--history=on") }) {
		return errors.New("no agent in the namespace " + f.cluster.agentNamespace + " keeps a history: " +
			"install with HISTORY=on, which needs Kubernetes 1.30, or name the agent's namespace with --lease-namespace")
	}
	return err
}
