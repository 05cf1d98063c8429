package analyze

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/logformat"
)

func TestErrorsPastTheLimitOnMemoryLeaveADoubt(t *testing.T) {
	runtime.GC() // The live heap is known only after one.
	a := New(engine.DefaultSettings(), Options{})
	a.memory.limit = 1
	_ = a.Read(t.Context(), strings.NewReader(strings.Repeat("E0102 03:00:00.000000 7 kubelet.go:1] Unheard of\n", 2000)), "-")
	if report := a.Report(); report.Verdict != Unknown || !strings.Contains(fmt.Sprint(report.Warnings), "GiB of memory") {
		t.Errorf("got %s, with %v", report.Summary, report.Warnings)
	}
}

func TestMemoryIsFlat(t *testing.T) {
	held := func(lines int) uint64 {
		r, w := io.Pipe()
		go func() {
			for i := range lines {
				at := time.Unix(int64(i)*100, 0).UTC().Format(time.RFC3339)
				_, _ = fmt.Fprintf(w, "%s n%d kubelet[7]: %s", at, i%3, strings.ReplaceAll(fault("03:04:05"), "web_", fmt.Sprint("web", i, "_")))
			}
			_, _ = io.WriteString(w, strings.Repeat("x", 3*logformat.MaxLine))
			_ = w.Close()
		}()
		a := New(engine.DefaultSettings(), Options{})
		_ = a.Read(t.Context(), r, "-")
		var stats runtime.MemStats
		runtime.GC()
		if runtime.ReadMemStats(&stats); a.Report().Matches[0].Count != lines {
			t.Errorf("got %v", a.Report().Matches)
		}
		return stats.HeapAlloc
	}
	if few, many := held(2000), held(20000); many > few+256<<10 {
		t.Errorf("it holds %d bytes, and %d after ten times the lines", few, many)
	}
}
