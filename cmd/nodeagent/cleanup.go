package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeagent/nodeagent/internal/cleanup"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

func cleanupCommand() *cobra.Command {
	var cluster clusterFlags
	var options cleanup.Options
	var wait time.Duration
	cmd := &cobra.Command{
		Use: "cleanup", Short: "Take the agent's taints, conditions, annotations and leases off a cluster", Args: cobra.NoArgs,
		Long: "Take the agent's taints, conditions, annotations, leases and canaries off a cluster.\n\n" +
			"Remove the DaemonSet and stop any host services first, or they will put their conditions back.\n" +
			"A pause, and a repair slot that is in use, stay until you remove them.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := cluster.connect()
			if err == nil && !options.DryRun && !options.OnlyQuarantine && wait > 0 {
				err = awaitNoAgents(cmd, client, cluster.agentNamespace, wait)
			}
			if err != nil {
				return err
			}
			out, verb, count := terminal.New(cmd.OutOrStdout()), "Removed ", 0
			if options.DryRun {
				verb = "Would remove "
			}
			options.Removed = func(what string) {
				count++
				out.Line(terminal.Plain, 0, verb+what)
			}
			options.Kept = func(what, command string) {
				count++
				out.Line(terminal.Plain, 0, "Keeping "+what+", which a host service may still need. Once none runs:")
				out.Line(terminal.Plain, 4, "kubectl "+command)
			}
			options.Namespace = cluster.agentNamespace
			switch err := cleanup.Run(cmd.Context(), client, options); {
			case err != nil:
				return fmt.Errorf("%w: it is safe to run this again, as a cluster's admin", err)
			case count == 0 && options.OnlyQuarantine:
				out.Line(terminal.Plain, 0, "No node has nodeagent's taint.")
			case count == 0:
				out.Line(terminal.Plain, 0, "Nothing of nodeagent's is on the cluster's nodes or leases.")
			}
			return nil
		},
	}
	cluster.addTo(cmd)
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only say what would be removed")
	cmd.Flags().BoolVar(&options.OnlyQuarantine, "only-quarantine", false, "remove only the taints and their leases, while the agents run on")
	cmd.Flags().DurationVar(&wait, "wait", time.Minute, "how long to wait for the agent's pods to end, or 0 to go on regardless")
	return cmd
}

func awaitNoAgents(cmd *cobra.Command, client *kube.Client, namespace string, wait time.Duration) error {
	progress := terminal.NewProgress(cmd.ErrOrStderr())
	defer progress.Done()
	for deadline := time.Now().Add(wait); ; time.Sleep(time.Second) {
		running, err := cleanup.RunningAgents(cmd.Context(), client, namespace)
		switch {
		case err != nil:
			return fmt.Errorf("cannot tell whether agents still run: %w: check --kubeconfig and --context", err)
		case running == 0:
			return nil
		case time.Now().After(deadline):
			const fix = "remove it first, or give --wait=0 if their nodes are dead"
			return fmt.Errorf("the agent still has %s in %s, and would put its conditions back: %s", text.Count(running, "pod"), namespace, fix)
		}
		progress.Show("Waiting for "+text.Count(running, "agent pod")+" to end", 0, 0)
	}
}
