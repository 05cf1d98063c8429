package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/terminal"
)

// shownIn says where a reason with no condition shows.
func shownIn(p *catalog.Problem) string {
	if _, fromAgent := catalog.Lookup(p.Reason); fromAgent {
		return cmp.Or(string(p.Condition), "An event only")
	}
	if slices.Contains(catalog.SavedLogProblems(), p) {
		return "nodeagent analyze"
	}
	return "nodeagent status"
}

func allProblems() []*catalog.Problem {
	return slices.Concat(catalog.Problems(), catalog.ClusterProblems(), catalog.SavedLogProblems())
}

type explanation struct {
	Reason    catalog.Reason        `json:"reason"`
	Condition catalog.Condition     `json:"condition"`
	Summary   string                `json:"summary"`
	Meaning   string                `json:"meaning"`
	Detection string                `json:"proof"`
	Advice    string                `json:"advice"`
	Repair    catalog.Repair        `json:"repair"`
	ByCause   []catalog.CauseAdvice `json:"byCause,omitempty"`
}

func completeNames() (names []cobra.Completion) {
	for _, problem := range allProblems() {
		names = append(names, cobra.CompletionWithDesc(string(problem.Reason), problem.Title))
	}
	for _, t := range allTopics() {
		names = append(names, cobra.CompletionWithDesc(t.name, t.meaning))
	}
	return names
}

func explainCommand() *cobra.Command {
	output := "text"
	cmd := &cobra.Command{
		Use: "explain [NAME]", Short: "Say what a reason, an alert, a hold or a config key means, and what to do", Args: cobra.MaximumNArgs(1),
		Long: "Say what a reason, an alert, a hold or a config key means, and what to do.\n\n" +
			"With no name it lists the reasons. The names alerts, holds, config and words list those.",
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return completeNames(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if topics := topicsFor(strings.Join(args, "")); topics != nil {
				return printTopics(cmd.OutOrStdout(), topics, output)
			}
			problems, err := selectProblems(args)
			switch out := cmd.OutOrStdout(); {
			case err != nil:
				return err
			case output == "json":
				return printJSON(out, map[string][]explanation{"reasons": explanations(problems)})
			case output == "markdown":
				return writeReasonsPage(out, problems)
			case len(problems) == 1:
				printProblem(terminal.New(out), problems[0])
			default:
				printProblemList(terminal.New(out), problems)
			}
			return nil
		},
	}
	choose(&output, "text", "json", "markdown").addTo(cmd, "output", "o", "how to print")
	return cmd
}

// selectProblems takes a reason or a condition, in any case.
func selectProblems(args []string) (problems []*catalog.Problem, err error) {
	if len(args) == 0 {
		return allProblems(), nil
	}
	var near []string
	for _, problem := range append(allProblems(), catalog.UnknownReasons()...) {
		ofCondition := problem.Condition != "" && strings.EqualFold(args[0], string(problem.Condition))
		if ofCondition || strings.EqualFold(args[0], string(problem.Reason)) {
			problems = append(problems, problem)
		} else if len(args[0]) > 3 && strings.Contains(strings.ToLower(string(problem.Reason)), strings.ToLower(args[0][:min(len(args[0]), 6)])) {
			near = append(near, string(problem.Reason))
		}
	}
	switch {
	case problems != nil:
		return problems, nil
	case near != nil:
		return nil, fmt.Errorf("there is no reason %q: did you mean %s?", args[0], strings.Join(near, " or "))
	default:
		return nil, fmt.Errorf("there is no reason %q: 'nodeagent explain' lists them, and 'explain alerts' and 'explain config' the rest", args[0])
	}
}

func explanations(problems []*catalog.Problem) (all []explanation) {
	for _, p := range problems {
		e := explanation{p.Reason, p.Condition, p.Title, p.Meaning, p.Detection(), p.Advice, cmp.Or(p.Repair, catalog.NoRepair), p.ByCause}
		all = append(all, e)
	}
	return all
}

func printProblem(p *terminal.Printer, problem *catalog.Problem) {
	heading := string(problem.Reason)
	if problem.Condition != "" {
		heading += " (" + string(problem.Condition) + ")"
	}
	p.Line(terminal.Bold, 0, heading)
	p.Field("What", problem.Title+". "+problem.Meaning)
	p.Field("Signs", problem.Detection())
	p.Field("Advice", problem.Advice)
	for _, c := range problem.ByCause {
		p.Field("If", c.Cause+": "+c.Advice)
	}
	if problem.Ladder.Parts != 0 {
		p.Field("Repair", "With --repair=on, once a canary or a measurement shows the fault, the agent restarts "+problem.Ladder.String()+
			". It takes only the steps that repair.actions allows, and that no known cause rules out.")
	}
}

func printProblemList(p *terminal.Printer, problems []*catalog.Problem) {
	var rows [][]terminal.Cell
	for i, problem := range problems {
		if i == 0 || shownIn(problem) != shownIn(problems[i-1]) {
			rows = append(rows, []terminal.Cell{{Text: shownIn(problem), Style: terminal.Bold}, {}})
		}
		rows = append(rows, []terminal.Cell{{Text: "  " + string(problem.Reason)}, {Text: problem.Title}})
	}
	p.Table(rows)
}

func writeReasonsPage(out io.Writer, problems []*catalog.Problem) error {
	var page strings.Builder
	page.WriteString("# Reasons\n\n<!-- Made by 'make docs' from the catalogue in internal/catalog. -->\n\n" +
		"`nodeagent explain REASON` adds each one's condition, its exact signs, its ladder, and the advice for each cause.\n")
	for _, p := range problems {
		fmt.Fprintf(&page, "\n## %s\n\n%s. %s\n\n**Do:** %s\n", p.Reason, p.Title, p.Meaning, p.Advice)
	}
	page.WriteString("\n## When a condition is Unknown\n\nThe agent cannot tell, and the message names the cause.\n\n" +
		"| Reason | Meaning | What to do |\n|---|---|---|\n")
	for _, p := range catalog.UnknownReasons() {
		fmt.Fprintf(&page, "| %s | %s. | %s |\n", p.Reason, p.Title, p.Advice)
	}
	_, err := io.WriteString(out, page.String())
	return err
}
