package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/terminal"
)

// A topic is what explain knows besides the problems: a word that nodeagent prints, an alert, or a key of the config.
type topic struct {
	name, kind, meaning, advice string
	// list is the argument that gives all of its kind.
	list string
}

func allTopics() (topics []topic) {
	for _, word := range catalog.Words() {
		t := topic{name: string(word.Name), kind: word.Kind, meaning: word.Meaning, list: "words"}
		if strings.HasPrefix(word.Kind, "What holds") {
			t.list = "holds"
		}
		topics = append(topics, t)
	}
	for _, alert := range catalog.Alerts() {
		topics = append(topics, topic{alert.Name, "An alert, " + alert.Severity, alert.Fires, alert.Advice, "alerts"})
	}
	for _, key := range config.Keys() {
		kind := strings.TrimSuffix("A key of the config, by default "+key.Default, ", by default ")
		topics = append(topics, topic{name: key.Path, kind: kind, meaning: key.Meaning, list: "config"})
	}
	return topics
}

// topicsFor takes a name in any case, the name of a list, a section of the config, or the end of a key's path.
func topicsFor(arg string) (found []topic) {
	arg = strings.ToLower(strings.ReplaceAll(arg, "[]", ""))
	for _, t := range allTopics() {
		name := strings.ToLower(strings.ReplaceAll(t.name, "[]", ""))
		if name == arg || t.list == arg || strings.HasPrefix(name, arg+".") || strings.HasSuffix(name, "."+arg) {
			found = append(found, t)
		}
	}
	return found
}

func printTopics(out io.Writer, topics []topic, output string) error {
	switch p := terminal.New(out); {
	case output == "json":
		var all []explanation
		for _, t := range topics {
			all = append(all, explanation{Reason: catalog.Reason(t.name), Summary: t.kind, Meaning: t.meaning, Advice: t.advice, Repair: catalog.NoRepair})
		}
		return printJSON(out, map[string][]explanation{"reasons": all})
	case output == "markdown":
		return writeTopics(out, topics)
	case len(topics) > mostAlike:
		var rows [][]terminal.Cell
		for _, t := range topics {
			rows = append(rows, []terminal.Cell{{Text: t.name}, {Text: t.meaning}})
		}
		p.Table(rows)
	default:
		for i, t := range topics {
			if i > 0 {
				p.Blank()
			}
			p.Line(terminal.Bold, 0, t.name)
			p.Field("Where", t.kind+".")
			p.Field("What", t.meaning)
			p.Field("Advice", t.advice)
		}
	}
	return nil
}

// writeTopics gives the alerts and the config's keys as the manual's pages.
func writeTopics(out io.Writer, topics []topic) error {
	const made = "<!-- Made by 'make docs'. -->\n\n"
	var page strings.Builder
	list := ""
	if len(topics) > mostAlike {
		list = topics[0].list
	}
	switch list {
	case "config":
		page.WriteString("# The config's keys\n\n" + made + "[Configuration](configuration.md) has their defaults, as does `nodeagent explain KEY`.\n\n| Key | Meaning |\n|---|---|\n")
	case "alerts":
		page.WriteString("# Alerts\n\n" + made + "[I was paged](paged.md) has the first steps. `nodeagent explain ALERT` prints the same as this page.\n\n")
	}
	for i, t := range topics {
		if list == "config" {
			fmt.Fprintf(&page, "| `%s` | %s |\n", t.name, strings.ReplaceAll(t.meaning, "*", `\*`))
		} else {
			fmt.Fprintf(&page, "%s## %s\n\n%s\n", strings.Repeat("\n", min(i, 1)), t.name, strings.TrimSpace(t.kind+". "+t.meaning+" "+t.advice))
		}
	}
	_, err := io.WriteString(out, page.String())
	return err
}
