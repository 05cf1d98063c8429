package main

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/nodeagent/nodeagent/internal/analyze"
	"github.com/nodeagent/nodeagent/internal/text"
)

func coverageSection(report analyze.Report) section {
	const mostNodes, mostLacking, mostFiles = 10, 50, 10
	c := report.Coverage
	var nodes, noLog, noPod, read []string
	for _, n := range c.Nodes {
		name := nodeName(n.Name)
		if n.KubeletLines == 0 {
			name += " (no kubelet line)"
		}
		nodes = append(nodes, name)
		if n.LogMissing {
			noLog = append(noLog, n.Name)
		}
		if n.GatherPodFailed {
			noPod = append(noPod, n.Name)
		}
	}
	listed := c.Files[:min(len(c.Files), mostFiles)]
	shared := sharedFolder(listed)
	for _, file := range listed {
		read = append(read, shared.shorten(file.Name)+": "+contentOf(file))
	}
	if more := c.FilesRead - len(read); more > 0 {
		read = append(read, "and "+text.Count(more, "more file"))
	}
	when := "not in the input"
	if c.From != "" {
		when = c.From + " to " + c.To
	}
	s := section{heading: "Coverage"}
	s.add("Nodes", cmp.Or(text.List(nodes, mostNodes), "none"))
	// The line above may have had no room for them.
	if len(nodes) > mostNodes {
		s.add("No log", text.List(noLog, mostLacking))
	}
	if len(noPod) > 0 {
		s.add("No pod", "must-gather's own pod did not start within five minutes on "+text.List(noPod, mostLacking))
	}
	s.add("Time", when)
	if len(read) == 0 {
		read = []string{"nothing of use"}
	}
	s.add("Folder", string(shared))
	s.add("Read", read...)
	s.add("Left out", leftOut(c)...)
	s.add("Skipped", describeGroups(c.Skipped, 3, shared)...)
	s.add("Unread", describeGroups(c.Unread, 10, shared)...)
	return s
}

// A folder is named once, and stands as "…" in the paths below it. It is empty if there is none.
type folder string

// sharedFolder returns the folder that holds all the files, if it is long enough to hide their names.
// That of a must-gather has an image's digest in it.
func sharedFolder(files []analyze.File) folder {
	const long = 60
	if len(files) < 2 {
		return ""
	}
	shared := path.Dir(files[0].Name)
	for _, file := range files {
		for len(shared) >= long && !strings.HasPrefix(file.Name, shared+"/") {
			shared = path.Dir(shared)
		}
	}
	if len(shared) < long {
		return ""
	}
	return folder(shared)
}

func (f folder) shorten(name string) string {
	if rest, inside := strings.CutPrefix(name, string(f)+"/"); inside && f != "" {
		return "…/" + rest
	}
	return name
}

func contentOf(file analyze.File) string {
	var parts []string
	add := func(count int, noun string) {
		if count > 0 {
			parts = append(parts, text.Count(count, noun))
		}
	}
	add(file.KubeletLines, "kubelet line")
	add(file.RuntimeLines, "runtime line")
	add(file.OtherLines, "other line")
	add(file.Objects, "object")
	return strings.Join(parts, ", ")
}

func leftOut(c analyze.Coverage) (lines []string) {
	if c.Repeated > 0 {
		lines = append(lines, text.Count(c.Repeated, "line")+" that another file has too")
	}
	if c.Outside > 0 {
		lines = append(lines, text.Count(c.Outside, "line")+", by --node, --since or --until")
	}
	var nodes []string
	for _, name := range c.OtherNodes {
		nodes = append(nodes, nodeName(name))
	}
	if len(nodes) > 0 {
		lines = append(lines, "the lines of "+text.List(nodes, 10))
	}
	if c.Untimed > 0 {
		lines = append(lines, "none of the "+text.Count(c.Untimed, "line")+" with no time")
	}
	return lines
}

func describeGroups(groups []analyze.FileGroup, mostNamed int, shared folder) (lines []string) {
	for _, group := range groups {
		var names []string
		for _, name := range group.Files {
			names = append(names, shared.shorten(name))
		}
		if group.Count > mostNamed {
			lines = append(lines, fmt.Sprintf("%d paths: %s. The first is %s", group.Count, group.Why, names[0]))
		} else {
			lines = append(lines, strings.Join(names, ", ")+": "+group.Why)
		}
	}
	return lines
}
