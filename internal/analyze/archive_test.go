package analyze

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ulikunitz/xz"

	"github.com/nodeagent/nodeagent/internal/bundle"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// sparseTar holds kubelet.log in GNU's old sparse form, with a hole before its content. Go writes no such thing.
func sparseTar(hole int64, content string) string {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	_ = w.WriteHeader(&tar.Header{Name: "kubelet.log", Size: int64(len(content)), ModTime: time.Now(), Format: tar.FormatGNU})
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	header := archive.Bytes()[:512]
	setNumber := func(at int, number int64) {
		header[at] = 0x80 // The number is in base 256.
		binary.BigEndian.PutUint64(header[at+4:], uint64(number))
	}
	header[156] = tar.TypeGNUSparse
	setNumber(386, hole)
	setNumber(398, int64(len(content)))
	setNumber(483, hole+int64(len(content)))
	copy(header[148:], "        ")
	sum := 0
	for _, b := range header {
		sum += int(b)
	}
	copy(header[148:], fmt.Sprintf("%06o\x00", sum))
	return archive.String()
}

func tarOfLink(name, target string) string {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	_ = w.WriteHeader(&tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink})
	_ = w.Close()
	return archive.String()
}

func TestAFaultIsFoundWhereverItLies(t *testing.T) {
	for name, content := range map[string]string{
		"logs.zip":                         zipped(map[string]string{"a/kubelet.log.gz": gzipped(plainLog())}),
		"nested.tar":                       tarred(map[string]string{"logs.zip": zipped(map[string]string{"kubelet.log": plainLog()})}),
		"sparse.tar":                       sparseTar(3<<20, plainLog()),
		"joined.tar":                       tarred(map[string]string{"a": "a"}) + tarred(map[string]string{"kubelet.log": plainLog()}),
		"truncated.log":                    strings.Repeat("\x00", 100_000) + plainLog(),
		"two.xz":                           pack("a title\n", xz.NewWriter) + pack(plainLog(), xz.NewWriter),
		"monitoring/kubelet.log":           plainLog(),
		"pods/containers/namespaces/a.log": plainLog(),
	} {
		report := analysePaths(t, folder(t, map[string]string{name: content}))
		if got := summary(report); got != " DelegationMismatch [shop/web] 2;" || report.Incomplete {
			t.Errorf("%s: got %q, with %v", name, got, report.Coverage)
		}
	}
}

func TestAJournalCountsOnceAndGivesItsEntry(t *testing.T) {
	packed, err := os.ReadFile("../journal/testdata/xz.journal.gz")
	if err != nil {
		t.Fatal(err)
	}
	settings := engine.DefaultSettings()
	settings.Rules = []logmatch.Rule{{ClearAfter: time.Minute, Reason: "Talks", Condition: "Talk", Unit: "talker.service", Pattern: regexp.MustCompile("^line")}}
	a := New(settings, Options{})
	_ = a.Read(t.Context(), strings.NewReader(zipped(map[string]string{"a.gz": string(packed), "b.gz": string(packed)})), "-")
	report := a.Report()
	if f := report.Findings; len(f) != 1 || f[0].Lines != 30 || f[0].Quotes[0].Place != "standard input:a.gz, entry 32" {
		t.Errorf("got %+v, with %v", f, report.Warnings)
	}
}

func TestLinksAreFollowedOnce(t *testing.T) {
	outside := folder(t, map[string]string{"a/kubelet.log": plainLog()})
	for _, target := range []string{"a", "a/kubelet.log"} {
		dir := t.TempDir()
		for name, to := range map[string]string{"one": outside + "/" + target, "two": outside + "/" + target, "loop": ".", "up": "..", "gone": "none"} {
			if err := os.Symlink(to, filepath.Join(dir, name)); err != nil {
				t.Skip(err)
			}
		}
		report := analysePaths(t, dir)
		if got := summary(report); got != " DelegationMismatch [shop/web] 2;" || report.Incomplete || len(report.Coverage.Skipped) != 3 {
			t.Errorf("%s: got %q, with %v", target, got, report.Coverage)
		}
		if err := os.Symlink("none", filepath.Join(dir, "kubelet.log")); err != nil || !analysePaths(t, dir).Incomplete {
			t.Error("a link to a lost log leaves no doubt", err)
		}
	}
}

func withBadChecksum(packed string) string {
	damaged := []byte(packed)
	damaged[len(damaged)-8]++
	return string(damaged)
}

func TestALossInABundleIsNoAllClear(t *testing.T) {
	for want, content := range map[string]string{
		"invalid checksum":              withBadChecksum(gzipped(healthy)),
		"its packing is damaged":        withBadChecksum(gzipped(tarred(map[string]string{"a.log": healthy}))),
		"zip archive that is damaged":   zipped(map[string]string{"a.log": healthy})[:60],
		"named as an archive":           tarred(map[string]string{"a.gz": gzipped(healthy)[2:]}),
		"packed by 7-Zip":               "7z\xbc\xaf\x27\x1c and so on",
		"something that is not there":   tarOfLink("kubelet.log", "/var/log/kubelet.log"),
		"over the limit of 64 GiB":      sparseTar(1<<40, healthy),
		"neither text nor a journal":    tarred(map[string]string{"kubelet.log": strings.Repeat("a\x00", 99)}),
		"rest of the archive cannot be": tarred(map[string]string{"a": "a", "b": "b"})[:1100],
	} {
		report := analysePaths(t, folder(t, map[string]string{"good.log": healthy, "other": content}))
		if report.Verdict != Unknown || !strings.Contains(fmt.Sprint(report.Coverage.Unread), want) {
			t.Errorf("got %s with %v, want %s", report.Verdict, report.Coverage.Unread, want)
		}
	}
}

func TestEveryFileIsAccountedFor(t *testing.T) {
	files := map[string]string{
		"a/kubelet.log": healthy, "b/kubelet.log": healthy, "README": "hello\n", "none.log": "",
		"shot.png": "x", "core": strings.Repeat("a\x00", 99),
		"var/log/pods/shop_web_" + uid + "/main/0.log": plainLog(),
	}
	const want = "1 read; 1 a pod's log, which can say anything; 1 all its lines are in another file too; " +
		"1 empty; 1 no line of a kubelet's or a runtime's; 1 not a log; 1 not text"
	for _, report := range []Report{analysePaths(t, folder(t, files)), analyse(t, tarred(files)), analyse(t, zipped(files))} {
		got := fmt.Sprint(report.Coverage.FilesRead, " read")
		for _, group := range report.Coverage.Skipped {
			got += fmt.Sprint("; ", group.Count, " ", group.Why)
		}
		if got != want || report.Verdict != OK {
			t.Errorf("got %s: %s", report.Verdict, got)
		}
	}
}

func TestEachXZStreamIsHeldToTheDictionaryLimit(t *testing.T) {
	greedy := []byte(pack(healthy, xz.NewWriter))
	block := greedy[12 : 12+4*(greedy[12]+1)]
	block[bytes.Index(block, []byte{0x21, 0x01})+2] = 36 // 1 GiB
	binary.LittleEndian.PutUint32(block[len(block)-4:], crc32.ChecksumIEEE(block[:len(block)-4]))
	for _, content := range []string{string(greedy), pack(healthy, xz.NewWriter) + string(greedy)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		report := analyse(t, content)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 32<<20 || !strings.Contains(fmt.Sprint(report.Warnings), "limit of 128 MiB") {
			t.Errorf("it took %d bytes, and said %v", used, report.Warnings)
		}
	}
}

func TestAHoleWithinTheLimitCanBeInterrupted(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	a := New(engine.DefaultSettings(), Options{})
	err := a.Read(ctx, strings.NewReader(sparseTar(bundle.MaxUnpacked/2, healthy)), "-")
	if lines := a.Report().KubeletLines; !errors.Is(err, context.DeadlineExceeded) || lines > 0 {
		t.Errorf("got %v, after %d lines", err, lines)
	}
}

func TestWhatWouldTakeMuchMemoryToListIsRefused(t *testing.T) {
	longNames := map[string]string{}
	for i := range bundle.MaxZipIndex/60_000 + 1 {
		longNames[fmt.Sprint(i, strings.Repeat("x", 60_000))] = ""
	}
	for want, content := range map[string]string{
		"members is over the limit of 32 MiB": zipped(longNames),
		"damaged in":                          "_time,host,_raw\n" + strings.Repeat(",", 2*logformat.MaxCells) + "\n",
	} {
		if report := analyse(t, content); !report.Incomplete || !strings.Contains(fmt.Sprint(report.Warnings), want) {
			t.Errorf("got %.300s, want %s", fmt.Sprint(report.Warnings), want)
		}
	}
}

func TestACopyOfAJournalCountsOnce(t *testing.T) {
	packed, err := os.Open("../journal/testdata/zstd.journal.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	if err != nil {
		t.Fatal(err)
	}
	content, _ := io.ReadAll(unpacked)
	// With no unit its lines go by their identifier. Each name keeps its length, so that no offset moves.
	journal := strings.NewReplacer("_SYSTEMD_UNIT=", "_SYSTEMD_NONE=", "IDENTIFIER=talker", "IDENTIFIER=k3s-ab").Replace(string(content))
	one := analysePaths(t, folder(t, map[string]string{"a.journal": journal}))
	two := analysePaths(t, folder(t, map[string]string{"a.journal": journal, "b.journal": journal}))
	if one.KubeletLines == 0 || two.KubeletLines != one.KubeletLines || two.Coverage.Repeated < one.KubeletLines {
		t.Errorf("got %d lines and then %d, with %d repeated", one.KubeletLines, two.KubeletLines, two.Coverage.Repeated)
	}
}
