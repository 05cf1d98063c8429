// Package analyze gathers evidence from saved logs and objects, has the engine
// judge it, and reports what went wrong on which node, and when.
package analyze

import (
	"cmp"
	"context"
	"hash/maphash"
	"io"
	"runtime"
	"slices"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/internal/objects"
)

// An Analyzer gathers what its inputs show. Their order does not matter.
type Analyzer struct {
	// Progress, if set, hears which input is being read, and how many bytes of
	// all the files are done.
	Progress func(name string, done, total int64)

	settings engine.Settings
	options  Options
	matcher  *logmatch.Matcher
	rules    *logmatch.RuleMatcher
	// runtimeLog serves all the nodes, since its IDs are random.
	runtimeLog logmatch.RuntimeLog
	// lines serves each file in turn.
	lines        logformat.Lines
	severalPaths bool
	// distinctFiles means that no line is in two files.
	distinctFiles bool
	memory        memoryLimit

	nodeIndex
	seen    seenLines
	matches map[Match]int
	// countedEvents holds a hash of each saved event that is among the matches.
	countedEvents map[uint64]bool
	kubeletLines  int
	files         fileLog
	objects       *objects.Set
	warnings      []string
	// sosHosts holds the host of each sosreport, under the name that its path gives.
	sosHosts map[string]string
	// lonePods holds the reasons that a pod's pasted events repeat, where one pod can be the cause.
	lonePods map[catalog.Reason]bool
}

// New returns an Analyzer that has read nothing.
func New(settings engine.Settings, options Options) *Analyzer {
	matcher := catalog.Matcher()
	return &Analyzer{
		settings:      settings,
		options:       options,
		matcher:       matcher,
		rules:         logmatch.NewRuleMatcher(settings.Rules, nil),
		runtimeLog:    logmatch.RuntimeLog{Matcher: matcher},
		memory:        memoryLimit{limit: maxMemory},
		nodeIndex:     nodeIndex{nodes: map[string]*node{}, byShortName: map[string][]*node{}},
		seen:          seenLines{seed: maphash.MakeSeed(), owners: map[int32]*node{}},
		matches:       map[Match]int{},
		countedEvents: map[uint64]bool{},
		files:         fileLog{skipped: fileGroups{}, unread: fileGroups{}},
		objects:       objects.NewSet(),
		sosHosts:      map[string]string{},
		lonePods:      map[catalog.Reason]bool{},
	}
}

// Read reads files, folders and archives, and stdin for the path "-". What is
// damaged goes into the report, and is no error.
func (a *Analyzer) Read(ctx context.Context, stdin io.Reader, paths ...string) error {
	a.severalPaths = len(paths) > 1
	files, err := bundle.NewReader(ctx, visitor{a}, stdin, paths)
	if err != nil {
		return err
	}
	files.Progress, a.distinctFiles = a.Progress, files.Distinct()
	if a.distinctFiles {
		defer runtime.KeepAlive(make([]byte, leastHeap))
	}
	for _, path := range paths {
		used, warned := a.files.used, len(a.warnings)
		repeated, err := files.Read(ctx, path)
		if err != nil {
			return err
		}
		if path == "-" {
			path = bundle.StdinName
		}
		if a.files.used == used && len(a.warnings) == warned && !repeated {
			a.warn(path, "it holds no line of a kubelet's")
		}
	}
	return ctx.Err()
}

// A visitor reads the files of a bundle into an Analyzer.
type visitor struct{ *Analyzer }

func (v visitor) Skip(name, why string)       { v.skip(name, why) }
func (v visitor) Lose(name string, err error) { v.lose(name, err) }

func (v visitor) Journal(file bundle.File, r io.ReaderAt) error {
	s := v.begin(file)
	defer s.end("")
	return s.log.ReadJournal(r, len(v.settings.Rules) > 0)
}

func (v visitor) Content(file bundle.File, r io.Reader) error {
	if err := v.lines.Reset(r); err != nil && file.MayBeLog() {
		return err
	} else if err != nil {
		v.skip(file.Name, "not text")
		return nil
	}
	if file.IsHostname() {
		v.seeHostname(file)
		return nil
	}
	s := v.begin(file)
	reader := v.objects.NewReader(file, s.log, s)
	ofLog := s.log.ReadText(&v.lines, embedded{reader, s})
	ofObjects := reader.End()
	for _, err := range slices.Concat(ofObjects.Lost, ofLog.Lost) {
		v.lose(file.Name, err)
	}
	for _, warning := range ofLog.Warnings {
		v.warn(file.Name, warning)
	}
	s.counts.Objects = reader.Count
	s.end(cmp.Or(ofLog.Skipped, ofObjects.Skipped))
	return nil
}

// embedded reads the lines that are no log: objects, and must-gather's list of the nodes that it skipped.
type embedded struct {
	*objects.Reader
	source *source
}

func (e embedded) TakeFirst(line string) bool {
	return e.Reader.TakeFirst(line) || e.source.seeSkippedNode(line)
}
