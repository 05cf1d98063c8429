//go:build linux

package host

import (
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// pulling returns evidence in which the test's own cgroup is the runtime's, and a listener in it.
func pulling(t *testing.T, address string) (*evidence.Evidence, net.Listener) {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", address)
	if err != nil {
		t.Skip("needs that loopback address:", err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	_, cgroup, found := strings.Cut("\n"+string(must(os.ReadFile("/proc/self/cgroup"))(t)), "\n0::")
	if _, err := socketsOf(1); err != nil || !found {
		t.Skip("needs cgroup v2, and sock_diag of Linux 5.9:", err)
	}
	e := &evidence.Evidence{}
	e.Runtime.Cgroup, _, _ = strings.Cut(cgroup, "\n")
	e.Pods.All = []evidence.Pod{{Phase: "Pending", Registry: "registry.test"}}
	return e, listener
}

func TestReceptionOfRealSockets(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			e, listener := pulling(t, address)
			client := must((&net.Dialer{}).DialContext(t.Context(), "tcp", listener.Addr().String()))(t)
			defer client.Close()
			server := must(listener.Accept())(t)
			defer server.Close()
			ports := []int{client.LocalAddr().(*net.TCPAddr).Port, listener.Addr().(*net.TCPAddr).Port}
			var r reception
			for second, step := range []struct {
				name     string
				from, to net.Conn
				size     int
				want     int64
			}{
				{"the first sample", server, client, 0, 0},
				{"a ping", server, client, 100, 0},
				{"a piece of a layer", server, client, 8 << 10, 2},
				{"silence", server, client, 0, 2},
				{"input for an exec", client, server, 8 << 10, 2},
			} {
				must(step.from.Write(make([]byte, step.size)))(t)
				must(io.ReadFull(step.to, make([]byte, step.size)))(t)
				// Other programs may share the test's cgroup.
				ours := slices.DeleteFunc(runtimeSockets("/", e.Runtime.Cgroup), func(s socket) bool { return !slices.Contains(ports, int(s.localPort)) })
				if r.add(time.Unix(int64(second), 0), ours); r.last.Unix() != step.want {
					t.Errorf("after %s it last received at %d, want %d", step.name, r.last.Unix(), step.want)
				}
			}
			if others := must(socketsOf(1 << 62))(t); len(others) > 0 {
				t.Errorf("a cgroup that does not exist has the sockets %v", others)
			}
		})
	}
}

func TestReceptionCountsATryToConnect(t *testing.T) {
	var r reception
	for second := range int64(2) {
		r.add(time.Unix(second, 0), []socket{{cookie: 1, state: connecting}})
	}
	if r.last.Unix() != 1 {
		t.Errorf("it last received at %d, want 1", r.last.Unix())
	}
}

func TestReceptionIsSampledOnlyWhileAPodMayPull(t *testing.T) {
	e, _ := pulling(t, "127.0.0.1:0")
	var r reception
	var never time.Time
	began := time.Now()
	expect := func(what string, after time.Duration, want time.Time) {
		t.Helper()
		if got := r.measure(e, "/", began.Add(after)); !got.Equal(want) {
			t.Errorf("%s: got %v, want %v", what, got, want)
		}
	}
	expect("at first", 0, began)
	if expect("a second later", time.Second, began); !r.sampled.Equal(began) {
		t.Error("it took two samples in a second")
	}
	e.Pods.All[0].Terminating = true
	expect("with no active pod", time.Minute, never)
	e.Pods.All[0].Terminating = false
	expect("anew", 2*time.Minute, began.Add(2*time.Minute))
	e.Runtime.Cgroup = "/no-such.service"
	expect("with the cgroup gone", 3*time.Minute, never)
	e.Runtime.Cgroup = ""
	expect("with no runtime", 4*time.Minute, never)
}
