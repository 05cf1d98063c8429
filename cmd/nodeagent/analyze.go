package main

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeagent/nodeagent/internal/analyze"
	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/terminal"
)

type analyzeFlags struct {
	analyze.Options
	output, configPath string
}

func analyzeCommand() *cobra.Command {
	f := analyzeFlags{output: "text"}
	cmd := &cobra.Command{
		Use: "analyze PATH...", Short: "Find what went wrong in saved logs and objects, with no cluster",
		Long: "Find what went wrong in saved logs and objects, with no cluster. - is standard input.\n\n" +
			"It reads journal files, journalctl's and 'oc adm node-logs' output, the kubelet's and the runtime's logs, " +
			"exports from Loki, CloudWatch and Splunk, objects in YAML or JSON, pasted get and describe output, " +
			"and a must-gather, a cluster-info dump or a sosreport, packed or not.",
		Example: "  journalctl -u kubelet | nodeagent analyze -\n" +
			"  nodeagent analyze must-gather.tar.gz\n" +
			"  nodeagent analyze --node worker-3 --since '2026-01-02 15:00' -o markdown logs/",
		RunE: func(cmd *cobra.Command, paths []string) error {
			report, err := f.read(cmd, paths)
			if err != nil {
				return err
			}
			if err := f.print(cmd, report); err != nil {
				return err
			}
			return outcome(report.Verdict == analyze.Problem, report.Verdict == analyze.Unknown)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.configPath, "config", "", "YAML `file` of thresholds and rules")
	flags.StringSliceVar(&f.Nodes, "node", nil, "read only the lines of the node with this `name`; may be repeated")
	flags.Var(&f.Since, "since", "leave out the lines before this time, such as '2026-01-02 15:04', 'Jan 02 15:04' or 2h")
	flags.Var(&f.Until, "until", "leave out the lines after this time")
	choose(&f.output, "text", "json", "markdown").addTo(cmd, "output", "o", "how to print")
	return cmd
}

func (f *analyzeFlags) read(cmd *cobra.Command, paths []string) (analyze.Report, error) {
	if len(paths) == 0 {
		return analyze.Report{}, errors.New("there is nothing to read: name a log, a folder, an archive, or - for standard input")
	}
	if cmd.Flags().Changed("node") && (len(f.Nodes) == 0 || slices.Contains(f.Nodes, "")) {
		return analyze.Report{}, errors.New("--node is empty: give a node's name, or leave the flag out")
	}
	if err := f.Validate(); err != nil {
		return analyze.Report{}, err
	}
	settings, err := config.Load(f.configPath)
	if err != nil {
		return analyze.Report{}, err
	}
	// Most of a large heap is kept to the end, so the usual room for garbage would double it for nothing.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(50))
	}
	return interruptible(cmd.Context(), func() (analyze.Report, error) {
		progress := terminal.NewProgress(cmd.ErrOrStderr())
		analyzer := analyze.New(settings.Diagnosis, f.Options)
		analyzer.Progress = progress.Show
		err := analyzer.Read(cmd.Context(), cmd.InOrStdin(), paths...)
		if progress.Done(); err != nil {
			return analyze.Report{}, err
		}
		return analyzer.Report(), nil
	})
}

// interruptible gives up on work soon after ctx ends, since neither a read of a
// silent pipe nor the judging of many nodes can be stopped.
func interruptible(ctx context.Context, work func() (analyze.Report, error)) (analyze.Report, error) {
	const timeToRemoveFiles = time.Second
	var report analyze.Report
	done := make(chan error, 1)
	go func() {
		var err error
		report, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		if ctx.Err() == nil {
			return report, err
		}
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(timeToRemoveFiles):
		}
	}
	return analyze.Report{}, errors.New("it was interrupted, so there is no report")
}

func (f *analyzeFlags) print(cmd *cobra.Command, report analyze.Report) error {
	stderr := terminal.New(cmd.ErrOrStderr())
	for _, warning := range report.Warnings {
		stderr.Line(terminal.Unsure, 0, "nodeagent: "+warning)
	}
	if report.Verdict == analyze.Unknown && report.KubeletLines == 0 && report.Coverage.Outside == 0 {
		stderr.Line(terminal.Plain, 0, "nodeagent: cannot tell without a kubelet's lines: "+
			"try the output of 'journalctl -u kubelet' or 'oc adm node-logs -u kubelet NODE'")
	}
	switch f.output {
	case "json":
		return printJSON(cmd.OutOrStdout(), report)
	case "markdown":
		return writeAnalysisPage(cmd.OutOrStdout(), report)
	default:
		printAnalysis(terminal.New(cmd.OutOrStdout()), report)
		return nil
	}
}
