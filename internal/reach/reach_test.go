package reach

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

func TestTargetsComeFromWhatTheKubeletGives(t *testing.T) {
	for name, c := range map[string]struct {
		env        map[string]string
		resolvConf string
		want       Targets
	}{
		"IPv4, with another domain": {
			map[string]string{"KUBERNETES_SERVICE_HOST": "10.96.0.1", "KUBERNETES_SERVICE_PORT": "443", NodesVariable: "10.0.0.1:10250,10.0.0.2:10250"},
			"search nodeagent-canary.svc.corp.test svc.corp.test corp.test\nnameserver 10.96.0.10\noptions ndots:5\n",
			Targets{
				Nodes: []string{"10.0.0.1:10250", "10.0.0.2:10250"}, Pods: []string{}, Service: []string{"10.96.0.1:443"},
				DNS: []evidence.Query{{Server: "10.96.0.10:53", Name: "kubernetes.default.svc.corp.test."}},
			},
		},
		"IPv6 only": {
			map[string]string{"KUBERNETES_SERVICE_HOST": "fd00::1", "KUBERNETES_SERVICE_PORT": "443"},
			"nameserver fd00::a\nsearch nodeagent-canary.svc.cluster.local.\n",
			Targets{
				Nodes: []string{}, Pods: []string{}, Service: []string{"[fd00::1]:443"},
				DNS: []evidence.Query{{Server: "[fd00::a]:53", Name: "kubernetes.default.svc.cluster.local."}},
			},
		},
		"no cluster DNS": {nil, "search example.test\nnameserver 192.0.2.1\n", Targets{Nodes: []string{}, Pods: []string{}}},
	} {
		if diff := cmp.Diff(c.want, TargetsOf(func(name string) string { return c.env[name] }, c.resolvConf)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestEachPathIsTriedUntilItPasses(t *testing.T) {
	kubelet := httptest.NewTLSServer(http.NotFoundHandler())
	defer kubelet.Close()
	// This one accepts a connection and says nothing, as a mesh's proxy does when the far end is gone.
	own, mute, closed := listen(t), listen(t), listen(t)
	_ = closed.Close()
	targets := Targets{
		Nodes: []string{kubelet.Listener.Addr().String(), closed.Addr().String()},
		Pods:  []string{closed.Addr().String()}, Service: []string{mute.Addr().String()},
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	reports, out := io.Pipe()
	defer reports.CloseWithError(io.EOF)
	go func() { out.CloseWithError(Run(ctx, own, targets, out)) }()
	lines := bufio.NewScanner(reports)
	await := func(done func(map[evidence.Path]evidence.Try) bool) map[evidence.Path]evidence.Try {
		for lines.Scan() {
			var trial evidence.Trial
			if err := json.Unmarshal(lines.Bytes(), &trial); err != nil {
				t.Fatal(err)
			} else if done(trial.Tries) {
				return trial.Tries
			}
		}
		t.Fatalf("its last report is %s (%v)", lines.Text(), lines.Err())
		return nil
	}
	call := func(userAgent string) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+own.Addr().String(), nil)
		request.Header.Set("User-Agent", userAgent)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
	}

	call("the agent, by the Service")
	got := await(func(tries map[evidence.Path]evidence.Try) bool {
		return tries[evidence.PathService].Failures > 1 && tries[evidence.PathHTTP].Failures > 0 && tries[evidence.PathNode].Passed
	})
	if _, tried := got[evidence.PathDNS]; tried || got[evidence.PathService].Error != mute.Addr().String()+": no answer" ||
		got[evidence.PathPod].Error != closed.Addr().String()+": connection refused" {
		t.Errorf("got %+v", got)
	}
	call("kube-probe/1.34")
	await(func(tries map[evidence.Path]evidence.Try) bool { return tries[evidence.PathHTTP].Passed })

	// Lines that came faster would keep a frozen containerd's shim busy, and so hide the freeze.
	await(func(tries map[evidence.Path]evidence.Try) bool { return tries[evidence.PathService].Failures >= 3 })
	last := time.Now()
	if await(func(map[evidence.Path]evidence.Try) bool { return true }); time.Since(last) < 2*time.Second {
		t.Errorf("a lasting failure is told again after %s", time.Since(last))
	}
}

func TestAfterAFailureOneAnswerOfThreeIsEnough(t *testing.T) {
	var calls atomic.Int32
	third := func(context.Context) error {
		if calls.Add(1) == 3 {
			return nil
		}
		return errors.New("lost")
	}
	if err := Any(t.Context(), true, third); err != nil {
		t.Error(err)
	}
	if calls.Store(0); Any(t.Context(), false, third) == nil || calls.Load() != 1 {
		t.Errorf("a first try made %d calls", calls.Load())
	}
}
