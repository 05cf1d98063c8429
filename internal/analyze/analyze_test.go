package analyze

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logformat"
)

const (
	uid     = "11111111-2222-3333-4444-555555555555"
	refusal = "failed to create container for [kubepods besteffort pod" + uid + "] : Delegation not available for unit type"
	healthy = "I0102 03:00:00.000000 7 kubelet.go:1] Starting kubelet\n"
)

func fault(clock string) string {
	return "E0102 " + clock + `.000000 7 pod_workers.go:190] Error syncing pod ` + uid + ` ("web_shop(` + uid + `)"), skipping: failed to ensure that the pod: ` +
		uid + " cgroups exist and are correctly applied: " + refusal + "\n"
}

func plainLog() string { return healthy + fault("03:04:05") + fault("03:04:17") }

func prefixed(prefix, log string) (out string) {
	for line := range strings.Lines(log) {
		out += prefix + line
	}
	return out
}

func analyse(t testing.TB, content string) Report { return analyseWith(t, Options{}, content) }

func analyseWith(t testing.TB, options Options, content string) Report {
	a := New(engine.DefaultSettings(), options)
	if err := a.Read(t.Context(), strings.NewReader(content), "-"); err != nil {
		t.Fatal(err)
	}
	return a.Report()
}

// folder writes files, and returns where.
func folder(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func analysePaths(t testing.TB, paths ...string) Report {
	a := New(engine.DefaultSettings(), Options{})
	if err := a.Read(t.Context(), nil, paths...); err != nil {
		t.Fatal(err)
	}
	return a.Report()
}

func summary(r Report) (s string) {
	for _, f := range r.Findings {
		s += fmt.Sprintf("%s %s %v %d;", f.Node, f.Reason, f.Pods, f.Lines)
	}
	return s
}

func pack[W io.WriteCloser](content string, open func(io.Writer) (W, error)) string {
	var packed bytes.Buffer
	w, _ := open(&packed)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return packed.String()
}

func gzipped(content string) string {
	return pack(content, func(w io.Writer) (*gzip.Writer, error) { return gzip.NewWriter(w), nil })
}

func tarred(files map[string]string) string {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), ModTime: time.Now()})
		_, _ = io.WriteString(w, files[name])
	}
	_ = w.Close()
	return archive.String()
}

func zipped(files map[string]string) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		member, _ := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
		_, _ = io.WriteString(member, files[name])
	}
	_ = w.Close()
	return archive.String()
}

func TestPackagingChangesNothing(t *testing.T) {
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
		return func(s string) string {
			encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n"))
			return encoded
		}
	}
	for node, log := range map[string]string{
		"":   plainLog(),
		"n1": prefixed("Jan 02 03:04:05 n1 kubelet[7]: ", plainLog()),
		"n2": prefixed("2030-01-02T03:04:05+0100 n2 hyperkube[7]: ", plainLog()),
		"n3": prefixed("Jan  2 03:04:05.123456 n3 kubenswrapper[7]: ", plainLog()),
		"n4": prefixed("Wed 2030-01-02 03:04:05 UTC n4 k3s[7]: ", plainLog()),
		"n5": prefixed("[  123.456789] n5 microk8s.daemon-kubelite[7]: ", plainLog()),
		"n6": prefixed("janv. 02 03:04:05 n6 origin-node[7]: ", plainLog()),
	} {
		for name, change := range map[string]func(string) string{
			"as it is":    func(s string) string { return s },
			"CRLF":        func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
			"CR":          func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
			"hard spaces": func(s string) string { return strings.ReplaceAll(s, " ", "\u00a0") },
			"BOM":         func(s string) string { return "\ufeff" + s },
			"UTF-16":      utf16(unicode.LittleEndian, unicode.UseBOM),
			"UTF-16 BE":   utf16(unicode.BigEndian, unicode.UseBOM),
			"colour":      func(s string) string { return prefixed("\x1b[0;1;31m", strings.ReplaceAll(s, "\n", "\x1b[0m\n")) },
			"a title":     func(s string) string { return "-- Logs begin at Mon --\nName: the ticket\n\n" + s },
			"indented":    func(s string) string { return prefixed("    ", s) },
			"cut off":     func(s string) string { return s + s[strings.Index(s, "\n")+1:][:300] },
			"no newline":  func(s string) string { return strings.TrimSuffix(s, "\n") },
			"gzip":        gzipped,
			"truncated":   func(s string) string { return strings.Repeat("\x00", 2*logformat.MaxLine) + s },
			"a crash":     func(s string) string { return strings.Replace(s, "\n", strings.Repeat("\x00", 5000), 1) },
			"zip":         func(s string) string { return zipped(map[string]string{`logs\kubelet.log`: s}) },
			"xz":          func(s string) string { return pack(s, xz.NewWriter) },
			"zstd": func(s string) string {
				return pack(s, func(w io.Writer) (*zstd.Encoder, error) { return zstd.NewWriter(w) })
			},
		} {
			report := analyse(t, change(log))
			if got, want := summary(report), node+" DelegationMismatch [shop/web] 2;"; got != want || report.Incomplete || len(report.Matches) != 1 {
				t.Errorf("%s, %s: got %q, with %v", node, name, got, report.Matches)
			}
		}
	}
}

func TestTimeline(t *testing.T) {
	report := analyse(t, fault("09:00:00")+plainLog()+fault("03:09:00"))
	if f := report.Findings; len(f) != 2 || f[0].When() != "Jan 02 03:04:05 to Jan 02 03:09:00 (4m, 3 lines), not seen to end" || f[1].From != "Jan 02 09:00:00" {
		t.Errorf("got %+v", f)
	}
}

func TestLoneLinesAreCountedAndNotConcludedFrom(t *testing.T) {
	refused := func(second int) string {
		return fmt.Sprintf("E0102 03:%02d:%02d.000000 7 generic.go:1] GenericPLEG: dial unix /run/crio/crio.sock: connect: connection refused\n", second/60, second%60)
	}
	var blips, outage string
	for i := range 20 {
		blips, outage = blips+refused(i*100), outage+refused(i*3)
	}
	if report := analyse(t, blips); summary(report) != "" || report.Matches[0] != (Match{catalog.RuntimeUnavailable, evidence.NodeScope, 20}) {
		t.Errorf("got %+v", report)
	}
	if got := summary(analyse(t, outage)); got != " RuntimeUnavailable [] 20;" {
		t.Errorf("got %s", got)
	}
}

func TestPastedEvents(t *testing.T) {
	const message = "unable to ensure pod container exists: " + refusal
	for text, want := range map[string]string{
		"NAMESPACE  LAST SEEN  TYPE  REASON  OBJECT  MESSAGE\nshop  4s  Warning  FailedCreatePodContainer  pod/web  " + message:                " DelegationMismatch [shop/web] 1;",
		"Name:  web\nNamespace:  shop\nNode:  n1/10.0.0.1\nEvents:\n  Warning  FailedCreatePodContainer  4s (x9 over 2m)  kubelet  " + message: "n1 DelegationMismatch [shop/web] 1;",
		"2m  3m  9  web.15a  Pod  Warning  FailedCreatePodContainer  kubelet, n1  " + message:                                                  "n1 DelegationMismatch [web.15a] 1;",
		"Name:  n1\nRoles:  worker\nEvents:\n  Warning  DBusUnresponsive  1m  nodeagent  D-Bus does not answer":                                "n1 DBusUnresponsive [] 1;",
		"Name:  web\nContainers:\n  c:\n    Command:\n      " + fault("03:04:05") + "Events:\n  Normal  Pulled  1s  kubelet  done":             "",
		"  Warning  Unhealthy  1s  kubelet  Liveness probe failed: it says\n" + message:                                                        "",
	} {
		if report := analyse(t, text+"\n"); summary(report) != want || report.KubeletLines == 0 {
			t.Errorf("got %q from %d lines, for\n%s", summary(report), report.KubeletLines, text)
		}
	}
}

func TestQuotedFaultsAreNotBelieved(t *testing.T) {
	for _, log := range []string{
		prefixed("Jan 02 03:04:05 n1 myapp[9]: ", fault("03:04:05")),
		"E0102 03:04:05.000000 7 kuberuntime_manager.go:1] container &Container{Name:c,Command:[\n" + fault("03:04:05") + "],TerminationMessagePolicy:File} start failed\n",
		prefixed("Jan 02 03:04:05 n1 kubelet[7]: ", "I0102 03:04:05.000000 7 prober.go:1] \"Probe failed\" output=<\n\t"+fault("03:04:05")+" >\n"),
		fmt.Sprintf(`{"MESSAGE":%q,"_SYSTEMD_UNIT":"myapp.service","SYSLOG_IDENTIFIER":"kubelet"}`+"\n", fault("03:04:05")),
	} {
		if report := analyse(t, healthy+log); summary(report) != "" {
			t.Errorf("got %s for\n%s", summary(report), log)
		}
	}
}

func TestBundlesAreGroupedByNode(t *testing.T) {
	files := map[string]string{
		"must-gather/x/nodes/w1.example.org/w1.example.org_logs_kubelet.gz": gzipped(prefixed("Jan 02 03:04:05 w1 kubenswrapper[7]: ", plainLog())),
		"must-gather/x/host_service_logs/masters/kubelet_service.log":       prefixed("Jan 02 03:04:05 m1 hyperkube[7]: ", healthy) + prefixed("Jan 02 03:04:05 m2 hyperkube[7]: ", plainLog()),
		"must-gather/x/namespaces/shop/pods/web/logs/current.log":           plainLog(),
		"must-gather/x/timestamp":                                           "\x00\x01\x02",
		"sosreport-w2-2030-01-02-abc/sos_commands/kubelet/log":              plainLog(),
		"sosreport-w2-2030-01-02-abc/var/log/other.log":                     "Delegation not available for unit type\n",
	}
	const want = "m2 DelegationMismatch [shop/web] 2;w1.example.org DelegationMismatch [shop/web] 2;w2 DelegationMismatch [shop/web] 2;"
	for _, report := range []Report{analysePaths(t, folder(t, files)), analyse(t, gzipped(tarred(files))), analyse(t, zipped(files))} {
		if got := summary(report); got != want || len(report.Warnings) > 0 {
			t.Errorf("got %s, with %v", got, report.Warnings)
		}
	}
}

func TestWhatCannotBeReadIsSaid(t *testing.T) {
	deep := plainLog()
	for range bundle.MaxNesting + 1 {
		deep = gzipped(deep)
	}
	packed := gzipped(plainLog() + strings.Repeat(healthy, 5000))
	for content, want := range map[string]string{
		deep:                                   "packed more than 6 times",
		packed[:len(packed)-20]:                "the rest cannot be read",
		"PK\x03\x04 and so on":                 "zip archive",
		strings.Repeat("\x00\x7f\x00\x00", 99): "neither text nor a journal",
		`{"MESSAGE":null,"_SYSTEMD_UNIT":"kubelet.service"}` + "\n": "run it with --all",
	} {
		if report := analyse(t, content); !report.Incomplete || !strings.Contains(fmt.Sprint(report.Warnings), want) {
			t.Errorf("got %+v, want %s", report, want)
		}
	}
	for _, content := range []string{"", "hello\n", "I0102 03:04:05.000000 1 controller.go:1] synced\n"} {
		if report := analyse(t, content); report.KubeletLines != 0 {
			t.Errorf("%q has %d kubelet lines", content, report.KubeletLines)
		}
	}
}

func FuzzInput(f *testing.F) {
	f.Add(prefixed("Jan 02 03:04:05 n1 kubelet[7]: ", plainLog()))
	f.Add("Name: a\nRoles: b\nConditions:\n  Ready True\nEvents:\n  Warning A 1d2h (x2 over 3m) kubelet, n " + refusal)
	f.Add("__CURSOR=1\n_SYSTEMD_UNIT=kubelet.service\nMESSAGE\n\x02\x00\x00\x00\x00\x00\x00\x00hi\n\n{\"MESSAGE\":[104]}")
	f.Add(runtimeFailure(0, "web"))
	f.Add(every(5*time.Second, 10*time.Second, noNetwork, cannotRegister, unheardOf("web")))
	for _, export := range exports(storeRecords(plainLog())) {
		f.Add(export)
	}
	files := map[string]string{"nodes/n1/kubelet.log": plainLog(), "b.log": plainLog()}
	for _, packed := range []string{tarred(files), zipped(files), gzipped(plainLog()), pack(plainLog(), xz.NewWriter), sparseTar(1<<20, plainLog())} {
		f.Add(packed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		// A sparse member may take long and still be within the limit.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		a := New(engine.DefaultSettings(), Options{})
		_ = a.Read(ctx, strings.NewReader(content), "-")
		report := a.Report()
		all := fmt.Sprint(report.Summary, report.Warnings, report.Coverage.Nodes, report.Coverage.Skipped, report.Coverage.Unread)
		for _, f := range slices.Concat(report.Findings, report.Notices) {
			all += fmt.Sprint(f.Message, f.Node, f.Pods, f.Evidence, f.Quotes)
		}
		if strings.ContainsAny(all, "\x1b\n\r") {
			t.Errorf("got %q", all)
		}
		if report.Verdict == OK && (report.KubeletLines == 0 || report.Incomplete) {
			t.Errorf("an all-clear rests on nothing: %+v", report)
		}
	})
}

func TestTheRuntimesDeathsAreReadFromSystemdsLinesAlone(t *testing.T) {
	deaths := func(program string, count int) (log string) {
		for i := range count {
			log += fmt.Sprintf("Jan 02 03:%02d:00 n1 %s: crio.service: Failed with result 'watchdog'.\n", 2*i, program)
		}
		return log
	}
	for log, want := range map[string]string{
		deaths("systemd[1]", 1): "RuntimeDied",
		deaths("systemd[1]", 3): "RuntimeCrashLooping RuntimeDied",
		deaths("kubelet[7]", 3): "",
	} {
		var got []string
		report := analyse(t, log+"Jan 02 03:09:00 n1 kubelet[7]: I0102 03:09:00.000000 7 kubelet.go:1] Started\n")
		for _, f := range slices.Concat(report.Findings, report.Notices) {
			got = append(got, string(f.Reason))
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("got %q, want %q, from\n%s", got, want, log)
		}
	}
}
