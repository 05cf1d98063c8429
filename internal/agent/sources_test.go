//go:build linux

package agent

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/metrics"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/source"
)

// A newPod is a source that shows a pod which has only just been found to lack its cgroup.
type newPod struct{ source.Source }

func (newPod) Fill(e *evidence.Evidence) {
	e.Cgroups.Missing = map[string]evidence.Streak{"uid": {Since: time.Now(), Looks: 1}}
}

// inotify tells nothing of a write through a link in another folder, as it tells nothing of journald's through memory.
func TestTheLogIsPolledWhileANewPodLacksItsCgroup(t *testing.T) {
	root := t.TempDir()
	file, err := os.Create(filepath.Join(t.TempDir(), "elsewhere"))
	if err == nil {
		defer file.Close()
		err = os.Link(file.Name(), filepath.Join(root, "kubelet.log"))
	}
	if err != nil {
		t.Fatal(err)
	}
	s := newSources(source.Options{HostRoot: root, KubeletLog: "/kubelet.log"}, engine.DefaultSettings(), nil, metrics.New("", remedy.Off), func() {})
	s.all = []source.Source{s.log, newPod{}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { s.log.Run(t.Context()) })
	const line = "E0101 00:00:00.000000 1 generic.go:1] GenericPLEG: dial unix /run/containerd/containerd.sock: connect: connection refused\n"
	began := time.Now()
	for lines := 1; lines <= 4; lines++ {
		if _, err := file.WriteString(line); err != nil {
			t.Fatal(err)
		}
		for e := s.read(); len(e.Log.Series) == 0 || e.Log.Series[0].Lines < lines; e = s.read() {
			if time.Sleep(5 * time.Millisecond); time.Since(began) >= source.Period {
				t.Fatalf("line %d waits for the usual look", lines)
			}
		}
	}
}
