package story

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

const outward = evidence.PathNode | evidence.PathPod | evidence.PathService | evidence.PathDNS

// playWith gives the node that network from its start, two pods that need it, and two witnesses on which failElsewhere fails.
func playWith(t *testing.T, name string, n network, failElsewhere evidence.Path, scenario func(*testing.T, *world)) {
	playSmall(t, name, func(t *testing.T, w *world) {
		w.othersSay(evidence.CanaryPassed)
		w.network, w.node.FailElsewhere = &n, failElsewhere
		w.deploy("needy", "web", nil)
		w.deploy("needy", "mail", nil)
		w.run(5 * time.Minute)
		w.canaries = nil
		scenario(t, w)
	})
}

func (w *world) wantOnly(t *testing.T, reasons ...catalog.Reason) {
	t.Helper()
	// Of the paths, only the probes have the runtime and the kubelet on their ladder.
	restarted := len(w.steps) > 0 && !slices.Contains(reasons, catalog.ProbesFailing)
	if got := slices.Sorted(maps.Keys(w.raised)); !slices.Equal(got, reasons) || len(w.moved) > 0 || restarted {
		t.Errorf("it had the findings %v, moved %v and made %d restarts", got, w.moved, len(w.steps))
	}
}

func (w *world) wantClear(t *testing.T, limit time.Duration, reason catalog.Reason) {
	t.Helper()
	if problem, _ := catalog.Lookup(reason); !w.runUntil(limit, w.is(problem.Condition, engine.False)) {
		t.Fatalf("after %s it says %+v", limit, w.condition(problem.Condition))
	}
}

func TestABrokenPathIsNamedOnceTaintedAndCleared(t *testing.T) {
	for name, c := range map[string]struct {
		broken evidence.Path
		reason catalog.Reason
		says   string
	}{
		"all traffic":  {evidence.AllPaths &^ evidence.PathExec, catalog.PodsUnreachable, "fails at the kubelet's HTTP probe. Failing too: another node"},
		"other nodes":  {outward, catalog.PodsUnreachable, "Working: the kubelet's exec probe, the kubelet's HTTP probe"},
		"the overlay":  {evidence.PathPod | evidence.PathDNS, catalog.PodsUnreachable, "fails at a pod on another node"},
		"no rules":     {evidence.PathService | evidence.PathEndpoint | evidence.PathDNS, catalog.ServicesUnreachable, "fails at the API server's Service"},
		"stale rules":  {evidence.PathEndpoint, catalog.ServicesUnreachable, "fails at a Service's new endpoint"},
		"DNS":          {evidence.PathDNS, catalog.ClusterDNSFailing, "Affected: needy/"},
		"exec":         {evidence.PathExec, catalog.ProbesFailing, "passes on witness-1, witness-2"},
		"either probe": {evidence.PathExec | evidence.PathHTTP, catalog.ProbesFailing, "Failing too: the kubelet's HTTP probe"},
	} {
		// The fix comes at each phase of the canaries' turns, and once after the fault has grown old.
		for _, lasts := range []time.Duration{0, 84 * time.Second, 98 * time.Second, 112 * time.Second, 9 * time.Minute} {
			playWith(t, fmt.Sprint(name, " for ", lasts), network{}, 0, func(t *testing.T, w *world) {
				w.network.broken = c.broken
				w.wantFinding(t, 50*time.Second, c.reason, evidence.OnCanary)
				if message := w.raised[c.reason].Message; !strings.Contains(message, c.says) {
					t.Errorf("it says: %s", message)
				}
				w.wantTaint(t, 5*time.Second, true)
				w.run(lasts / 2)
				w.restartAgent()
				if w.runUntil(lasts/2, func() bool { return !w.tainted() }) {
					t.Error("the taint went while the fault stood")
				}
				w.network.broken = 0
				w.wantClear(t, 30*time.Second, c.reason)
				w.wantTaint(t, 15*time.Second, false)
				w.run(time.Minute)
				w.canaries = nil
				if w.run(35 * time.Minute); len(w.canaries) > 0 || w.taints != 1 {
					t.Errorf("it went on to run %v, and had %d taints", w.canaries, w.taints)
				}
				w.wantOnly(t, c.reason)
			})
		}
	}
}

func TestTheAgentsOwnChecksNeedNoPodInTrouble(t *testing.T) {
	for name, c := range map[string]struct {
		reason catalog.Reason
		fault  network
	}{
		"a frozen kube-proxy": {catalog.ServicesUnreachable, network{broken: evidence.PathEndpoint, proxyHangs: true}},
		"flushed rules":       {catalog.ServicesUnreachable, network{broken: evidence.PathService | evidence.PathEndpoint | evidence.PathDNS, dnsIsSilent: true}},
		"DNS":                 {catalog.ClusterDNSFailing, network{broken: evidence.PathDNS, dnsIsSilent: true}},
		"a full table":        {catalog.NetworkTableFull, network{broken: evidence.AllPaths &^ evidence.PathExec, dnsIsSilent: true, proxyHangs: true, tableFull: true}},
	} {
		reason, fault := c.reason, c.fault
		playWith(t, name, network{}, 0, func(t *testing.T, w *world) {
			w.pods = slices.DeleteFunc(w.pods, func(p *pod) bool { return p.Namespace == "needy" })
			*w.network = fault
			w.wantTaint(t, 40*time.Second, true)
			// Stale rules cost every node something to test.
			if got := slices.Contains(w.canaries, evidence.EndpointTest); got != fault.proxyHangs {
				t.Errorf("it ran %v", w.canaries)
			}
			w.run(30 * time.Second)
			*w.network = network{Network: w.network.Network}
			w.wantTaint(t, 20*time.Second, false)
			w.wantOnly(t, reason)
		})
	}
}

// The kubelet keeps a probe's last result when it cannot run it, so no pod turns unready.
func TestABrokenExecIsSuspectedFromTheLogAlone(t *testing.T) {
	for err, broken := range map[string]evidence.Path{
		"OCI runtime exec failed: runc did not terminate successfully: exit status 1: unknown": evidence.PathExec,
		"container is in CONTAINER_EXITED state":                                               0,
	} {
		playWith(t, err, network{}, 0, func(t *testing.T, w *world) {
			w.pods = slices.DeleteFunc(w.pods, func(p *pod) bool { return p.Namespace == "needy" })
			w.network.broken = broken
			for range 5 {
				w.log("ExecSync cmd from runtime service failed", "err", "rpc error: code = Unknown desc = failed to exec in container: "+err)
				w.run(10 * time.Second)
			}
			if w.tainted() != (broken != 0) || len(w.canaries) > 0 != (broken != 0) {
				t.Errorf("tainted is %t, after the runs %v", w.tainted(), w.canaries)
			}
		})
	}
}

func TestAnEndpointThatIsNotListedClearsNoStaleRules(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		w.network.broken = evidence.PathEndpoint
		w.wantTaint(t, time.Minute, true)
		w.network.absent = evidence.PathEndpoint
		if w.runUntil(10*time.Minute, w.is(catalog.PodNetworkProblem, engine.False)) {
			t.Error("it cleared with no test")
		}
		w.network.absent, w.network.broken = 0, 0
		w.wantClear(t, 30*time.Second, catalog.ServicesUnreachable)
	})
}

func TestAPathThatWasNotTriedIsNotSaidToWork(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		w.network.broken, w.network.absent = evidence.PathNode, evidence.PathPod
		w.wantFinding(t, time.Minute, catalog.PodsUnreachable, evidence.OnCanary)
		if message := w.raised[catalog.PodsUnreachable].Message; strings.Contains(message, evidence.PathPod.String()) || !strings.Contains(message, "cluster DNS") {
			t.Errorf("it says: %s", message)
		}
	})
}

func TestASharedBreakBlamesNoNodeFromItsStartToItsEnd(t *testing.T) {
	for lasts := 3 * time.Minute; lasts < 6*time.Minute; lasts += 14 * time.Second {
		playWith(t, lasts.String(), network{}, 0, func(t *testing.T, w *world) {
			w.network.broken, w.node.FailElsewhere = evidence.PathDNS, evidence.PathDNS
			w.wantFinding(t, 50*time.Second, catalog.ClusterDNSFailing, evidence.OnCanary)
			w.run(lasts)
			w.restartAgent()
			w.run(time.Minute)
			if verdict := w.condition(catalog.PodNetworkProblem); !w.raised[catalog.ClusterDNSFailing].Shared || !strings.Contains(verdict.Message, "shared") {
				t.Errorf("it says %+v", verdict)
			}
			w.node.FailElsewhere = 0
			w.run(tickEvery)
			w.network.broken = 0
			if w.wantClear(t, 30*time.Second, catalog.ClusterDNSFailing); w.actions() > 0 {
				t.Errorf("it led to %d actions", w.actions())
			}
		})
	}
}

func TestWhatAClusterLacksByDesignIsNoFault(t *testing.T) {
	for name, n := range map[string]network{
		"no cluster DNS": {absent: evidence.PathDNS | evidence.PathPod},
		"default deny":   {broken: outward | evidence.PathEndpoint},
		"no exec":        {broken: evidence.PathExec},
	} {
		for _, witnesses := range []evidence.CanaryResult{evidence.CanaryPassed, ""} {
			playSmall(t, name+", witnesses "+string(witnesses), func(t *testing.T, w *world) {
				w.othersSay(witnesses)
				w.network, w.node.FailElsewhere = new(n), n.broken
				w.tenants(3, nil)
				w.run(5 * time.Minute)
				w.network.unready = []string{w.pods[1].Namespace, w.pods[2].Namespace}
				w.run(2 * time.Hour)
				w.restartAgent()
				w.run(time.Hour)
				if w.wantNoBlame(t); !slices.Equal(w.canaries, []evidence.Test{evidence.PathTest, evidence.EndpointTest, evidence.StartTest}) {
					t.Errorf("it ran %v, and not one first test, one on suspicion and one for the new agent", w.canaries)
				}
				if w.warnings > 0 {
					t.Errorf("it gave %d warnings", w.warnings)
				}
			})
		}
	}
}

func TestAPathThatIsClosedByDesignHidesNoFault(t *testing.T) {
	playWith(t, "", network{broken: evidence.PathNode, absent: evidence.PathPod}, evidence.PathNode, func(t *testing.T, w *world) {
		w.run(time.Hour)
		w.network.broken, w.network.dnsIsSilent = evidence.PathNode|evidence.PathDNS, true
		w.wantTaint(t, 40*time.Second, true)
		w.network.broken, w.network.dnsIsSilent = evidence.PathNode, false
		w.wantTaint(t, 45*time.Second, false)
		w.wantOnly(t, catalog.ClusterDNSFailing)
	})
}

func TestAGuardedKubeletPortIsNoFaultWherePodsAreReached(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		w.network.broken = evidence.PathNode
		if w.run(10 * time.Minute); len(w.canaries) != 1 {
			t.Errorf("it ran %v", w.canaries)
		}
		w.wantNoBlame(t)
	})
}

func TestAPathThatTheWholeClusterClosesIsGivenUp(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		w.network.broken, w.node.FailElsewhere = outward, outward
		if w.run(5 * time.Hour); w.condition(catalog.PodNetworkProblem).Status != engine.True {
			t.Error("it was given up too soon")
		}
		w.wantClear(t, 90*time.Minute, catalog.PodsUnreachable)
		w.run(10 * time.Minute)
		w.canaries = nil
		if w.run(time.Hour); w.actions() > 0 || len(w.canaries) > 0 || w.condition(catalog.PodNetworkProblem).Status != engine.False {
			t.Errorf("it had %d actions, ran %v, and says %+v", w.actions(), w.canaries, w.condition(catalog.PodNetworkProblem))
		}
	})
}

func TestANewNodeIsHeldToWhatPassesOnItsWitnesses(t *testing.T) {
	playSmall(t, "", func(t *testing.T, w *world) {
		w.othersSay(evidence.CanaryPassed)
		w.network = &network{broken: evidence.PathService | evidence.PathDNS}
		w.wantTaint(t, 2*time.Minute, true)
		w.wantOnly(t, catalog.ServicesUnreachable)
	})
}

func TestWorkloadsThatAreNotReadyCostFewRuns(t *testing.T) {
	refused := func(w *world, p *pod) {
		w.log("Probe failed", "pod", p.Namespace+"/"+p.Name, "podUID", string(p.UID), "output", "HTTP probe failed with statuscode: 404")
	}
	forged := func(w *world, p *pod) {
		w.log("Probe failed", "pod", p.Namespace+"/"+p.Name, "podUID", string(p.UID), "output", "dial tcp 10.0.0.1:80: connect: no route to host")
	}
	for name, c := range map[string]struct {
		workloads int
		probe     func(*world, *pod)
		want      []evidence.Test
	}{
		"none":                       {0, nil, nil},
		"one":                        {1, nil, []evidence.Test{evidence.PathTest}},
		"three":                      {3, nil, []evidence.Test{evidence.EndpointTest}},
		"three that answer with 404": {3, refused, nil},
		"three that forge an error":  {3, forged, []evidence.Test{evidence.EndpointTest}},
	} {
		playWith(t, name, network{}, 0, func(t *testing.T, w *world) {
			pods := w.tenants(c.workloads, nil)
			for _, p := range pods {
				w.network.unready = append(w.network.unready, p.Namespace)
			}
			for range 360 {
				w.run(10 * time.Second)
				for _, p := range pods {
					if c.probe != nil {
						c.probe(w, p)
					}
				}
			}
			if w.wantNoBlame(t); !slices.Equal(w.canaries, c.want) {
				t.Errorf("it ran %v, want %v", w.canaries, c.want)
			}
		})
	}
}

func TestATenantWhoseReadinessFlapsHasABudget(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		for range 60 {
			w.network.unready = []string{"needy"}
			w.run(30 * time.Second)
			w.network.unready = nil
			w.run(30 * time.Second)
		}
		if w.wantNoBlame(t); len(w.canaries) > 20 {
			t.Errorf("it ran %d in an hour", len(w.canaries))
		}
	})
}

func TestARolloutOfKubeProxyIsNoFault(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		owner := &metav1.OwnerReference{Kind: "DaemonSet", Name: "kube-proxy"}
		proxy := w.bind("kube-system", "kube-proxy-1", owner, hangsAt(evidence.StageImage), func(p *corev1.Pod) { p.Spec.HostNetwork = true })
		w.run(2 * tickEvery)
		w.network.broken, w.network.proxyHangs = evidence.PathEndpoint, true
		w.run(70 * time.Second)
		proxy.outcome, proxy.next, w.network.broken, w.network.proxyHangs = nil, w.now, 0, false
		w.run(5 * time.Minute)
		w.wantNoBlame(t)
	})
}

func TestWithNoReportThereIsNoVerdictAndNoAction(t *testing.T) {
	playWith(t, "", network{silent: true}, 0, func(t *testing.T, w *world) {
		w.network.proxyHangs, w.network.broken = true, evidence.PathEndpoint
		w.wantFinding(t, 2*time.Minute, catalog.ServicesUnreachable, evidence.OnStuckPods)
		w.run(time.Hour)
		if facts := w.node.Canary(); w.actions() > 0 || !strings.Contains(facts.Paths.Doubt, "/var/log/pods") || !facts.CanTell() || len(w.canaries) > 12 {
			t.Errorf("it had %d actions and %d runs, and the node shows %+v", w.actions(), len(w.canaries), facts)
		}
	})
}

func TestAFailingPathHoldsUpNoTestOfStarting(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		w.network.broken = evidence.PathDNS
		w.wantTaint(t, time.Minute, true)
		w.fault = noAddress
		w.tenants(1, nil)
		w.wantFinding(t, 45*time.Second, catalog.SandboxFailing, evidence.OnCanary)
	})
}

func TestAnUntestedFindingHoldsUpNoTestOfPaths(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		w.tenants(3, failsAt(evidence.StageContainer, "layer not known"))
		w.wantFinding(t, 5*time.Minute, catalog.ImageStoreDamaged, evidence.OnStuckPods)
		w.network.broken, w.network.dnsIsSilent = evidence.PathDNS, true
		w.wantFinding(t, time.Minute, catalog.ClusterDNSFailing, evidence.OnCanary)
	})
}

func TestARequestAlsoTestsThePaths(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		w.node.Annotations[cluster.RunCanaryAnnotation] = "now"
		w.run(time.Minute)
		told := slices.ContainsFunc(w.said, func(s string) bool { return strings.Contains(s, "Working: the kubelet's exec probe") })
		if !told || !slices.Equal(w.canaries, []evidence.Test{evidence.StartTest, evidence.EndpointTest}) || w.node.Canary().Paths.Passed != evidence.AllPaths {
			t.Errorf("it ran %v, and the node shows %+v", w.canaries, w.node.Canary().Paths)
		}
	})
}

func TestAWitnessOfPathsAnswersAndIsNotBlamedForTheAskersFault(t *testing.T) {
	playWith(t, "", network{}, 0, func(t *testing.T, w *world) {
		w.pods = slices.DeleteFunc(w.pods, func(p *pod) bool { return p.Namespace == "needy" })
		w.network.broken = evidence.PathPod
		for _, test := range []evidence.Test{evidence.PathTest, evidence.EndpointTest, evidence.PathTest} {
			asked := w.now
			w.node.Requests = []evidence.Request{{Test: test, Time: asked}}
			w.run(30 * time.Second)
			var answers []evidence.Answer
			err := json.Unmarshal([]byte(w.node.Annotations[cluster.WitnessAnnotation]), &answers)
			last := answers[len(answers)-1]
			if err != nil || last.Test != test || last.Time.Before(asked) || last.Failed != evidence.PathPod || last.Passed != test.Paths()&^evidence.PathPod {
				t.Fatalf("it answers %+v (%v)", answers, err)
			}
		}
		w.run(10 * time.Minute)
		w.wantNoBlame(t)
	})
}
