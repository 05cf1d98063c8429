package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/lister"
	"github.com/nodeagent/nodeagent/internal/status"
	"github.com/nodeagent/nodeagent/internal/terminal"
)

type statusFlags struct {
	lister.Options
	settings           engine.Settings
	cluster            clusterFlags
	output, configPath string
	watch, everywhere  bool
	interval           time.Duration
}

func statusCommand() *cobra.Command {
	f := statusFlags{output: "text"}
	cmd := &cobra.Command{
		Use: "status [NODE]", Args: cobra.MaximumNArgs(1),
		Short: "Show the whole cluster: sick nodes, repairs, and workloads whose status misleads",
		Long: "Show the whole cluster: sick nodes, repairs, and workloads whose status misleads. " +
			"With NODE, show that node in detail.\n\n" +
			"It only reads, and needs no agent to be installed, though a node without one is never called healthy.",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if f.EventsOfNode, err = nodeArgument(args); err != nil {
				return err
			}
			client, err := f.connect()
			if err != nil {
				return err
			}
			limitMemory()
			if f.watch {
				return f.keepShowing(cmd, client)
			}
			return f.show(cmd, client)
		},
	}
	flags := cmd.Flags()
	f.cluster.addTo(cmd)
	flags.StringVarP(&f.Namespace, "namespace", "n", "", "read only this `namespace`, and judge all its workloads as system ones")
	flags.BoolVarP(&f.everywhere, "all-namespaces", "A", false, "read every namespace, as is the default")
	flags.StringVarP(&f.NodeSelector, "selector", "l", "", "show only the nodes that this label `selector` picks")
	flags.StringVar(&f.configPath, "config", "", "YAML `file` of thresholds and system pods")
	flags.BoolVarP(&f.watch, "watch", "w", false, "keep reading the cluster, and print again at each change")
	flags.DurationVar(&f.interval, "interval", 5*time.Second, "the least pause between two reads, with --watch")
	choose(&f.output, "text", "wide", "json").addTo(cmd, "output", "o", "how to print; wide lists every node and finding")
	return cmd
}

func (f *statusFlags) connect() (*kube.Client, error) {
	if _, err := labels.Parse(f.NodeSelector); err != nil {
		return nil, fmt.Errorf("--selector=%q: %w: write it as for 'kubectl get nodes -l'", f.NodeSelector, err)
	}
	if f.everywhere {
		f.Namespace = ""
	}
	if err := checkNamespace(cmp.Or(f.Namespace, "default")); err != nil {
		return nil, err
	}
	settings, err := config.Load(f.configPath)
	if err != nil {
		return nil, err
	}
	f.settings, f.ChurnWindow, f.AgentNamespace = settings.Diagnosis, settings.Diagnosis.ChurnWindow, f.cluster.agentNamespace
	if f.Namespace != "" {
		f.settings.System.Namespaces = []string{f.Namespace}
	}
	return f.cluster.connect()
}

func (f *statusFlags) judge(cmd *cobra.Command, client *kube.Client) (status.Report, error) {
	progress := terminal.NewProgress(cmd.ErrOrStderr())
	defer progress.Done()
	f.Progress = func(list string, read int) {
		if read%100 == 1 {
			progress.Show(fmt.Sprintf("Reading %s: %d", list, read), 0, 0)
		}
	}
	snapshot, err := lister.Snapshot(cmd.Context(), client, f.Options)
	if err != nil {
		return status.Report{}, err
	}
	report := status.Judge(snapshot, f.settings)
	if f.EventsOfNode == "" {
		return report, nil
	}
	report, found := report.About(snapshot)
	switch {
	case found:
		return report, nil
	case !snapshot.Listed("nodes", ""):
		return report, fmt.Errorf("cannot show the node %q: %s", f.EventsOfNode, snapshot.Unread[0])
	default:
		return report, fmt.Errorf("there is no node %q: 'nodeagent status -o wide' lists them", f.EventsOfNode)
	}
}

func (f *statusFlags) show(cmd *cobra.Command, client *kube.Client) error {
	report, err := f.judge(cmd, client)
	if err != nil {
		return err
	}
	if f.output != "json" {
		printStatus(terminal.New(cmd.OutOrStdout()), report, f.output == "wide")
	} else if err := printJSON(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	return outcome(len(report.Findings) > 0, report.Doubtful())
}

// keepShowing lists the cluster repeatedly, since a watch of every pod would cost more.
func (f *statusFlags) keepShowing(cmd *cobra.Command, client *kube.Client) error {
	out, shown := terminal.New(cmd.OutOrStdout()), ""
	for first := true; ; first = false {
		began := time.Now()
		report, err := f.judge(cmd, client)
		switch now := fingerprint(report); {
		case errors.Is(cmd.Context().Err(), context.Canceled):
			return nil
		case err != nil && first:
			return err
		case err != nil:
			shown = ""
			terminal.New(cmd.ErrOrStderr()).Line(terminal.Unsure, 0, "nodeagent: "+err.Error())
		case f.output == "json" && now != shown:
			if shown, err = now, json.NewEncoder(out.Out).Encode(report); err != nil {
				return err
			}
		case f.output != "json" && (out.Clear() || now != shown):
			shown = now
			out.Line(terminal.Bold, 0, report.Time.Format(time.RFC3339))
			printStatus(out, report, f.output == "wide")
			out.Blank()
		}
		// A large cluster is left alone for five times as long as it took to read.
		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(max(f.interval, 5*time.Since(began))):
		}
	}
}

// fingerprint is the same for reports that differ only in their ages.
func fingerprint(report status.Report) string {
	var parts []string
	for _, f := range slices.Concat(report.Findings, report.Notices) {
		parts = append(parts, fmt.Sprint(f.Reason, f.Node, f.Object, f.Pods, f.Shared))
	}
	for _, n := range report.Nodes {
		parts = append(parts, fmt.Sprint(n.Name, n.Health, n.Agent, n.Repair, n.Paused, n.Details, n.Quarantine, n.Canary))
	}
	return fmt.Sprint(parts, report.Slots, report.TaintSlots, report.Pause, report.Unread)
}
