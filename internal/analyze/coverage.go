package analyze

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Coverage says what a report rests on, and what it does not.
type Coverage struct {
	Nodes []NodeCoverage `json:"nodes"`
	// From and To are as in a Finding.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// FilesRead counts the files that had something of use, and Files lists the first of them.
	FilesRead int    `json:"filesRead"`
	Files     []File `json:"files"`
	// Skipped are the files that were passed over, and Unread those that could not be read whole.
	Skipped []FileGroup `json:"skipped"`
	Unread  []FileGroup `json:"unread"`
	// Repeated counts the lines that an earlier file had too.
	Repeated int `json:"repeatedLines"`
	// Outside counts the lines that the options left out, and OtherNodes names the first of their nodes.
	Outside    int      `json:"linesLeftOut"`
	OtherNodes []string `json:"nodesLeftOut,omitempty"`
	// Untimed counts the lines that were kept since they have no time to hold against --since and --until.
	Untimed int `json:"untimedLines,omitempty"`
}

// NodeCoverage is what was read of one node. Its name is empty for the lines that give none.
type NodeCoverage struct {
	Name         string `json:"name"`
	From         string `json:"from,omitempty"`
	To           string `json:"to,omitempty"`
	KubeletLines int    `json:"kubeletLines"`
	RuntimeLines int    `json:"runtimeLines"`
	// LogMissing means that the lack of its kubelet's log is among the doubts.
	LogMissing bool `json:"logMissing,omitempty"`
	// GatherPodFailed means that must-gather's own pod did not start on it.
	GatherPodFailed bool `json:"gatherPodFailed,omitempty"`
}

// A File is one that had something of use.
type File struct {
	Name         string `json:"name"`
	KubeletLines int    `json:"kubeletLines"`
	RuntimeLines int    `json:"runtimeLines,omitempty"`
	// OtherLines are the recognised lines of systemd, the kernel and other programs.
	OtherLines int `json:"otherLines,omitempty"`
	Objects    int `json:"objects,omitempty"`
	Repeated   int `json:"repeatedLines,omitempty"`
}

// A FileGroup is the files to which one thing happened. Files lists the first of them.
type FileGroup struct {
	Why   string   `json:"why"`
	Count int      `json:"count"`
	Files []string `json:"files"`
}

const (
	maxFilesListed = 1000
	maxInGroup     = 100
	maxGroups      = 100
	maxWarnings    = 50
)

// A fileLog records what became of each file.
type fileLog struct {
	begun int32
	// used counts the files with any line of interest, and lost the times that something could not be read.
	used, lost      int
	skipped, unread fileGroups
	Coverage
}

type fileGroups map[string]*FileGroup

func (groups fileGroups) add(name, why string) {
	if why = text.Quote(why); groups[why] == nil && len(groups) >= maxGroups {
		why = "other reasons"
	}
	if groups[why] == nil {
		groups[why] = &FileGroup{Why: why}
	}
	group := groups[why]
	if group.Count++; len(group.Files) < maxInGroup {
		group.Files = append(group.Files, text.Quote(name))
	}
}

func (groups fileGroups) sorted() []FileGroup {
	all := []FileGroup{}
	for _, why := range slices.Sorted(maps.Keys(groups)) {
		all = append(all, *groups[why])
	}
	return all
}

func (a *Analyzer) skip(name, why string) { a.files.skipped.add(name, why) }

// lose records that some of an input could not be read.
func (a *Analyzer) lose(name string, err error) {
	a.files.lost++
	a.files.unread.add(name, err.Error())
	a.warn(name, err.Error())
}

func (a *Analyzer) warn(name, problem string) {
	if len(a.warnings) >= maxWarnings {
		return
	}
	if warning := text.Quote(name + ": " + problem); !slices.Contains(a.warnings, warning) {
		a.warnings = append(a.warnings, warning)
	}
}

// inView reports whether the options keep a line, and counts it if they do not.
func (a *Analyzer) inView(host string, at logformat.Moment) bool {
	const mostNamed = 20
	switch files := &a.files; {
	case !a.options.picks(host):
		if len(files.OtherNodes) < mostNamed && !slices.Contains(files.OtherNodes, host) {
			files.OtherNodes = append(files.OtherNodes, strings.Clone(host))
		}
	case !a.options.hasBounds():
		return true
	case at.Time.IsZero():
		files.Untimed++
		return true
	case a.options.covers(at):
		return true
	}
	a.files.Outside++
	return false
}

// begin starts on a file.
func (a *Analyzer) begin(file bundle.File) *source {
	a.files.begun++
	inPath, _ := file.Node()
	file.Host = a.sosHosts[inPath]
	s := &source{Analyzer: a, file: file, id: a.files.begun, counts: File{Name: text.Quote(file.Name)}, outsideBefore: a.files.Outside}
	s.log = logformat.NewReader(file, s)
	a.rules.Restart(s.hit)
	return s
}

// end puts the file into the coverage. skipped, if set, is the reason to give if it had nothing of use.
func (s *source) end(skipped string) {
	file, files := s.counts, &s.files
	s.kubeletLines += file.KubeletLines
	files.Repeated += file.Repeated
	switch {
	case file.KubeletLines+file.RuntimeLines+file.OtherLines+file.Objects > 0:
		files.used++
		// A bundle's many files of objects must not crowd out its logs.
		room := maxFilesListed
		if file.KubeletLines+file.RuntimeLines == 0 {
			room /= 2
		}
		if files.FilesRead++; len(files.Files) < room {
			files.Files = append(files.Files, file)
		}
	case file.Repeated > 0:
		files.used++
		s.skip(s.file.Name, "all its lines are in another file too")
	case files.Outside > s.outsideBefore:
		files.used++
		s.skip(s.file.Name, "all its lines are left out by --node, --since or --until")
	default:
		s.skip(s.file.Name, cmp.Or(skipped, "no line of a kubelet's or a runtime's"))
		if host, _ := s.file.Node(); host != "" && s.file.IsKubeletLog() && s.options.picks(host) {
			s.node(host).mention.emptyLog = true
		}
	}
}

func (a *Analyzer) coverage(nodes []*node) Coverage {
	c := a.files.Coverage
	c.Nodes, c.Files = []NodeCoverage{}, append([]File{}, c.Files...)
	slices.SortStableFunc(c.Files, func(a, b File) int { return min(a.Objects, 1) - min(b.Objects, 1) })
	c.Skipped, c.Unread = a.files.skipped.sorted(), a.files.unread.sorted()
	c.OtherNodes = nil
	for _, host := range slices.Sorted(slices.Values(a.files.OtherNodes)) {
		c.OtherNodes = append(c.OtherNodes, text.Quote(host))
	}
	var whole span
	for _, n := range nodes {
		whole.join(n.span)
		c.Nodes = append(c.Nodes, NodeCoverage{
			Name: n.name, From: n.span.first.String(), To: n.span.last.String(), KubeletLines: n.kubeletLines, RuntimeLines: n.runtimeLines,
			LogMissing: n.logMissing, GatherPodFailed: n.mention.skipped && !n.mention.windows,
		})
	}
	c.From, c.To = whole.first.String(), whole.last.String()
	return c
}
