package journal

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// talk prints lines $1 to $2, every tenth long enough to be compressed. It
// lingers so that journald can still find its unit.
const talk = `#!/bin/sh
long=$(seq -s , 400)
for n in $(seq "$1" "$2"); do
  case $n in *0) echo "line $n $long" ;; *) echo "line $n" ;; esac
done
sleep 0.2`

func bootHost(t *testing.T, version lab.Systemd, storage string, environment string) *lab.Host {
	return labtest.Host(t, lab.HostOptions{Systemd: version, Files: map[string]string{
		"/usr/bin/talk":                                            talk,
		"/etc/systemd/journald.conf.d/test.conf":                   "[Journal]\nStorage=" + storage + "\n",
		"/etc/systemd/system/systemd-journald.service.d/test.conf": "[Service]\nEnvironment=" + environment + "\n",
	}})
}

func say(unit string, from, to int) string {
	return fmt.Sprintf("systemd-run -q --wait -p DefaultDependencies=no -p SyslogIdentifier=talker --unit %s talk %d %d\n", unit, from, to)
}

func thisBoot(t *testing.T) (boot ID) {
	text, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	labtest.Check(t, err)
	_, err = hex.Decode(boot[:], bytes.ReplaceAll(bytes.TrimSpace(text), []byte("-"), nil))
	labtest.Check(t, err)
	return boot
}

func followTalker(t *testing.T, root string, change func(*Options)) *Follower {
	options := Options{HostRoot: root, Boot: thisBoot(t), Matches: []Match{{"_SYSTEMD_UNIT", []string{"talker.service"}}}}
	if change != nil {
		change(&options)
	}
	follower := Follow(options)
	t.Cleanup(follower.Close)
	return follower
}

func poll(t *testing.T, follower *Follower) (entries []Entry) {
	t.Helper()
	labtest.Check(t, follower.Poll(t.Context(), func(e Entry) { entries = append(entries, e) }))
	return entries
}

func journalctl(t *testing.T, host *lab.Host, match string) (entries []Entry) {
	t.Helper()
	for line := range strings.Lines(labtest.Sh(t, host, "journalctl --sync; journalctl --all -o json "+match)) {
		var fields map[string]json.RawMessage
		labtest.Check(t, json.Unmarshal([]byte(line), &fields))
		text := func(name string) (value string) {
			_ = json.Unmarshal(fields[name], &value)
			return value
		}
		number := func(name string) int64 {
			n, _ := strconv.ParseInt(text(name), 10, 64)
			return n
		}
		entries = append(entries, Entry{
			Realtime: time.UnixMicro(number("__REALTIME_TIMESTAMP")), Monotonic: time.Duration(number("__MONOTONIC_TIMESTAMP")) * time.Microsecond,
			Boot: thisBoot(t), Message: text("MESSAGE"), Unit: text("_SYSTEMD_UNIT"), Invocation: text("_SYSTEMD_INVOCATION_ID"),
			PID: text("_PID"), Host: text("_HOSTNAME"), Identifier: text("SYSLOG_IDENTIFIER"),
		})
	}
	return entries
}

func same(t *testing.T, want, got []Entry, count int) {
	t.Helper()
	if len(want) < count {
		t.Fatalf("journalctl gave %d entries, and %d were written", len(want), count)
	}
	for i := range min(len(want), len(got)) {
		if want[i] != got[i] {
			t.Fatalf("entry %d of %d and %d: %s", i, len(want), len(got), cmp.Diff(want[i], got[i]))
		}
	}
	if len(want) != len(got) {
		t.Fatalf("got %d entries, want %d", len(got), len(want))
	}
}

func liveFile(t *testing.T, host *lab.Host) []byte {
	paths, _ := filepath.Glob(host.Root + "/*/log/journal/*/system.journal")
	if len(paths) != 1 {
		t.Fatalf("the host has the journals %v", paths)
	}
	content, err := os.ReadFile(paths[0])
	labtest.Check(t, err)
	return content
}

func scan(content []byte) (entries []Entry, err error) {
	err = Scan(bytes.NewReader(content), nil, func(e *Entry) {
		e.Message = strings.Clone(e.Message)
		entries = append(entries, *e)
	})
	return entries, err
}

func TestEveryFormatReadsAsJournalctlReadsIt(t *testing.T) {
	const old = " SYSTEMD_JOURNAL_KEYED_HASH=0 SYSTEMD_JOURNAL_COMPACT=0"
	for name, c := range map[string]struct {
		version     lab.Systemd
		environment string
		flags       uint32
	}{
		"247":       {lab.Systemd247, "", flagLZ4},
		"252":       {lab.Systemd252, "", flagZstd | flagKeyedHash | flagCompact},
		"257":       {lab.Systemd257, "", flagZstd | flagKeyedHash | flagCompact},
		"257, wide": {lab.Systemd257, "SYSTEMD_JOURNAL_COMPACT=0", flagZstd | flagKeyedHash},
		"257, xz":   {lab.Systemd257, "SYSTEMD_JOURNAL_COMPRESS=XZ" + old, flagXZ},
		"257, lz4":  {lab.Systemd257, "SYSTEMD_JOURNAL_COMPRESS=LZ4" + old, flagLZ4},
	} {
		t.Run(name, func(t *testing.T) {
			host := bootHost(t, c.version, "persistent", c.environment)
			// The impostor has the same name, and another unit.
			labtest.Sh(t, host, say("talker", 1, 300)+say("impostor", 1, 50)+say("talker", 301, 600))
			same(t, journalctl(t, host, "_SYSTEMD_UNIT=talker.service"), poll(t, followTalker(t, host.Root, nil)), 600)

			all, content := journalctl(t, host, ""), liveFile(t, host)
			if flags := uint32(content[12]); flags != c.flags {
				t.Errorf("the file's flags are %#x, and the test is for %#x", flags, c.flags)
			}
			scanned, err := scan(content)
			labtest.Check(t, err)
			same(t, all, scanned, 650)
		})
	}
}

func TestNoLineIsLostOrRepeatedWhileJournaldMovesItsFiles(t *testing.T) {
	for _, version := range lab.AllSystemds {
		t.Run(fmt.Sprint(version.Version), func(t *testing.T) {
			host := bootHost(t, version, "auto", "")
			labtest.Sh(t, host, "journalctl --relinquish-var; rm -r /var/log/journal")
			follower := followTalker(t, host.Root, nil)
			const lines = 30000
			done := make(chan error)
			go func() {
				_, err := host.Sh(t.Context(), "("+say("talker", 1, lines)+`) &
					for upset in 'journalctl --rotate' 'mkdir /var/log/journal' 'journalctl --flush' 'journalctl --rotate' 'journalctl --rotate'; do sleep 0.1; $upset; done
					wait; systemctl restart systemd-journald; `+say("talker", 1, 100)+"journalctl --sync")
				done <- err
			}()
			var got []Entry
			for running := true; running; {
				select {
				case err := <-done:
					labtest.Check(t, err)
					running = false
				case <-time.After(2 * time.Millisecond):
					// Between two files there is for a moment no journal.
					_ = follower.Poll(t.Context(), func(e Entry) { got = append(got, e) })
				}
			}
			same(t, journalctl(t, host, "_SYSTEMD_UNIT=talker.service"), append(got, poll(t, follower)...), lines+100)

			labtest.Sh(t, host, "journalctl -q --rotate --vacuum-files=1;"+say("talker", 7, 7)+"journalctl --sync")
			if last := poll(t, follower); len(last) != 1 || last[0].Message != "line 7" || len(follower.tails) != 1 || follower.Unreadable != 0 {
				t.Errorf("after a vacuum got %v, with %d files open and %d entries unreadable", last, len(follower.tails), follower.Unreadable)
			}
		})
	}
}

func TestFollowerSelects(t *testing.T) {
	host := bootHost(t, lab.Systemd252, "volatile", "")
	labtest.Sh(t, host, say("talker", 1, 100)+"journalctl --rotate;"+say("talker", 101, 200)+say("talker", 201, 300)+say("impostor", 1, 5))
	all := journalctl(t, host, "SYSLOG_IDENTIFIER=talker")
	same(t, all[200:300], poll(t, followTalker(t, host.Root, func(o *Options) { o.Since = all[200].Monotonic })), 100)
	same(t, all[50:300], poll(t, followTalker(t, host.Root, func(o *Options) { o.Backlog = 250 })), 250)
	same(t, all, poll(t, followTalker(t, host.Root, func(o *Options) { o.Matches = append(o.Matches, Match{"SYSLOG_IDENTIFIER", []string{"talker"}}) })), 305)

	otherBoot := followTalker(t, host.Root, func(o *Options) { o.Boot[0]++ })
	if err := otherBoot.Poll(t.Context(), func(e Entry) { t.Errorf("got %v from another boot", e) }); !errors.Is(err, ErrNoJournal) {
		t.Errorf("got %v", err)
	}
}

func TestBadFiles(t *testing.T) {
	host := bootHost(t, lab.Systemd252, "volatile", "")
	labtest.Sh(t, host, say("talker", 1, 1000)+"journalctl --sync")
	good := liveFile(t, host)
	all, err := scan(good)
	labtest.Check(t, err)
	middle := bytes.Index(good, []byte("MESSAGE=line 501"))
	pollCopy := func(content []byte) (count int, err error) {
		root := t.TempDir()
		labtest.Check(t, os.MkdirAll(root+"/run/log/journal/id", 0o755))
		labtest.Check(t, os.WriteFile(root+"/run/log/journal/id/system.journal", content, 0o644))
		follower := followTalker(t, root, nil)
		defer follower.Close()
		return count, follower.Poll(t.Context(), func(Entry) { count++ })
	}

	t.Run("unknown flag", func(t *testing.T) {
		newer := slices.Clone(good)
		newer[12] |= 0x40
		_, scanErr := scan(newer)
		_, pollErr := pollCopy(newer)
		for _, err := range []error{scanErr, pollErr} {
			if !errors.Is(err, ErrUnknownFeature) || !strings.Contains(err.Error(), "0x40") {
				t.Errorf("got %v", err)
			}
		}
	})
	t.Run("cut off", func(t *testing.T) {
		got, err := scan(good[:middle])
		if !errors.Is(err, ErrDamaged) || !strings.HasPrefix(got[len(got)-1].Message, "line 500") {
			t.Errorf("got %d entries and %v", len(got), err)
		}
		if _, err := pollCopy(good[:middle]); !errors.Is(err, ErrDamaged) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a hole", func(t *testing.T) {
		holed := slices.Clone(good)
		clear(holed[middle : middle+4096])
		got, err := scan(holed)
		if lost := len(all) - len(got); lost == 0 || lost > 30 || err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("%d of %d entries", lost, len(all))) {
			t.Errorf("lost %d entries, with %v", lost, err)
		}
	})
	t.Run("no folder", func(t *testing.T) {
		root := t.TempDir()
		if err := followTalker(t, root, nil).Poll(t.Context(), nil); !errors.Is(err, ErrNoJournal) || !strings.Contains(err.Error(), root+"/var/log/journal") {
			t.Errorf("got %v", err)
		}
	})
}

var update = flag.Bool("update", false, "write the fuzzer's journals in testdata")

func TestUpdateSeeds(t *testing.T) {
	if !*update {
		t.Skip("only with -update")
	}
	for name, environment := range map[string]string{"zstd": "", "lz4": "SYSTEMD_JOURNAL_COMPRESS=LZ4 SYSTEMD_JOURNAL_COMPACT=0", "xz": "SYSTEMD_JOURNAL_COMPRESS=XZ"} {
		host := bootHost(t, lab.Systemd257, "volatile\nRuntimeMaxFileSize=512K", environment)
		labtest.Sh(t, host, "journalctl --rotate;"+say("talker", 1, 30)+"journalctl --sync")
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(append(bytes.TrimRight(liveFile(t, host), "\x00"), make([]byte, 512)...))
		labtest.Check(t, errors.Join(err, w.Close(), os.WriteFile("testdata/"+name+".journal.gz", packed.Bytes(), 0o644)))
	}
}
