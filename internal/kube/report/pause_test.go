package report

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/kube"
)

// A forgetfulServer shows no condition whatever it is sent, as if another writer undid each patch.
// It lets the tests count writes on a clock of their own.
type forgetfulServer struct {
	patches, events atomic.Int32
	failing         atomic.Bool
}

func (s *forgetfulServer) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodPatch {
		s.patches.Add(1)
	} else {
		s.events.Add(1)
	}
	if s.failing.Load() {
		return nil, io.ErrClosedPipe
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(`{"apiVersion":"v1","kind":"Node"}`)),
	}, nil
}

func startReporter(t *testing.T, server *forgetfulServer) *Reporter {
	client, err := kube.NewClient(&rest.Config{Host: "https://127.0.0.1", Transport: server}, "n")
	if err != nil {
		t.Fatal(err)
	}
	r := New(client, fixedView{&corev1.Node{}}, zap.NewNop())
	var running sync.WaitGroup
	running.Go(func() { r.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return r
}

func publish(r *Reporter, status engine.Status, reason string) {
	r.Publish([]engine.Verdict{{Condition: catalog.SystemdProblem, Status: status, Reason: catalog.Reason(reason)}}, nil, time.Now())
	synctest.Wait()
}

// forAMinute calls tick as often as the agent's loop ever does.
func forAMinute(tick func(i int)) {
	for i := range 3000 {
		tick(i)
		time.Sleep(20 * time.Millisecond)
	}
}

func eitherStatus(i int) engine.Status {
	return []engine.Status{engine.True, engine.False}[i%2]
}

func TestAFightWithAnotherWriterSlowsDownAndHoldsUpNoChangeOfStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server forgetfulServer
		r := startReporter(t, &server)
		forAMinute(func(int) { publish(r, engine.False, "Healthy") })
		if patches := server.patches.Load(); patches < 10 || patches > 18 {
			t.Errorf("a minute's fight took %d patches", patches)
		}
		server.patches.Store(0)
		if publish(r, engine.True, "Sick"); server.patches.Load() == 0 {
			t.Error("a change of status waits for the fight's pause")
		}
	})
}

func TestQueuedEventsHoldUpNoChangeOfStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server forgetfulServer
		r := startReporter(t, &server)
		publish(r, engine.False, "Healthy")
		for range 40 {
			r.Emit(kube.Event{Reason: "Noise"})
		}
		time.Sleep(time.Second)
		server.patches.Store(0)
		publish(r, engine.True, "Sick")
		time.Sleep(500 * time.Millisecond)
		if server.patches.Load() == 0 {
			t.Error("a change of status waits for the events")
		}
		time.Sleep(time.Minute)
		if events := server.events.Load(); events != 41 {
			t.Errorf("%d events were sent, of 41", events)
		}
	})
}

func TestChangesOfStatusDoNotHurryAFailingServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server forgetfulServer
		server.failing.Store(true)
		r := startReporter(t, &server)
		forAMinute(func(i int) { publish(r, eitherStatus(i), "Same") })
		if patches := server.patches.Load(); patches < 5 || patches > 10 {
			t.Errorf("it tried %d times in a minute", patches)
		}
	})
}

func TestAStatusThatNeverSettlesIsWrittenAtTheClientsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server forgetfulServer
		r := startReporter(t, &server)
		forAMinute(func(i int) { publish(r, eitherStatus(i), "Same") })
		const most = int32(60*rest.DefaultQPS) + int32(rest.DefaultBurst)
		if patches, events := server.patches.Load(), server.events.Load(); patches+events > most || min(patches, events) < 60 {
			t.Errorf("a minute took %d patches and %d events", patches, events)
		}
	})
}
