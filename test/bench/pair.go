//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/test/lab"
)

// peerRules cover four of the faults that the agent's catalogue does.
const peerRules = `{"plugin": "journald", "pluginConfig": {"source": "kubelet"}, "logPath": %q, "lookback": "0s", "bufferSize": 10, "source": "peer",
"conditions": [{"type": "PeerProblem", "reason": "Fine", "message": "fine"}],
"rules": [
  {"type": "permanent", "condition": "PeerProblem", "reason": "DelegationMismatch", "pattern": "cgroups exist and are correctly applied.*Delegation not available.*"},
  {"type": "permanent", "condition": "PeerProblem", "reason": "StaleDBusConnection", "pattern": "cgroups exist and are correctly applied.*dbus: connection closed.*"},
  {"type": "permanent", "condition": "PeerProblem", "reason": "CgroupDriverMismatch", "pattern": "expected cgroupsPath to be of format.*"},
  {"type": "temporary", "reason": "PLEGUnhealthy", "pattern": "PLEG is not healthy.*"}]}`

// A pair is the agent and the peer, running at once on one journal. The peer may be nil.
type pair struct {
	agent, peer *lab.Process
	faults      int
}

func (b *bench) startPair(ctx context.Context) (*pair, error) {
	p := &pair{}
	var err error
	if p.agent, err = b.startAgent(ctx); err != nil {
		return nil, err
	}
	if b.peerPath != "" {
		rules := filepath.Join(b.dir, "peer.json")
		if err := os.WriteFile(rules, fmt.Appendf(nil, peerRules, b.Host.Root+"/var/log/journal"), 0o600); err != nil {
			return nil, err
		}
		p.peer, err = b.Start(exec.CommandContext(ctx, b.peerPath, "--config.system-log-monitor="+rules, "--hostname-override="+lab.NodeName,
			"--apiserver-override=?inClusterConfig=false&auth="+b.Kubeconfig))
		if err != nil {
			return nil, err
		}
		if _, err := b.AwaitCondition(ctx, time.Minute, "PeerProblem", corev1.ConditionFalse, "Fine"); err != nil {
			return nil, fmt.Errorf("%w\n%s", err, p.peer.Log())
		}
	}
	return p, b.awaitAgent(ctx)
}

func (b *bench) startAgent(ctx context.Context) (*lab.Process, error) {
	return b.StartAgent(ctx, b.agentPath, "--canary=on", "--quarantine=on", "--move-pods=on", "--repair=on", "--history=on")
}

// passCanaries stands in for the kubelet that the site lacks.
func (b *bench) passCanaries(ctx context.Context) (stop func()) {
	const path = "/api/v1/namespaces/" + evidence.CanaryNamespace + "/pods/" + lab.NodeName
	ctx, cancel := context.WithCancel(ctx)
	var kubelet sync.WaitGroup
	kubelet.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			// It fails while there is no canary. The API server deletes one that has ended at once.
			_, _ = b.Request(ctx, http.MethodPatch, path+"/status", `{"status":{"phase":"Succeeded"}}`)
		}
	})
	return func() {
		cancel()
		kubelet.Wait()
	}
}

// awaitCanary has the agent run one, so that it has used all that it ever does on a healthy node.
func (b *bench) awaitCanary(ctx context.Context, p *pair) error {
	request := fmt.Sprintf(`{"metadata":{"annotations":{%q:"now"}}}`, cluster.RunCanaryAnnotation)
	if _, err := b.Request(ctx, http.MethodPatch, "/api/v1/nodes/"+lab.NodeName, request); err != nil {
		return err
	}
	return lab.Await(ctx, time.Minute, "a canary to pass", func() error {
		if log := p.agent.Log(); !strings.Contains(log, `"canary":"passed"`) {
			return errors.New(log)
		}
		return nil
	})
}

func (b *bench) awaitAgent(ctx context.Context) error {
	return lab.Await(ctx, time.Minute, "the agent", func() error {
		_, err := b.Get(ctx, lab.AgentURL+"/readyz")
		return err
	})
}

func (p *pair) stop() {
	if p.agent.Kill(); p.peer != nil {
		p.peer.Kill()
	}
}

// both measures each of the pair.
func (p *pair) both(measure func(pid int) float64) (ours, theirs float64) {
	if p.peer != nil {
		theirs = measure(p.peer.PID())
	}
	return measure(p.agent.PID()), theirs
}

// fault logs a conclusive line for a real pod, and times each one's condition.
// It takes two faults in turn, since the peer's condition never clears.
func (b *bench) fault(ctx context.Context, p *pair) (ours, theirs time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	pod, err := b.AddPod(ctx, lab.Pod(fmt.Sprint("stuck-", time.Now().UnixNano())), lab.Admitted())
	if err != nil {
		return 0, 0, err
	}
	line, reason := lab.DelegationFailure(pod), "DelegationMismatch"
	if p.faults++; p.faults%2 == 0 {
		line, reason = strings.Replace(line, "Delegation not available for unit type", "dbus: connection closed by user", 1), "StaleDBusConnection"
	}
	var said time.Time
	watch, done := context.WithCancel(ctx)
	defer done()
	_ = b.WatchNode(watch, func(node corev1.Node) { // It ends when done is called.
		if said.IsZero() {
			said, err = time.Now(), b.Say(line)
			return
		}
		for _, c := range node.Status.Conditions {
			if c.Reason == reason && c.Type == "PeerProblem" {
				theirs = cmp.Or(theirs, time.Since(said))
			} else if c.Reason == reason {
				ours = cmp.Or(ours, time.Since(said))
			}
		}
		if ours > 0 && (theirs > 0 || p.peer == nil) {
			done()
		}
	})
	if err = cmp.Or(err, ctx.Err(), b.AddCgroup(string(pod.UID)), b.DeletePod(ctx, pod.Name, true)); err == nil {
		_, err = b.AwaitCondition(ctx, time.Minute, "PodCgroupProblem", corev1.ConditionFalse, "")
	}
	return ours, theirs, err
}
