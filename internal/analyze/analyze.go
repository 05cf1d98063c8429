// Package analyze reads saved logs of any common form, in flat memory, and
// tells what went wrong on which node, and when.
package analyze

import (
	"bufio"
	"hash/maphash"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// An Analyzer gathers what its inputs show. Their order does not matter.
type Analyzer struct {
	// Progress, if set, hears which input is being read, and how many bytes of
	// all the files are done.
	Progress func(name string, done, total int64)

	settings   engine.Settings
	options    Options
	matcher    *logmatch.Matcher
	rules      *logmatch.RuleMatcher
	fieldNames map[string]fieldName
	// runtimeLog serves all the nodes, since its IDs are random.
	runtimeLog logmatch.RuntimeLog
	// buffer serves each file in turn.
	buffer       *bufio.Reader
	severalPaths bool
	done, total  int64

	previewer previewer
	keeper    keeper

	nodeIndex
	seen         seenLines
	matches      map[Match]int
	kubeletLines int
	files        fileLog
	objects      savedObjects
	warnings     []string
}

// New returns an Analyzer that has read nothing.
func New(settings engine.Settings, options Options) *Analyzer {
	matcher := catalog.Matcher()
	return &Analyzer{
		settings:   settings,
		options:    options,
		matcher:    matcher,
		rules:      logmatch.NewRuleMatcher(settings.Rules, nil),
		fieldNames: indexFieldNames(),
		runtimeLog: logmatch.RuntimeLog{Matcher: matcher},
		buffer:     bufio.NewReaderSize(nil, 512<<10),
		previewer:  previewer{matcher: matcher},
		keeper:     keeper{limit: maxMemory},
		nodeIndex:  nodeIndex{nodes: map[string]*node{}, byShortName: map[string][]*node{}},
		seen:       seenLines{seed: maphash.MakeSeed(), lines: map[uint64]seenLine{}, owners: map[int32]*node{}},
		objects:    newSavedObjects(),
		matches:    map[Match]int{},
		files:      fileLog{skipped: fileGroups{}, unread: fileGroups{}},
	}
}
