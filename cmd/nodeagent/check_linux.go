package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/nodeagent/nodeagent/internal/agent"
	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

type checkReport struct {
	Findings []engine.Finding `json:"findings"`
	// Matches is always empty. It gives the JSON of check the same fields as that of analyze.
	Matches    []struct{}            `json:"matches"`
	Notices    []engine.Finding      `json:"notices"`
	Conditions []engine.Verdict      `json:"conditions"`
	Host       hostFacts             `json:"host"`
	Repair     *restart.DryRunResult `json:"repair,omitempty"`
	// Canary is the last canary run of the agent on this node.
	Canary evidence.CanaryRun `json:"canary,omitzero"`
}

type hostFacts struct {
	Systemd          string `json:"systemd"`
	DelegateOnSlices string `json:"delegateOnSlices"`
	Cgroups          string `json:"cgroups"`
	PodCgroups       int    `json:"podCgroups"`
	KubeletUnit      string `json:"kubeletUnit"`
}

func checkCommand() *cobra.Command {
	flags := nodeFlags{Options: agent.Options{Log: zap.NewNop()}}
	var wait time.Duration
	output := "text"
	cmd := &cobra.Command{
		Use: "check", Short: "Check this node once, and say what is wrong", Args: cobra.NoArgs,
		Long: "Check this node once, and say what is wrong. Run it as root on the node.\n\n" +
			"It needs no API server. With one it also knows the node's pods, and so finds faults that leave no log line.",
		PreRunE: inheritAgentFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.resolve(false); err != nil {
				return err
			}
			progress := terminal.NewProgress(cmd.ErrOrStderr())
			checkup := agent.New(flags.Options).Check(cmd.Context(), wait, func(suspects []*catalog.Problem) {
				progress.Show("Confirming "+string(suspects[0].Reason)+"...", 0, 0)
			})
			progress.Done()
			report := newCheckReport(checkup)
			if output == "text" {
				printCheck(terminal.New(cmd.OutOrStdout()), report, checkup.Evidence)
			} else if err := printJSON(cmd.OutOrStdout(), report); err != nil {
				return err
			}
			unknown := slices.ContainsFunc(report.Conditions, func(v engine.Verdict) bool { return v.Status == engine.Unknown })
			return outcome(len(report.Findings) > 0, unknown)
		},
	}
	flags.addTo(cmd)
	choose(&output, "text", "json").addTo(cmd, "output", "o", "how to print")
	cmd.Flags().DurationVar(&wait, "wait", 50*time.Second, "how long to wait for a suspected problem to be confirmed")
	return cmd
}

func newCheckReport(c agent.Checkup) checkReport {
	report := checkReport{
		Findings: []engine.Finding{}, Matches: []struct{}{}, Notices: []engine.Finding{}, Conditions: c.Verdicts, Repair: c.Repair,
		Canary: c.Evidence.Canary.Last,
		Host:   hostFacts{c.Systemd.Version, c.Systemd.SliceDelegate, c.Cgroups.Layout, len(c.Cgroups.Present), c.Kubelet.Unit},
	}
	for _, f := range c.Findings {
		if f.Condition == "" {
			report.Notices = append(report.Notices, f)
		} else {
			report.Findings = append(report.Findings, f)
		}
	}
	return report
}

func printCheck(p *terminal.Printer, report checkReport, e evidence.Evidence) {
	var rows [][]terminal.Cell
	for _, v := range report.Conditions {
		word := map[engine.Status]string{engine.True: "PROBLEM", engine.False: "ok", engine.Unknown: "unknown"}[v.Status]
		detail := v.Message
		if v.Status == engine.True {
			detail = string(v.Reason)
		}
		rows = append(rows, []terminal.Cell{{Text: string(v.Condition)}, {Text: word, Style: terminal.StyleOf(v.Status)}, {Text: detail}})
	}
	p.Table(rows)
	for _, f := range slices.Concat(report.Findings, report.Notices) {
		p.Blank()
		p.Finding(f, "")
		if r := report.Repair; r != nil && r.Reason == f.Reason {
			p.Field("Repair", describeDryRun(r))
		}
	}
	p.Blank()
	p.Line(terminal.Bold, 0, "This node")
	if e.Systemd.Answered {
		delegate := map[string]string{
			"unsupported": "; refuses Delegate= on slices, as is normal",
			"supported":   "; accepts Delegate= on slices",
		}[e.Systemd.SliceDelegate]
		p.Field("systemd", fmt.Sprintf("%s, %s%s", e.Systemd.Version, text.Count(e.Systemd.Units, "unit"), delegate))
	}
	if e.Cgroups.Layout != "" {
		p.Field("cgroups", e.Cgroups.Layout+"; "+text.Count(len(e.Cgroups.Present), "pod cgroup"))
	}
	if e.Kubelet.Unit != "" {
		state := cmp.Or(e.Kubelet.State, "in an unknown state")
		if state == "active" {
			state += " for " + text.Age(e.Now.Sub(e.Kubelet.Started))
		}
		p.Field("kubelet", e.Kubelet.Unit+", "+state)
	}
	switch {
	case e.Pods.Known:
		p.Field("pods", fmt.Sprintf("%d bound to it", len(e.Pods.All)))
	case e.Pods.Unreadable == nil:
		p.Field("pods", "not checked: give --kubeconfig and --node-name")
	default:
		p.Field("pods", "not known")
	}
	if run := report.Canary; run.Result != "" {
		p.Field("canary", fmt.Sprintf("%s %s ago, on %s. %s", run.Result, text.Age(e.Now.Sub(run.Time)), run.Trigger, run.Message))
	}
}

func describeDryRun(r *restart.DryRunResult) string {
	description := "An agent with --repair=on would restart " + r.Unit
	if r.Action == catalog.ReplaceSystemPod {
		description = "An agent with --repair=on would replace the pod " + r.Unit
	}
	if r.Hold != nil {
		description = fmt.Sprintf("Held (%s): %s", r.Hold.Code, r.Hold.Message)
	}
	return description + "."
}
