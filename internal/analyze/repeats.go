package analyze

import (
	"hash/maphash"
	"strings"

	"github.com/nodeagent/nodeagent/internal/logformat"
)

// These bound the lines that are remembered, to tell when another file has them too.
// Routine lines only add to a count, so they stop first.
const (
	maxSeen        = 200_000
	maxSeenRoutine = 100_000
)

// seenLines makes a line that is in two files count once. One that a single file repeats counts each time.
type seenLines struct {
	seed  maphash.Seed
	lines seenTable
	// overflowed means that some lines were not remembered.
	overflowed bool
	// owners holds the files that name no node. With each is the node whose lines it shares, if any.
	owners map[int32]*node
}

type seenLine struct {
	// file is the last that had the line, and inFile how often it did. most is the most in any file.
	file         int32
	inFile, most int32
}

// repeated reports whether an earlier file had the line, under this name for the node or another.
func (s *source) repeated(n *node, line string, at logformat.Moment, recognised bool) bool {
	if s.distinctFiles || !s.severalPaths && s.file.Member == "" {
		return false
	}
	seen, file := &s.seen, s.id
	hash, stamped := seen.hash(line, at)
	// A key is the line's hash, moved by a different amount for each node.
	keyFor := func(n *node) uint64 { return hash + uint64(n.id)*0x9e3779b97f4a7c15 }
	entry := seen.lines.find(keyFor(n))
	known := entry != nil
	if !known {
		entry = &seenLine{}
	}
	if entry.file != file {
		entry.file, entry.inFile = file, 0
	}
	entry.inFile++
	before := entry.most
	entry.most = max(entry.most, entry.inFile)
	if n.name == "" && seen.owners[file] == nil {
		seen.owners[file] = nil // This lists the file.
	}
	for _, other := range s.aliases(n) {
		theirs := seen.lines.find(keyFor(other))
		// With no stamp and no name, the same words may well be another node's.
		if theirs == nil || theirs.file == file || !stamped && (n.name == "" || other.name == "") {
			continue
		}
		before = max(before, theirs.most)
		if n.name == "" {
			seen.owners[file] = other
		} else if other.name == "" {
			seen.owners[theirs.file] = n
		}
	}
	switch {
	case known:
	case seen.lines.count < maxSeenRoutine, recognised && seen.lines.count < maxSeen:
		seen.lines.add(keyFor(n), *entry)
	default:
		seen.overflowed = true
	}
	return entry.inFile <= before
}

// hash goes by the line's own stamp where it has one, since each file can give the time in its own zone.
func (s *seenLines) hash(record string, at logformat.Moment) (hash uint64, stamped bool) {
	line, _, _ := strings.Cut(record, "\n")
	line = strings.TrimSpace(line)
	hash = maphash.String(s.seed, line)
	if logformat.HasOwnStamp(line) {
		return hash, true
	}
	// One of the files may have given no year.
	_, month, day := at.Time.Date()
	hour, minute, second := at.Time.Clock()
	return hash ^ maphash.Comparable(s.seed, [...]int{int(month), day, hour, minute, second}), false
}

// ownerOfUnnamed returns the node with which every file that names none shares its lines, or nil.
func (s *seenLines) ownerOfUnnamed() (owner *node) {
	for _, n := range s.owners {
		if n == nil || owner != nil && n != owner {
			return nil
		}
		owner = n
	}
	return owner
}
