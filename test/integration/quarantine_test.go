//go:build linux

package integration

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/taint"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// taintKeys leaves out the one that the API server gives a new node.
func (s *site) taintKeys(node string) string {
	keys := s.kubectl("get", "node", node, "--output", "jsonpath={.spec.taints[*].key}")
	keys = strings.NewReplacer(corev1.TaintNodeNotReady, "", catalog.TaintKey, "ours").Replace(keys)
	return strings.Join(strings.Fields(keys), " ")
}

func (s *site) awaitQuarantine(taints, holders string) {
	s.t.Helper()
	labtest.Await(s.t, soon, fmt.Sprintf("the taints %q and the holders %q", taints, holders), func() error {
		if gotTaints, gotHolders := s.taintKeys(lab.NodeName), s.placeHolders(); gotTaints != taints || gotHolders != holders {
			return fmt.Errorf("they are %q and %q", gotTaints, gotHolders)
		}
		return nil
	})
}

// addReplica makes an admitted pod of a ReplicaSet's. It is bound as a scheduler
// binds one, unless its template names the node.
func (s *site) addReplica(name, templatesNode string) corev1.Pod {
	pod := lab.Pod(name)
	pod.Spec.NodeName = templatesNode
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: "1", Controller: new(true)}}
	_, err := s.CreatePod(s.t.Context(), pod)
	s.check(err)
	path := "/api/v1/namespaces/default/pods/" + name
	if templatesNode == "" {
		s.request("POST", path+"/binding", "{metadata: {name: "+name+"}, target: {name: "+lab.NodeName+"}}")
	}
	s.request("PATCH", path+"/status", `{"status":`+lab.Admitted()+`}`)
	made, err := lab.Get[corev1.Pod](s.t.Context(), s.Cluster, path)
	s.check(err)
	return made
}

func (s *site) deletedPods() string {
	return s.kubectl("get", "pods", "--output", "jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}")
}

func TestAnAgentFencesItsNodeAndLetsItGo(t *testing.T) {
	s := newSite(t, "QUARANTINE=on", "MOVE_PODS=on")
	var err error
	s.AgentKubeconfig, err = s.WriteKubeconfig(s.tokenOn(lab.NodeName))
	s.check(err)
	on := []string{"--quarantine=on", "--move-pods=on"}
	pause := func(annotation string) {
		s.kubectl("annotate", "namespace", lab.AgentNamespace, remedy.PauseAnnotation+annotation)
	}
	s.setFleetSize(3)
	s.addWorker("spare")
	s.configure("thresholds: {podCgroupGrace: 3s}\nquarantine: {movesPerMinute: 60}")
	s.start(program, "--quarantine=dry-run")
	s.awaitHealthy()
	stuck := []corev1.Pod{s.breakKubelet("bare"), s.addReplica("pinned", lab.NodeName), s.addReplica("web", "")}
	for _, pod := range stuck[1:] {
		s.check(s.Say(lab.DelegationFailure(pod)))
	}
	s.event("QuarantineDryRun", "Would taint the node for DelegationMismatch, within the fleet's cap of 1")
	s.stop()
	s.awaitQuarantine("", lab.NodeName)
	contains(t, s.request("GET", leasesPath, ""), `"name":"dry-run-quarantine-0"`)

	s.request("POST", leasesPath, "{metadata: {name: quarantine-0}, spec: {holderIdentity: other}}")
	s.start(program, on...)
	s.event("QuarantineHeld", "the fleet's cap of 1 node is reached, by other")
	s.awaitMetric(`nodeagent_quarantine_held{hold="CapReached"}`, is(1))
	contains(t, s.run(1, "status"), "not tainted: CapReached", "quarantine-0: other")
	s.request("DELETE", leasesPath+"/quarantine-0", "")
	s.awaitQuarantine("ours", lab.NodeName)
	s.event("Quarantined", "DelegationMismatch")
	s.event("PodMoved", "default/web")
	s.awaitMetric(`nodeagent_quarantined{reason="DelegationMismatch"}`, is(1))
	contains(t, s.kubectl("events", "--for", "pod/web"), "PodMoved")

	// A new agent carries on, and a pause does not hold the release.
	s.agent.Kill()
	s.start(program, on...)
	s.awaitMetric(`nodeagent_quarantined{reason="DelegationMismatch"}`, is(1))
	labtest.Await(t, soon, "the new agent to have had its chance to move pods", func() error {
		if age := time.Since(time.Unix(int64(s.metric("process_start_time_seconds")), 0)); age < 12*time.Second {
			return fmt.Errorf("it is %s old", age)
		}
		return nil
	})
	pause("=freeze")
	for _, pod := range stuck[:2] {
		s.check(s.AddCgroup(string(pod.UID)))
		s.request("PATCH", "/api/v1/namespaces/default/pods/"+pod.Name+"/status", fmt.Sprintf(
			`{"status":{"phase":"Running","podIP":"10.0.0.1","containerStatuses":[{"name":"main","state":{"running":{"startedAt":%q}}}]}}`,
			time.Now().Format(time.RFC3339)))
	}
	s.awaitQuarantine("", "")
	s.event("QuarantineLifted", "DelegationMismatch has cleared, and a pod has started")
	told := slices.DeleteFunc(s.eventReasons(), func(reason string) bool { return reason != "Quarantined" && reason != "PodMoved" })
	if deleted := s.deletedPods(); deleted != "web" || len(told) != 3 { // The move is told on the pod too.
		t.Errorf("it deleted %q, and told %v", deleted, told)
	}

	// With quarantine off, an agent that still has the rights removes what it finds.
	s.stop()
	s.kubectl("taint", "node", lab.NodeName, catalog.TaintKey+"=Left:NoSchedule", "theirs:NoSchedule")
	s.start(program)
	s.awaitQuarantine("theirs", "")
}

// quarantineAPI gives a node the real client, and calls before ahead of each write of a taint or a slot.
func (s *site) quarantineAPI(node string, before func(write string)) *taint.Quarantine {
	client := s.clientWith(node, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if write := quarantineWrite(request); write != "" {
			before(write)
		}
		return next.RoundTrip(request)
	})
	return s.quarantineThrough(client)
}

func (s *site) quarantineThrough(client *kube.Client) *taint.Quarantine {
	view := watch.NewView(client, func() {})
	go view.Run(s.t.Context())
	labtest.Await(s.t, soon, "the view of a node", func() error { _, err := view.Node(); return err })
	api := taint.NewQuarantine(view, client, lab.AgentNamespace)
	api.Node() // The remedy reads the node before it acts.
	return api
}

func TestQuarantineInRaces(t *testing.T) {
	s := newSite(t, "QUARANTINE=on", "MOVE_PODS=on")
	ctx := t.Context()
	s.addWorker("spare")
	var racesWith string
	var race func()
	api := s.quarantineAPI(lab.NodeName, func(write string) {
		if write == racesWith {
			racesWith = ""
			race()
		}
	})
	taint := func(api *taint.Quarantine, limit int) error {
		return api.Taint(ctx, quarantine.Command{Task: quarantine.Taint, Reason: "A", Cap: limit})
	}
	refused := func(err error, holder string) {
		t.Helper()
		if full, ok := errors.AsType[*quarantine.FullError](err); !ok || !slices.Contains(full.Holders, holder) {
			t.Fatalf("got %v, and want a refusal that names %s", err, holder)
		}
	}

	// Another writer adds one taint and removes another, between the agent's read and its patch.
	s.kubectl("taint", "node", lab.NodeName, "first:NoSchedule")
	racesWith, race = "patch", func() { s.kubectl("taint", "node", lab.NodeName, "second:NoExecute", "first-") }
	s.check(taint(api, 1))
	s.awaitQuarantine("second ours", lab.NodeName)
	racesWith, race = "patch", func() { s.kubectl("taint", "node", lab.NodeName, "third:NoSchedule", "second-") }
	s.check(api.Release(ctx))
	s.awaitQuarantine("third", "")

	// Another node takes the last slot in the same gap.
	s.check(s.AddNode(ctx, "rival", ""))
	rival := s.quarantineAPI("rival", func(string) {})
	racesWith, race = "take", func() { s.check(taint(rival, 1)) }
	refused(taint(api, 1), "rival")
	s.awaitQuarantine("third", "rival")

	// A slot above a lowered cap still counts.
	s.check(errors.Join(taint(api, 2), rival.Release(ctx)))
	refused(taint(rival, 1), lab.NodeName)

	// The slot of a deleted node does not cover a new one of its name.
	s.check(taint(rival, 2))
	s.request("DELETE", "/api/v1/nodes/rival", "")
	s.check(s.AddNode(ctx, "rival", ""))
	refused(taint(s.quarantineAPI("rival", func(string) {}), 2), "rival")

	// A pod that starts after it was judged is left alone.
	judged := s.addReplica("web", "")
	s.request("PATCH", "/api/v1/namespaces/default/pods/web/status", `{"status":{"phase":"Running"}}`)
	pod := cluster.Summarise(&judged)
	if moved, err := api.Move(ctx, pod, ""); !pod.Movable() || moved || err != nil || s.deletedPods() != "" {
		t.Errorf("a move of %+v gave %t, %v", pod, moved, err)
	}

	s.check(s.AddNamespace(ctx, evidence.CanaryNamespace))
	for _, name := range []string{lab.NodeName, "theirs"} {
		_, err := s.CreatePod(ctx, lab.Pod(name, func(pod *corev1.Pod) { pod.Namespace = evidence.CanaryNamespace }))
		s.check(err)
	}
	contains(t, s.run(0, "cleanup", "--dry-run"), "Would remove the taint from node node1", "Would remove the canary of node node1")
	contains(t, s.run(1, "status", lab.NodeName), "QuarantineAbandoned")
	s.run(0, "cleanup")
	s.awaitQuarantine("third", "")
	if left := s.kubectl("get", "pods", "--namespace", evidence.CanaryNamespace, "--output", "name"); strings.TrimSpace(left) != "pod/theirs" {
		t.Errorf("cleanup left %q", left)
	}
}
