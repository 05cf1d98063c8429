package analyze

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/text"
)

func TestTheNumberOfCoresChangesNoReport(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var log strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&log, "I0102 03:00:%02d.%06d 7 kubelet.go:1] \"SyncLoop\" n=%[2]d\r\n", i%60, i)
		switch i % 500 {
		case 1:
			log.WriteString(fault(fmt.Sprintf("03:04:%02d", i/100)))
		case 2:
			log.WriteString("I0102 03:00:00.000000 7 prober.go:1] \"Probe failed\" output=<\n\t" + fault("04:00:00") + " >\n")
		case 3:
			log.WriteString(`{"ts":1704164645000,"caller":"kubelet/kubelet.go:1","msg":"Unheard of","err":"x"}` + "\n\x00\x00\n")
		}
	}
	const entry = "__CURSOR=1\n_SYSTEMD_UNIT=kubelet.service\nMESSAGE\n\x03\x00\x00\x00\x00\x00\x00\x00a\nb\n\n"
	files := map[string]string{
		"nodes/a/kubelet.log":    log.String(),
		"nodes/a/kubelet.log.gz": gzipped(log.String()),
		"nodes/b/journal":        prefixed("Jan 02 03:04:05 b kubelet[7]: ", log.String()[:60_000]) + strings.Repeat("x", 2*MaxLine),
		"nodes/c/kubelet.gz":     gzipped(log.String())[:9000],
		"nodes/d/kubelet.export": strings.Repeat(entry, 2000),
	}
	for name, content := range networkForms() {
		files[fmt.Sprint("objects/", name)] = content + strings.Repeat("\n", 3*batchSize)
	}
	for _, content := range []string{gzipped(tarred(files)), zipped(files)} {
		reports := map[int]string{}
		for _, cores := range []int{1, 4} {
			runtime.GOMAXPROCS(cores)
			report := analyse(t, content)
			printed, err := json.MarshalIndent(report, "", " ")
			if reports[cores] = string(printed); err != nil || len(report.Findings) < 3 || report.KubeletLines < 6000 {
				t.Fatal(report.Summary, err)
			}
		}
		if diff := cmp.Diff(reports[1], reports[4]); diff != "" {
			t.Error(diff)
		}
	}
}

func TestOtherCoresHelpToTheEndOfAFile(t *testing.T) {
	const line, count = `I0102 03:00:00.000000 7 kubelet.go:1] "SyncLoop"`, 50_000
	a := New(engine.DefaultSettings(), Options{})
	a.buffer.Reset(text.Decode(strings.NewReader(strings.Repeat(line+"\n", count))))
	lines := newLineReader(a.buffer, nil)
	lines.ahead = &a.previewer
	defer a.previewer.stop()
	previewed := 0
	for _, ok := lines.next(); ok; _, ok = lines.next() {
		if lines.preview.text == line {
			previewed++
		}
		lines.preview = preview{}
	}
	if previewed != count {
		t.Errorf("%d of %d lines were previewed", previewed, count)
	}
}

func TestANodeThatWasPutAsideLosesNothing(t *testing.T) {
	const nodes = 40
	files := map[string]string{}
	for i := range nodes {
		files[fmt.Sprintf("early/nodes/n%d/kubelet.log", i)] = fault("03:04:05")
		files[fmt.Sprintf("late/nodes/n%d/kubelet.log", i)] = fault("03:04:17")
	}
	a := New(engine.DefaultSettings(), Options{})
	if err := a.Read(t.Context(), nil, folder(t, files)); err != nil || len(a.keeper.unpacked) > nodes/2 {
		t.Fatalf("%d nodes were not put aside: %v", len(a.keeper.unpacked), err)
	}
	found := a.Report().Findings
	for _, f := range found {
		if f.Lines != 2 || f.span.length() != 12*time.Second || !strings.Contains(f.Quotes[0].Place, "early") {
			t.Errorf("got %+v", f)
		}
	}
	if len(found) != nodes {
		t.Errorf("got %d findings", len(found))
	}
}

func TestErrorsPastTheLimitOnMemoryLeaveADoubt(t *testing.T) {
	runtime.GC() // The live heap is known only after one.
	a := New(engine.DefaultSettings(), Options{})
	a.keeper.limit = 1
	_ = a.Read(t.Context(), strings.NewReader(strings.Repeat("E0102 03:00:00.000000 7 kubelet.go:1] Unheard of\n", 2000)), "-")
	if report := a.Report(); report.Verdict != Unknown || !strings.Contains(fmt.Sprint(report.Warnings), "GiB of memory") {
		t.Errorf("got %s, with %v", report.Summary, report.Warnings)
	}
}
