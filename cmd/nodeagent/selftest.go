package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeagent/nodeagent/internal/selftest"
	"github.com/nodeagent/nodeagent/internal/terminal"
)

func selftestCommand() *cobra.Command {
	var cluster clusterFlags
	var options selftest.Options
	output := "text"
	cmd := &cobra.Command{
		Use: "selftest [NODE]", Short: "Show that the agents, the canary, the witnesses, the policies and the alerts work", Args: cobra.MaximumNArgs(1),
		Long: "Show that the agents, the canary, the witnesses, the policies and the alerts work.\n\n" +
			"It checks that every agent reports and sees its sources, or only NODE's. One agent then runs its canary, asks its witnesses, " +
			"and sends dry-run requests that the policies must refuse. Nothing is changed, and each failure gives its fix.",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if options.Node, err = nodeArgument(args); err != nil {
				return err
			}
			client, err := cluster.connect()
			if err != nil {
				return err
			}
			progress := terminal.NewProgress(cmd.ErrOrStderr())
			options.Namespace, options.Progress = cluster.agentNamespace, func(what string) { progress.Show(what, 0, 0) }
			report, err := selftest.Run(cmd.Context(), client, options)
			if progress.Done(); err != nil {
				return err
			}
			if output != "json" {
				printSelfTest(terminal.New(cmd.OutOrStdout()), report)
			} else if err := printJSON(cmd.OutOrStdout(), report); err != nil {
				return err
			}
			return outcome(report.Has(selftest.Failed), report.Has(selftest.Unknown))
		},
	}
	cluster.addTo(cmd)
	choose(&options.Alert, selftest.Severities()...).addTo(cmd, "alert", "", "also raise the alert NodeAgentTestAlert for five minutes, with this severity")
	cmd.Flags().DurationVar(&options.Wait, "wait", 0, "how long the agents may take to report, as after an install")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 3*time.Minute, "how long to wait for the agent's answer and its canary")
	choose(&output, "text", "json").addTo(cmd, "output", "o", "how to print")
	return cmd
}

func printSelfTest(p *terminal.Printer, report selftest.Report) {
	styles := map[selftest.Result]terminal.Style{selftest.Passed: terminal.Good, selftest.Failed: terminal.Bad, selftest.Unknown: terminal.Unsure}
	var rows [][]terminal.Cell
	for _, c := range report.Checks {
		rows = append(rows, []terminal.Cell{{Text: string(c.Result), Style: styles[c.Result]}, {Text: c.Name}, {Text: c.Detail}})
		if c.Fix != "" {
			rows = append(rows, []terminal.Cell{{}, {}, {Text: "Fix: " + c.Fix, Style: terminal.Bold}})
		}
	}
	p.Table(rows)
	p.Blank()
	asked := "No agent could be asked."
	if report.Node != "" {
		asked = "The tests were for the agent on " + report.Node + "."
	}
	switch {
	case report.Has(selftest.Failed):
		p.Line(terminal.Bad, 0, "The self-test has failed. "+asked)
	case report.Has(selftest.Unknown):
		p.Line(terminal.Unsure, 0, "The self-test cannot tell. "+asked)
	default:
		p.Line(terminal.Good, 0, "The self-test has passed. "+asked)
	}
}
