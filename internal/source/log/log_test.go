//go:build linux

package log

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
)

func TestWhenLinesMayBeLost(t *testing.T) {
	began := time.Now()
	lines := func(count int, gap time.Duration) (l losses) {
		for i := range count {
			l.addLine(began.Add(time.Duration(i+1-count) * gap))
		}
		return l
	}
	flood := lines(1000, time.Millisecond)
	spokeAgain := flood
	spokeAgain.addLine(began.Add(5 * time.Second))
	for name, test := range map[string]struct {
		losses losses
		after  time.Duration
		want   string
	}{
		"no line":                       {losses{}, 0, ""},
		"a flood that goes on":          {flood, time.Second, ""},
		"a flood that is cut off":       {flood, 3 * time.Second, "may be dropping"},
		"silence past the interval":     {flood, 36 * time.Second, ""},
		"a line with no notice":         {spokeAgain, 10 * time.Second, ""},
		"a burst under any limit":       {lines(900, time.Millisecond), 3 * time.Second, ""},
		"many slow lines":               {lines(5000, 2*time.Second), 3 * time.Second, ""},
		"until the next notice is due":  {losses{lastDropped: began}, 31 * time.Second, "journald drops"},
		"an old notice":                 {losses{lastDropped: began}, 36 * time.Second, ""},
		"a damaged entry":               {losses{lastDamaged: began}, 20 * time.Second, "cannot be read"},
		"a damaged entry a while since": {losses{lastDamaged: began}, 26 * time.Second, ""},
	} {
		got := test.losses.trouble(began.Add(test.after))
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestPingsOfASocketThatIsReadOrNot(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	var p pinger
	defer p.close()
	want := func(text string) {
		t.Helper()
		p.sent = p.sent.Add(-source.Period)
		if err := p.check("socket"); (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
			t.Fatalf("got %v, want %q", err, text)
		}
	}
	want("") // With no socket in sight, nothing is known against journald.
	journald, err := new(net.ListenConfig).ListenPacket(t.Context(), "unixgram", "socket")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = journald.Close() }()
	want("")
	want("frozen")
	if n, _, err := journald.ReadFrom(make([]byte, 1)); n != 0 || err != nil {
		t.Fatalf("the ping has %d bytes, %v", n, err)
	}
	want("")
	_ = journald.Close()
	want("stopped")
}

// follow runs a Source on root's kubelet.log, until the test ends.
func follow(t *testing.T, root string) (s *Source, await func(what string, good func(evidence.Evidence) bool)) {
	nothing := func() {}
	s = New(source.Options{HostRoot: root, KubeletLog: "/kubelet.log"}, nil, Hooks{nothing, func(evidence.Match) {}, nothing})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { s.Run(t.Context()) })
	return s, func(what string, good func(evidence.Evidence) bool) {
		t.Helper()
		for limit := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
			var e evidence.Evidence
			if s.Fill(&e); good(e) {
				return
			} else if time.Now().After(limit) {
				t.Fatalf("waited for %s, and got %+v", what, e.Log)
			}
		}
	}
}

const refused = "E0101 00:00:00.000000 1 generic.go:1] GenericPLEG: dial unix /run/containerd/containerd.sock: connect: connection refused"

func TestAFileThatAppearsAndIsRotatedByANewKubelet(t *testing.T) {
	root := t.TempDir()
	_, await := follow(t, root)
	replace := func(line string) {
		path := filepath.Join(root, "kubelet.log")
		if err := os.WriteFile(path+".new", []byte(line+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Rename(path+".new", path); err != nil {
			t.Fatal(err)
		}
	}

	await("the fix", func(e evidence.Evidence) bool {
		return e.Log.Unreadable != nil && strings.Contains(e.Log.Unreadable.Message, "correct --kubelet-log")
	})
	replace(refused)
	await("the match", func(e evidence.Evidence) bool {
		return e.Log.Unreadable == nil && len(e.Log.Series) == 1 && e.Kubelet.Started.IsZero()
	})
	replace("I0101 00:00:01.000000 2 server.go:1] Started")
	await("the new run", func(e evidence.Evidence) bool { return len(e.Log.Starts) == 2 && !e.Kubelet.Started.IsZero() })
}
