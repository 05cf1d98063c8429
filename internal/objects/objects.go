// Package objects reads Kubernetes objects from YAML, JSON, and the tables and
// descriptions that kubectl prints.
package objects

import (
	"errors"
	"fmt"
	"hash/maphash"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/text"
)

// The limits on objects. The API server stores none of over 1.5 MiB.
const (
	maxObjectValues = 200_000
	templateMemory  = 64 << 20
)

var (
	errObjectTooLarge = fmt.Errorf("it is over the limit of %d MiB or %d values", logformat.MaxValue>>20, maxObjectValues)
	errCutOff         = errors.New("its status is missing or cut off, as by a wrapped line: save it again with 'kubectl get -o yaml'")
	errTab            = errors.New("a tab indents that line, which YAML forbids: save it again with 'kubectl get -o yaml'")
	errForgedDump     = errors.New("a pod's log imitates the dump around it, so no object is believed: dump with --output-directory")
)

// A Set gathers the objects of all the files.
type Set struct {
	// Dated holds those from YAML and JSON. Pasted holds those from kubectl's
	// tables and descriptions, which give only ages, counted back from a made-up time.
	Dated, Pasted *cluster.Snapshot
	Count         int
	PodsListed    bool
	// Gathered is when a must-gather began.
	Gathered time.Time
	// Forged means that a pod's log has passed for a part of a dump.
	Forged bool
}

var pastedAt = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// NewSet returns an empty Set.
func NewSet() *Set {
	options := cluster.Options{Saved: true, TemplateBytes: templateMemory}
	return &Set{Dated: cluster.NewSnapshot(options), Pasted: cluster.NewSnapshot(options)}
}

// A Handler is told of events and conditions, whose words patterns can match. It also bounds the memory.
type Handler interface {
	SavedEvent(*corev1.Event)
	PastedEvent(Event)
	// PastedCondition takes a row of 'describe node'.
	PastedCondition(node string, c corev1.NodeCondition)
	// RoomForObject gives an error once no more may be kept.
	RoomForObject() error
}

// A Reader adds the objects of one file to a Set. It is the logformat.Embedded of that file's log.
type Reader struct {
	// Count is the number of objects that it has added.
	Count int

	set     *Set
	file    bundle.File
	log     *logformat.Reader
	handler Handler
	outcome logformat.Outcome

	yaml     *yamlDocument
	describe describeState
	table    tableState
	// sawLog means that the file has had a line of a log.
	sawLog bool
	// podLogEnd is the mark that will end the pod's log that is being passed over.
	podLogEnd string
	// podLogs holds the hash of the end mark of each pod's log so far.
	podLogs map[uint64]bool
	seed    maphash.Seed
	// onlyPodLogs is for the file that --output-directory makes of each pod's logs.
	onlyPodLogs bool
	// stopped means that the rest of the file is passed over.
	stopped bool
	// failed counts the objects that could not be read, and failure is about the first.
	failed  int
	failure error
}

// NewReader returns a Reader for the text that log reads.
func (s *Set) NewReader(file bundle.File, log *logformat.Reader, handler Handler) *Reader {
	return &Reader{set: s, file: file, log: log, handler: handler}
}

// line is the number of the line being read.
func (t *Reader) line() int { return t.log.Lines().Number() }

// TakeFirst takes the lines of objects in YAML and JSON. None reaches the readers
// of logs, since a pod can say anything in its commands and annotations.
func (t *Reader) TakeFirst(line string) bool {
	t.sawLog = t.sawLog || t.log.SawLog()
	switch {
	case t.seeDumpMark(line):
		t.endYAML()
		return true
	case t.stopped, t.seeTerminationMessage(line), t.yaml != nil && t.continueYAML(line):
		return true
	case t.line() == 1 && path.Base(t.file.Member) == "timestamp":
		t.seeGatherTime(line)
		return false
	case t.startYAML(line), t.readJSONObjects(line):
		return true
	}
	return t.podLogs != nil || namedAsYAML(t.file.Member)
}

// TakeLast takes the lines of kubectl's descriptions and tables.
func (t *Reader) TakeLast(line string) bool {
	return t.seeDescribed(line) || t.seeEvent(line) || t.seeTable(line)
}

func namedAsYAML(name string) bool {
	return strings.HasSuffix(name, ".yaml") || strings.HasSuffix(name, ".yml")
}

// seeGatherTime reads the file in which 'oc adm inspect' and must-gather note their start.
func (t *Reader) seeGatherTime(line string) {
	stamp, _, _ := strings.Cut(line, " m=")
	if at, err := time.Parse("2006-01-02 15:04:05.999999999 -0700 MST", stamp); err == nil && at.After(t.set.Gathered) {
		t.set.Gathered = at
	}
}

// seeDumpMark takes the pods' logs in 'kubectl cluster-info dump', with the marks
// around them. A pod can print its own end mark, but kubectl then prints it again.
func (t *Reader) seeDumpMark(line string) bool {
	const start, end = "==== START logs for container ", "==== END logs for container "
	if container, starts := strings.CutPrefix(line, start); starts && t.podLogEnd == "" {
		t.outcome.Skipped, t.podLogEnd = bundle.PodsLog, end+container
		if t.podLogs == nil {
			t.podLogs, t.seed = map[uint64]bool{}, maphash.MakeSeed()
			t.onlyPodLogs = t.line() == 1
		}
		return true
	}
	if t.podLogs == nil {
		return false
	}
	if t.onlyPodLogs || t.set.Forged {
		t.stopped = true
		return true
	}
	// A log need not end with a line break.
	at := strings.LastIndex(line, end)
	if at < 0 {
		return t.podLogEnd != ""
	}
	mark := line[at:]
	hash := maphash.String(t.seed, mark)
	// kubectl dumps kube-system twice where that is the current namespace.
	if t.podLogs[hash] && !strings.Contains(mark, " of pod kube-system/") {
		t.set.Forged, t.stopped = true, true
		t.outcome.Lost = append(t.outcome.Lost, errForgedDump)
	}
	if mark == t.podLogEnd {
		t.podLogs[hash], t.podLogEnd = true, ""
	}
	return true
}

// failObject notes an object that cannot be read.
func (t *Reader) failObject(line int, err error) {
	if t.failed++; t.failure == nil {
		t.failure = fmt.Errorf("the object at line %d cannot be read: %s", line, text.Clip(err.Error(), 200))
	}
}

// End adds the object that the file ends in, and says what could not be read.
func (t *Reader) End() logformat.Outcome {
	t.endYAML()
	t.EndDescription()
	if t.failed > 1 {
		t.failure = fmt.Errorf("%w; nor can %d more", t.failure, t.failed-1)
	}
	if t.failure != nil {
		t.outcome.Lost = append(t.outcome.Lost, t.failure)
	}
	return t.outcome
}

const otherObjects = "no node, pod, event or workload"

func (t *Reader) countObject() {
	t.Count++
	t.set.Count++
}
