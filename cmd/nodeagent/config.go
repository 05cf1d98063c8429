package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodeagent/nodeagent/internal/analyze"
	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/configmap"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

func configCommand() *cobra.Command {
	var samples []string
	var asConfigMap, systemPods bool
	validate := &cobra.Command{
		Use: "validate FILE", Short: "Say whether a config loads, and what its rules match in a sample log", Args: cobra.ExactArgs(1),
		Long: "Say whether a config loads, and what its rules match in a sample log.\n\n" +
			"FILE is the config, or the agent's ConfigMap. With - it is the standard input.",
		Example: "  nodeagent config validate config.yaml\n  journalctl --boot | nodeagent config validate config.yaml --log -\n" +
			"  kubectl get configmap --namespace nodeagent nodeagent --output yaml | nodeagent config validate -",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case args[0] == "":
				return fmt.Errorf("the file's name is empty: see '%s --help'", cmd.CommandPath())
			case args[0] == "-" && slices.Contains(samples, "-"):
				return errors.New("the config and the log cannot both be the standard input: put one in a file")
			case asConfigMap && len(samples) > 0:
				return errors.New("--configmap and --log cannot be used together: leave one out")
			case systemPods && (asConfigMap || len(samples) > 0):
				return errors.New("--system-pods cannot be used with --configmap or --log: leave one out")
			}
			input, err := configmap.Load(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			if asConfigMap {
				return input.WriteManifest(cmd.OutOrStdout())
			}
			if systemPods {
				for _, set := range input.Config.Repair.Replaceable() {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), set)
				}
				return err
			}
			p := terminal.New(cmd.OutOrStdout())
			p.Line(terminal.Good, 0, fmt.Sprintf("%s loads, with %s.", input.Name, text.Count(len(input.Config.Diagnosis.Rules), "rule")))
			if len(samples) == 0 {
				return nil
			}
			return tryRules(cmd, p, input.Config, samples)
		},
	}
	validate.Flags().StringArrayVar(&samples, "log", nil, "`path` of a sample log to try the rules on, in any form that analyze reads; may be repeated")
	validate.Flags().BoolVar(&asConfigMap, "configmap", false, "print the config and its rule files as the agent's ConfigMap")
	validate.Flags().BoolVar(&systemPods, "system-pods", false, "print each DaemonSet whose pod the config lets the agent delete, as NAMESPACE/NAME")
	cmd := &cobra.Command{
		Use: "config", Short: "Work with the config file", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(validate)
	return cmd
}

// tryRules prints how many lines each rule matches, and the last of them.
func tryRules(cmd *cobra.Command, p *terminal.Printer, loaded config.Config, samples []string) error {
	analyzer := analyze.New(loaded.Diagnosis, analyze.Options{})
	if err := analyzer.Read(cmd.Context(), cmd.InOrStdin(), samples...); err != nil {
		return err
	}
	var rows [][]terminal.Cell
	for _, rule := range loaded.Diagnosis.Rules {
		hit := analyzer.Hits(rule)
		rows = append(rows, []terminal.Cell{
			{Text: string(rule.Reason)}, {Text: logSource(rule)}, {Text: text.Count(hit.Count, "line")}, {Text: text.Quote(hit.Text)},
		})
	}
	p.Table(rows)
	report := analyzer.Report()
	for _, warning := range report.Warnings {
		terminal.New(cmd.ErrOrStderr()).Line(terminal.Unsure, 0, "nodeagent: "+warning)
	}
	return outcome(false, report.Incomplete)
}

// logSource names the log that a rule reads. A wrong source is the usual reason why a rule matches nothing.
func logSource(rule logmatch.Rule) string {
	if rule.Kernel {
		return "from the kernel"
	}
	return "from " + text.Quote(cmp.Or(rule.Unit, rule.Identifier, "the kubelet"))
}
