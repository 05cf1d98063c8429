package reach

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// The canary's template, its policy and its Service repeat these.
const (
	Port = 20259
	// These variables hold addresses, with commas between them. A canary that lacks them tests only starting.
	NodesVariable = "PEER_NODES"
	PodsVariable  = "PEER_PODS"
)

// Greeting is the canary's answer to any request.
const Greeting = "the canary of nodeagent"

// Targets are the far ends of the paths. One answer passes a path, and a path with no target is not tried.
type Targets struct {
	Nodes, Pods, Service []string
	DNS                  []evidence.Query
}

// TargetsOf reads them from what the kubelet and the agent give the canary.
func TargetsOf(getenv func(string) string, resolvConf string) Targets {
	list := func(name string) []string { return strings.Fields(strings.ReplaceAll(getenv(name), ",", " ")) }
	t := Targets{Nodes: list(NodesVariable), Pods: list(PodsVariable)}
	if host := getenv("KUBERNETES_SERVICE_HOST"); host != "" {
		t.Service = []string{net.JoinHostPort(host, getenv("KUBERNETES_SERVICE_PORT"))}
	}
	var servers []string
	name := ""
	for line := range strings.Lines(resolvConf) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "nameserver":
			servers = append(servers, net.JoinHostPort(words[1], "53"))
		// A kubelet that knows no cluster DNS gives the pod the host's, and no such domain: see GetPodDNS in pkg/kubelet/network/dns.
		case words[0] == "search" && strings.HasPrefix(words[1], evidence.CanaryNamespace+".svc."):
			name = "kubernetes.default" + strings.TrimSuffix(strings.TrimPrefix(words[1], evidence.CanaryNamespace), ".") + "."
		}
	}
	for _, server := range servers {
		if name != "" {
			t.DNS = append(t.DNS, evidence.Query{Server: server, Name: name})
		}
	}
	return t
}

// A trial is shared by the goroutines that try the paths.
type trial struct {
	mu sync.Mutex
	evidence.Trial
}

// Run answers the kubelet's probes on listener, and tries each path until it passes.
// It prints its progress as lines that each hold an evidence.Trial, until ctx ends.
func Run(ctx context.Context, listener net.Listener, targets Targets, out io.Writer) error {
	t := &trial{Trial: evidence.Trial{Tries: map[evidence.Path]evidence.Try{}}}
	probed := make(chan struct{})
	noteProbe := sync.OnceFunc(func() { close(probed) })
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.UserAgent(), "kube-probe/") {
			noteProbe()
		}
		_, _ = io.WriteString(w, Greeting) // The caller sees the failure.
	})}
	defer server.Close()
	go server.Serve(listener) //nolint:errcheck // If it fails, so does PathHTTP.

	keepTrying(ctx, t, evidence.PathHTTP, []chan struct{}{probed}, func(ctx context.Context, probed chan struct{}) error {
		select {
		case <-probed:
			return nil
		case <-ctx.Done():
			return errors.New("no probe has arrived")
		}
	})
	keepTrying(ctx, t, evidence.PathNode, targets.Nodes, Handshake)
	keepTrying(ctx, t, evidence.PathPod, targets.Pods, Connect)
	keepTrying(ctx, t, evidence.PathService, targets.Service, Handshake)
	keepTrying(ctx, t, evidence.PathDNS, targets.DNS, func(ctx context.Context, q evidence.Query) error {
		err := Resolve(ctx, q)
		if err == nil {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.DNS = q
		}
		return err
	})
	return t.print(ctx, out)
}

// print tells at once of a pass, and of a path's first failures. The rest waits, since containerd's shim uses CPU for each line,
// and the agent knows a frozen containerd by 1.5 s in which its unit uses none.
func (t *trial) print(ctx context.Context, out io.Writer) error {
	const firstFailures, quiet = 3, 3 * time.Second
	var printed time.Time
	for lastNews := -1; Pause(ctx, 500*time.Millisecond); {
		news, failing := 0, false
		t.mu.Lock()
		for _, try := range t.Tries {
			if news, failing = news+min(try.Failures, firstFailures), failing || !try.Passed; try.Passed {
				news += firstFailures + 1
			}
		}
		line, err := json.Marshal(t.Trial)
		t.mu.Unlock()
		if err == nil && (news != lastNews || failing && time.Since(printed) >= quiet) {
			lastNews, printed = news, time.Now()
			_, err = out.Write(append(line, '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func keepTrying[T any](ctx context.Context, t *trial, path evidence.Path, targets []T, try func(context.Context, T) error) {
	if len(targets) == 0 {
		return
	}
	note := func(result evidence.Try) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.Tries[path] = result
	}
	note(evidence.Try{})
	var next atomic.Uint32
	// The targets take turns. A healthy node makes one connection for each path.
	go Retry(ctx, note, func(ctx context.Context) error {
		return Any(ctx, next.Load() > 0, func(ctx context.Context) error { return try(ctx, targets[int(next.Add(1))%len(targets)]) })
	})
}

// Retry calls try, at most once a second, until it passes or ctx ends. It gives each result to note.
func Retry(ctx context.Context, note func(evidence.Try), try func(context.Context) error) {
	for failures := 1; ctx.Err() == nil; failures++ {
		began := time.Now()
		one, cancel := context.WithTimeout(ctx, Patience)
		err := try(one)
		if cancel(); err == nil {
			note(evidence.Try{Passed: true})
			return
		}
		note(evidence.Try{Failures: failures, Error: err.Error()})
		Pause(ctx, time.Second-time.Since(began))
	}
}

// Pause reports false if ctx ends first.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
