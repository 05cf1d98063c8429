package kubeletlog

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

const header = "E0102 03:04:05.678901     415 pod_workers.go:190] "

var stamp = time.Date(0, 1, 2, 3, 4, 5, 678901000, time.UTC)

func TestSyncErrorsParseTheSameInEveryFormat(t *testing.T) {
	web := Pod{"shop", "web-1", "u-1"}
	klog := func(format Format, err string, pod Pod) Record {
		return Record{format, 'E', stamp, "415", "pod_workers.go", SyncMessage, err, pod}
	}
	asJSON := Record{JSON, 'E', time.UnixMilli(1700000000123).UTC(), "", "pod_workers.go", SyncMessage, `no "x"`, web}
	for text, want := range map[string]Record{
		header + `Error syncing pod u-1 ("web-1_shop(u-1)"), skipping: no "x"`:                   klog(Klog, `no "x"`, web),
		header + `Error syncing pod u-1, skipping: no`:                                           klog(Klog, "no", Pod{UID: "u-1"}),
		header + `"Error syncing pod, skipping" err="no \"x\"" pod="shop/web-1" podUID=u-1`:      klog(Structured, `no "x"`, web),
		header + `"Error syncing pod, skipping" n=[a b] err="no" pod="shop/web-1" podUID="u-1"`:  klog(Structured, "no", web),
		header + `"Error syncing pod, skipping" err="a\" pod=\"x/y" pod="shop/web-1" podUID=u-1`: klog(Structured, `a" pod="x/y`, web),
		header + `"Error syncing pod, skipping" err="cut \"off\`:                                 klog(Structured, `cut "off`, Pod{}),

		header + "\"Error syncing pod, skipping\" err=<\n\tone\n\ttwo\n > pod=\"shop/web-1\" podUID=u-1": klog(Structured, "one\ntwo", web),

		`{"ts":1700000000123,"caller":"kubelet/pod_workers.go:9","msg":"Error syncing pod, skipping","err":"no \"x\"","pod":{"name":"web-1","namespace":"shop"},"podUID":"u-1"}`: asJSON,
		`{"ts":1700000000123,"caller":"pod_workers.go:9","msg":"Error syncing pod, skipping","err":"no \"x\"","pod":"shop/web-1","podUID":"u-1","kind":7}`:                       asJSON,
		`{"ts":1700000000123,"caller":"pod_workers.go:9","msg":"Error syncing pod u-1 (\"web-1_shop(u-1)\"), skipping: no \"x\"\n"}`:                                             asJSON,
	} {
		got, ok := Parse(text)
		if diff := cmp.Diff(want, got); !ok || diff != "" || !got.IsSyncError() {
			t.Errorf("%s\n%s", text, diff)
		}
	}
}

func TestOtherRecordsAreNotSyncErrors(t *testing.T) {
	for _, body := range []string{
		`"Probe failed" output="Error syncing pod u, skipping: no"`,
		`exec failed: Error syncing pod u, skipping: no`,
		`"Error syncing pod, skipping" is what it said`,
	} {
		if got, ok := Parse(header + body); !ok || got.IsSyncError() {
			t.Errorf("%s: got %+v", body, got)
		}
	}
}

func TestLoggedEvents(t *testing.T) {
	got, _ := Parse(header + `"Event occurred" object="shop/web-1" kind="Pod" type="Warning" message="it broke"`)
	if got.Err != "it broke" || got.Pod != (Pod{"shop", "web-1", ""}) {
		t.Errorf("got %+v", got)
	}
}

func TestParseRejectsOtherText(t *testing.T) {
	for _, text := range []string{"", "E0102", "\t" + header + "x", "X" + header[1:], "E0102 03:04:05.678901 and so on [1]", `{"a":1}`, `{"ts":1,"msg":"cut`} {
		if got, ok := Parse(text); ok {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func TestHasHeaderChecksEveryByte(t *testing.T) {
	if !HasHeader(header) {
		t.Fatal("a header is refused")
	}
	for i := range headerShape {
		for _, wrong := range []string{"/", ";"} { // In ASCII these come just before "0" and just after ":".
			if text := header[:i] + wrong + header[i+1:]; HasHeader(text) {
				t.Errorf("%q passes", text)
			}
		}
	}
}

func TestQuotedValueReadsCompleteAndTruncatedStrings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{`"`, `\`, "\n", "\xff", "\u2028", "é", "a b"})).Draw(t, "parts"), "")
		quoted := strconv.Quote(value)
		if got, rest := quotedValue(quoted + ` next="x"`); got != value || rest != ` next="x"` {
			t.Fatalf("%s gives %q and %q", quoted, got, rest)
		}
		if got, rest := quotedValue(quoted[:len(quoted)-1]); got != value || rest != "" {
			t.Fatalf("%s with no end gives %q and %q", quoted, got, rest)
		}
	})
}

func join(lines ...string) (records []string) {
	var j Joiner
	emit := func(record string) { records = append(records, record) }
	for _, line := range lines {
		j.Add(line, emit)
	}
	j.Flush(emit)
	return records
}

func TestJoiner(t *testing.T) {
	for name, c := range map[string]struct{ lines, want []string }{
		"two values":    {[]string{"a=<", "\t1", " > b=<", "        2", " >", "next"}, []string{"a=<\n\t1\n > b=<\n\t2\n >", "next"}},
		"end was lost":  {[]string{"a=<", "\t1", "next"}, []string{"a=<\n\t1", "next"}},
		"false end":     {[]string{"a=<", "\t > pod=x", "\t" + header, " >"}, []string{"a=<\n\t> pod=x\n\t" + header + "\n >"}},
		"dump":          {[]string{"&Container{Name:c,Command:[", header, "],TerminationMessagePolicy:File}", "next"}, []string{"&Container{Name:c,Command:[\n" + header + "\n],TerminationMessagePolicy:File}", "next"}},
		"one-line dump": {[]string{"&Container{Name:c,TerminationMessagePolicy:File}", "next"}, []string{"&Container{Name:c,TerminationMessagePolicy:File}", "next"}},
		"quoted dump":   {[]string{`err="&Container{Name:c`, "next"}, []string{`err="&Container{Name:c`, "next"}},
	} {
		if diff := cmp.Diff(c.want, join(c.lines...)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(header + `"Error syncing pod, skipping" n={"a":"b c"} err=<` + "\n\tx\n > pod=\"a/b\"")
	f.Add(header + `Error syncing pod u ("a_b(u)"), skipping: no`)
	f.Add(`{"ts":1,"msg":"Event occurred","object":{"name":"a"},"kind":"Pod"}`)
	f.Fuzz(func(t *testing.T, log string) {
		if got, _ := Parse(header + `"m" err=` + strconv.Quote(log) + " a=b"); got.Err != log {
			t.Errorf("quoted and parsed, it is %q", got.Err)
		}
		for _, text := range join(strings.Split(log, "\n")...) {
			if record, ok := Parse(text); ok && (record.Format == "" || record.Severity == 0) {
				t.Errorf("got %+v", record)
			}
			ParseFragment(text)
		}
	})
}

func TestARefusalKeepsItsCause(t *testing.T) {
	for _, line := range []string{
		header + `"Pod admission denied" pod="shop/web" reason="OutOfcpu" message="no room"`,
		`{"ts":1,"msg":"Pod admission denied","v":0,"pod":{"name":"web","namespace":"shop"},"message":"no room"}`,
	} {
		if got, _ := Parse(line); got.Err != "no room" || got.Pod.Name != "web" {
			t.Errorf("got %+v for %s", got, line)
		}
	}
}

func TestAMountsErrorIsOneRecord(t *testing.T) {
	const first = header + "mount failed: exit status 32"
	got := join(first, "Mounting command: mount", "Mounting arguments: a b", "Output: one", "two", first, "no part of it")
	if len(got) != 3 || !strings.HasSuffix(got[0], "Output: one\ntwo") || got[1] != first {
		t.Errorf("got %q", got)
	}
}
