//go:build linux

package integration

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/report"
	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/kube/taint"
	"github.com/nodeagent/nodeagent/internal/kube/watch"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const leasesPath = "/apis/coordination.k8s.io/v1/namespaces/" + lab.AgentNamespace + "/leases"

type tripper func(*http.Request) (*http.Response, error)

func (f tripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// tokenOn is that of an agent's pod on a node, as the shipped policies demand. The pod has ended, so that it is not stuck.
func (s *site) tokenOn(node string) string {
	pod, err := s.AddPod(s.t.Context(), lab.Pod("", func(pod *corev1.Pod) {
		pod.GenerateName, pod.Namespace = "agent-", lab.AgentNamespace
		pod.Spec.ServiceAccountName, pod.Spec.NodeName = "nodeagent", node
	}), `{"phase":"Succeeded"}`)
	s.check(err)
	var reply struct{ Status struct{ Token string } }
	request := "spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: " + pod.Name + "}}"
	s.check(json.Unmarshal([]byte(s.request("POST", "/api/v1/namespaces/nodeagent/serviceaccounts/nodeagent/token", request)), &reply))
	return reply.Status.Token
}

// clientWith passes each of the client's requests to around, with the means to send it.
func (s *site) clientWith(node string, around func(*http.Request, http.RoundTripper) (*http.Response, error)) *kube.Client {
	config := s.RESTConfig(s.tokenOn(node))
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return tripper(func(request *http.Request) (*http.Response, error) { return around(request, next) })
	})
	client, err := kube.NewClient(config, node)
	s.check(err)
	return client
}

// quarantineWrite names a request that changes a taint or a slot, and is empty for any other.
func quarantineWrite(request *http.Request) string {
	path := request.URL.Path
	switch {
	case request.Method == http.MethodPost && path == leasesPath:
		return "take"
	case request.Method == http.MethodDelete && strings.HasPrefix(path, leasesPath):
		return "free"
	case request.Method == http.MethodPatch && !strings.HasSuffix(path, "/status"):
		return "patch"
	}
	return ""
}

// setFleetSize stands in for the DaemonSet's controller.
func (s *site) setFleetSize(size int) {
	s.request("PATCH", "/apis/apps/v1/namespaces/nodeagent/daemonsets/nodeagent/status", fmt.Sprintf(`{"status":{"desiredNumberScheduled":%d}}`, size))
}

// addWorker makes a node that can take pods. With no controller manager, nothing
// else would remove the taint that the API server gives a new node.
func (s *site) addWorker(name string) {
	s.check(s.AddNode(s.t.Context(), name, ""))
	s.request("PATCH", "/api/v1/nodes/"+name, `{"spec":{"taints":null}}`)
}

func (s *site) placeHolders() string {
	return s.kubectl("get", "leases", "--namespace", lab.AgentNamespace, "--output", "jsonpath={.items[*].spec.holderIdentity}")
}

// A fencedNode measures sick until it has been tainted. Its agent's ticks are made up, and all else is real.
type fencedNode struct {
	name   string
	client *kube.Client
	// Its agent is killed once, as the server answers that one of its four writes. With forGood no other follows.
	killedAt int32
	forGood  bool
	writes   atomic.Int32
	kill     context.CancelFunc

	held, tainted atomic.Bool
}

func (n *fencedNode) send(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	response, err := next.RoundTrip(request)
	if err == nil && response.StatusCode < 300 && quarantineWrite(request) != "" && n.writes.Add(1) == n.killedAt {
		n.kill()
		return nil, errors.Join(response.Body.Close(), context.Canceled)
	}
	return response, err
}

// runAgent runs one agent until it is killed, or until its node is well and claims no slot.
func (n *fencedNode) runAgent(ctx context.Context, policy quarantine.Policy, now func() time.Time, mayMend func() bool) (done bool) {
	var parts sync.WaitGroup
	defer parts.Wait()
	ctx, n.kill = context.WithCancel(ctx)
	defer n.kill()
	view := watch.NewView(n.client, func() {})
	reporter := report.New(view.Client, view, zap.NewNop())
	parts.Go(func() { view.Run(ctx) })
	parts.Go(func() { reporter.Run(ctx) })
	verdicts := []engine.Verdict{{Condition: catalog.SystemdProblem, Status: engine.False, Reason: "SystemdHealthy"}}
	api := taint.NewQuarantine(view, n.client, lab.AgentNamespace)
	out := &annotating{reporter: reporter}
	runner := remedy.NewRunner(out)
	runner.Now = now
	runner.Add(quarantine.New(remedy.On, unswept{api}, func() quarantine.Policy { return policy }))
	for ctx.Err() == nil {
		tick := remedy.Tick{Evidence: evidence.Evidence{Now: now()}}
		well := n.tainted.Load() && mayMend()
		if !well {
			tick.Findings = []engine.Finding{{Reason: catalog.FilesystemFull, Condition: catalog.KubeletSyncProblem, Basis: evidence.OnMeasurement}}
		}
		acted := runner.Step(ctx, tick)
		reporter.Publish(verdicts, nil, time.Now())
		n.held.CompareAndSwap(false, out.status.Hold == quarantine.CapReached)
		n.tainted.CompareAndSwap(false, !out.status.Since.IsZero())
		if shown, known := api.Node(); well && known && !shown.Tainted && shown.Stored.Claim == 0 {
			return true
		}
		if !acted {
			time.Sleep(100 * time.Millisecond)
		}
	}
	return n.forGood
}

// annotating is a remedy.Output that also writes the annotations.
type annotating struct {
	lastStatus
	reporter *report.Reporter
}

func (o *annotating) Annotate(key, value string) { o.reporter.Annotate(key, value) }

// unswept leaves it to the claim alone to free the slot of an agent that was killed.
type unswept struct{ quarantine.API }

func (unswept) Sweep(context.Context) error { return nil }

// A change is one version of a node or a Lease, as a watch gives it.
type change struct {
	Type   string
	Object struct {
		Kind     string
		Metadata metav1.ObjectMeta
		Spec     struct {
			Taints         []corev1.Taint
			HolderIdentity string
		}
	}
}

func (c change) version() int {
	version, _ := strconv.Atoi(c.Object.Metadata.ResourceVersion) // It is etcd's revision.
	return version
}

// recordChanges notes every change of a node or a Lease. stop returns them in the order of their writes.
func (s *site) recordChanges() (stop func() []change) {
	config, err := kube.Config(s.Kubeconfig, "")
	s.check(err)
	config.Dial = s.Dial
	client, err := rest.HTTPClientFor(config)
	s.check(err)
	ctx, cancel := context.WithCancel(s.t.Context())
	var watches sync.WaitGroup
	var lists [2][]change
	for i, path := range []string{"/api/v1/nodes", leasesPath} {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, lab.APIServerURL+path+"?watch=true&resourceVersion=0", nil)
		s.check(err)
		response, err := client.Do(request)
		s.check(err)
		watches.Go(func() {
			defer response.Body.Close()
			for decoder := json.NewDecoder(response.Body); ; {
				var next change
				if err := decoder.Decode(&next); ctx.Err() != nil {
					return
				} else if err != nil {
					s.t.Errorf("the watch of %s broke: %v", path, err)
					return
				}
				lists[i] = append(lists[i], next)
			}
		})
	}
	return func() []change {
		cancel()
		watches.Wait()
		return slices.SortedFunc(slices.Values(slices.Concat(lists[:]...)), func(a, b change) int { return cmp.Compare(a.version(), b.version()) })
	}
}

// mostTainted replays the changes, and fails the test if a taint was ever without its slot.
func mostTainted(t *testing.T, changes []change) (most, ever int) {
	tainted, holders, seen := map[string]bool{}, map[string]string{}, map[string]bool{}
	for _, c := range changes {
		name, exists := c.Object.Metadata.Name, c.Type != "DELETED"
		delete(holders, name)
		delete(tainted, name)
		if exists && c.Object.Kind == "Lease" {
			holders[name] = c.Object.Spec.HolderIdentity
		} else if exists && slices.ContainsFunc(c.Object.Spec.Taints, cluster.IsQuarantine) {
			tainted[name], seen[name] = true, true
		}
		for node := range tainted {
			if !slices.Contains(slices.Collect(maps.Values(holders)), node) {
				t.Fatalf("at version %d, %s has a taint and no slot: %v", c.version(), node, holders)
			}
		}
		most = max(most, len(tainted))
	}
	return most, len(seen)
}

func TestFiftySickNodesKeepToTheCap(t *testing.T) {
	const size, limit, speed = 50, 8, 4
	s := newSite(t, "QUARANTINE=on")
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	s.setFleetSize(size)
	s.addWorker("a-spare")
	policy := quarantine.DefaultPolicy()
	policy.MaxNodes = "16%"
	nodes := make([]*fencedNode, size)
	for i := range nodes {
		n := &fencedNode{name: fmt.Sprint("n", i), killedAt: int32(i%4 + 1)}
		s.check(s.AddNode(ctx, n.name, ""))
		n.client, nodes[i] = s.clientWith(n.name, n.send), n
	}
	// The last three come late, and die for good: two with a taint, and one with only a slot.
	nodes[47].killedAt, nodes[48].killedAt, nodes[49].killedAt = 2, 2, 1
	living, dying := nodes[:47], nodes[47:]
	stop, began := s.recordChanges(), time.Now()
	now := func() time.Time { return began.Add(speed * time.Since(began)) }
	// The first nodes keep their slots until every other has been refused one.
	mayMend := func() bool {
		return !slices.ContainsFunc(living, func(n *fencedNode) bool { return !n.held.Load() && !n.tainted.Load() })
	}
	var agents sync.WaitGroup
	start := func(n *fencedNode) {
		agents.Go(func() {
			for ctx.Err() == nil && !n.runAgent(ctx, policy, now, mayMend) {
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	for _, n := range living {
		start(n)
	}
	for !mayMend() && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	for _, n := range dying {
		n.forGood = true
		start(n)
	}
	agents.Wait()
	s.check(ctx.Err())
	t.Logf("all took their turns in %s", time.Since(began).Round(time.Second))
	if spared := slices.IndexFunc(nodes, func(n *fencedNode) bool { return n.writes.Load() < n.killedAt }); spared >= 0 {
		t.Errorf("the agent of n%d was never killed", spared)
	}
	awaitHolders := func(want ...string) {
		labtest.Await(t, soon, fmt.Sprint("the slots' holders to be ", want), func() error {
			if got := slices.Sorted(strings.FieldsSeq(s.placeHolders())); !slices.Equal(got, want) {
				return fmt.Errorf("they are %v", got)
			}
			return nil
		})
	}
	awaitHolders("n47", "n48", "n49")
	contains(t, s.run(2, "status"), "n47 for FilesystemFull", "n48 for FilesystemFull")

	s.check(s.StartControllers(ctx, "garbagecollector"))
	s.request("DELETE", "/api/v1/nodes/n47", "")
	awaitHolders("n48", "n49")
	contains(t, s.run(0, "cleanup", "--only-quarantine"), "Removed the taint from node n48", "Removed the lease quarantine-")
	awaitHolders()
	if left := s.kubectl("get", "nodes", "--output", "jsonpath={.items[*].spec.taints}"); strings.Contains(left, catalog.TaintKey) {
		t.Errorf("these taints are left: %s", left)
	}
	if most, ever := mostTainted(t, stop()); most != limit || ever != size-1 {
		t.Errorf("at most %d nodes were tainted at once, and %d in all", most, ever)
	}
}

// A smallFleet is a few nodes whose agents a test drives, one command at a time.
type smallFleet struct {
	*site
	// aged holds, by a Lease's UID, how much older than it is every agent sees it.
	// Only the API server sets a creationTimestamp, and a slot takes minutes to grow old.
	aged sync.Map
}

// A member is one agent of a smallFleet.
type member struct {
	*taint.Quarantine
	fleet *smallFleet
	name  string
	// before, if set, is called ahead of each write. An error stands for a request that timed out.
	before                  func(write string) error
	requests, pages, writes atomic.Int32
}

func (f *smallFleet) startAgent(name string) *member {
	m := &member{fleet: f, name: name}
	m.Quarantine = f.quarantineThrough(f.clientWith(name, m.send))
	return m
}

func (m *member) send(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	if request.URL.Query().Has("fieldSelector") {
		return next.RoundTrip(request) // It is one of the view's watches.
	}
	if m.requests.Add(1); request.URL.Path == "/api/v1/nodes" {
		m.pages.Add(1)
	}
	if write := quarantineWrite(request); write != "" {
		if m.writes.Add(1); m.before != nil {
			if err := m.before(write); err != nil {
				return nil, err
			}
		}
	}
	if request.Method != http.MethodGet || !strings.HasPrefix(request.URL.Path, leasesPath) {
		return next.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	request.Header.Set("Accept", "application/json")
	response, err := next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	var lease coordinationv1.Lease
	readErr := errors.Join(json.NewDecoder(response.Body).Decode(&lease), response.Body.Close())
	if age, aged := m.fleet.aged.Load(lease.UID); aged {
		lease.CreationTimestamp.Time = lease.CreationTimestamp.Add(-age.(time.Duration))
	}
	body, err := json.Marshal(lease)
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, errors.Join(readErr, err)
}

// ageSlot makes a slot look older than it is.
func (f *smallFleet) ageSlot(number int, by time.Duration) {
	lease, err := lab.Get[coordinationv1.Lease](f.t.Context(), f.Cluster, fmt.Sprint(leasesPath, "/quarantine-", number))
	f.check(err)
	f.aged.Store(lease.UID, by)
}

// try carries out a task, and fails the test unless its error has this text. An empty text stands for success.
func (m *member) try(task quarantine.Task, limit int, want string) {
	t := m.fleet.t
	t.Helper()
	m.requests.Store(0)
	m.pages.Store(0)
	m.writes.Store(0)
	err := m.Taint(t.Context(), quarantine.Command{Task: task, Reason: "A", Cap: limit})
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Fatalf("%s got %v, and should get %q", m.name, err, want)
	}
	// A plan goes by the error's type.
	_, full := errors.AsType[*quarantine.FullError](err)
	if full != strings.HasPrefix(want, capReached) || errors.Is(err, quarantine.ErrLastNode) != (want == lastNode) {
		t.Fatalf("%s got %#v, which is not of the type for %q", m.name, err, want)
	}
}

func (m *member) release() { m.fleet.check(m.Release(m.fleet.t.Context())) }

// shows fails the test unless these nodes are tainted and these hold the slots, in the order of their names and numbers.
func (f *smallFleet) shows(tainted, holders string) {
	f.t.Helper()
	nodes, nodesErr := lab.Get[corev1.NodeList](f.t.Context(), f.Cluster, "/api/v1/nodes")
	leases, leasesErr := lab.Get[coordinationv1.LeaseList](f.t.Context(), f.Cluster, leasesPath)
	f.check(errors.Join(nodesErr, leasesErr))
	var gotTainted, gotHolders []string
	for _, node := range nodes.Items {
		if cluster.QuarantineTaint(&node) != nil {
			gotTainted = append(gotTainted, node.Name)
		}
	}
	for _, lease := range leases.Items {
		gotHolders = append(gotHolders, slots.Holder(&lease))
	}
	if strings.Join(gotTainted, " ") != tainted || strings.Join(gotHolders, " ") != holders {
		f.t.Fatalf("%v are tainted and %v hold slots, and these should be %q and %q", gotTainted, gotHolders, tainted, holders)
	}
}

// setPower does to a node what the node lifecycle controller does. A zero time switches it on.
func (f *smallFleet) setPower(name string, offSince time.Time) {
	path, ready := "/api/v1/nodes/"+name, corev1.ConditionTrue
	node, err := lab.Get[corev1.Node](f.t.Context(), f.Cluster, path)
	f.check(err)
	taints := slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnreachable })
	if !offSince.IsZero() {
		ready = corev1.ConditionUnknown
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule, TimeAdded: &metav1.Time{Time: offSince}})
	}
	list, err := json.Marshal(taints)
	f.check(err)
	f.request("PATCH", path+"/status", fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, ready))
	f.request("PATCH", path, fmt.Sprintf(`{"spec":{"taints":%s}}`, list))
}

// TestAFleetKeepsRoomForPodsAndItsCapForTheSick has one API server for all its cases. Each leaves no taint and no slot.
func TestAFleetKeepsRoomForPodsAndItsCapForTheSick(t *testing.T) {
	f := &smallFleet{site: newSite(t, "QUARANTINE=on")}
	for _, run := range []func(){
		f.theLastWorker, f.twoWorkersFallSickTogether, f.aSpareFarDownTheList,
		f.aSwitchedOffHolder, f.aLoweredCap, f.aRaceBeyondAGap, f.aLostClaim, f.aRefusedTaint, f.aTaintThatTimesOut,
	} {
		run()
		f.shows("", "")
	}
}

const (
	lastNode   = "no other node can take ordinary pods"
	capReached = "the fleet's cap of 1 node is reached, by "
)

func (f *smallFleet) theLastWorker() {
	const ready = `{"conditions":[{"type":"Ready","status":"True"}]}`
	for name, patch := range map[string]struct{ object, status string }{
		"control":   {`{"spec":{"taints":[{"key":"node-role.kubernetes.io/control-plane","effect":"NoSchedule"}]}}`, ready},
		"evicting":  {`{"spec":{"taints":[{"key":"theirs","effect":"NoExecute"}]}}`, ready},
		"cordoned":  {`{"spec":{"unschedulable":true}}`, ready},
		"windows":   {`{"metadata":{"labels":{"kubernetes.io/os":"windows"}}}`, ready},
		"not-ready": {`{}`, `{"conditions":[{"type":"Ready","status":"False"}]}`},
		"deleted":   {`{"metadata":{"finalizers":["example.org/drain"]}}`, ready},
	} {
		f.addWorker(name)
		f.request("PATCH", "/api/v1/nodes/"+name, patch.object)
		f.request("PATCH", "/api/v1/nodes/"+name+"/status", `{"status":`+patch.status+`}`)
	}
	f.request("DELETE", "/api/v1/nodes/deleted", "")
	f.addWorker("w1")
	w1 := f.startAgent("w1")
	w1.try(quarantine.Taint, 2, lastNode)
	f.shows("", "")
	if w1.try(quarantine.Taint, 2, lastNode); w1.writes.Load() > 0 {
		f.t.Error("it takes a slot at every try")
	}

	// A taint that only discourages pods leaves a spare, which is then asked for by name.
	f.addWorker("w2")
	f.request("PATCH", "/api/v1/nodes/w2", `{"spec":{"taints":[{"key":"theirs","effect":"PreferNoSchedule"}]}}`)
	w1.try(quarantine.Taint, 2, "")
	if w1.try(quarantine.Keep, 2, ""); w1.pages.Load() > 0 {
		f.t.Error("it lists nodes to keep its taint")
	}
	f.t.Logf("a Keep takes %d requests", w1.requests.Load())
	f.request("PATCH", "/api/v1/nodes/w2", `{"spec":{"unschedulable":true}}`)
	w1.try(quarantine.Keep, 2, lastNode)
	f.shows("w1", "w1")
	w1.release()
	f.request("PATCH", "/api/v1/nodes/w2", `{"spec":{"unschedulable":false}}`)
}

func (f *smallFleet) twoWorkersFallSickTogether() {
	w1, w2 := f.startAgent("w1"), f.startAgent("w2")
	// The first has chosen the second as its spare, and has no taint yet.
	w1.before = func(write string) error {
		if write == "patch" {
			w2.try(quarantine.Taint, 2, lastNode)
		}
		return nil
	}
	w1.try(quarantine.Taint, 2, "")
	f.shows("w1", "w1")
	w1.before = nil
	w1.release()
}

func (f *smallFleet) aSpareFarDownTheList() {
	// The API server taints a new node, so none of these is a spare. By name, 40 come before w2 and 40 after it.
	for i := range 40 {
		f.check(errors.Join(f.AddNode(f.t.Context(), fmt.Sprint("gpu", i), ""), f.AddNode(f.t.Context(), fmt.Sprint("z", i), "")))
	}
	w1, w2 := f.startAgent("w1"), f.startAgent("w2")
	if w1.try(quarantine.Taint, 1, ""); w1.pages.Load() != 3 {
		f.t.Errorf("it read %d pages of five, and the spare is on the third", w1.pages.Load())
	}
	// The remedy's back-off allows for two requests for each slot.
	if w2.try(quarantine.Taint, 1, capReached+"w1"); w2.requests.Load() != 2 {
		f.t.Errorf("a node that finds the cap full makes %d requests", w2.requests.Load())
	}
	w1.release()
	f.addWorker("w3")
	f.addWorker("w4")
}

func (f *smallFleet) aSwitchedOffHolder() {
	w1, w2 := f.startAgent("w1"), f.startAgent("w2")
	w1.try(quarantine.Taint, 1, "")
	f.setPower("w1", time.Now().Add(-time.Minute))
	w2.try(quarantine.Taint, 1, capReached+"w1")
	f.setPower("w1", time.Now().Add(-time.Hour))
	contains(f.t, f.run(1, "status"), "quarantine-0: w1, which is switched off")
	// A node that is down itself gains nothing by it.
	f.setPower("w3", time.Now())
	f.startAgent("w3").try(quarantine.Taint, 1, capReached+"w1")
	f.setPower("w3", time.Time{})
	w2.try(quarantine.Taint, 1, "")
	w2.try(quarantine.Keep, 1, "")
	f.startAgent("w3").try(quarantine.Taint, 1, capReached+"w2")
	f.shows("w1 w2", "w1 w2")

	// Whichever asks first, only the newer slot is given up.
	f.setPower("w1", time.Time{})
	w1.try(quarantine.Keep, 1, "")
	w2.try(quarantine.Keep, 1, capReached+"w1")
	w1.try(quarantine.Keep, 1, "")
	f.startAgent("w2").release()
	f.shows("w1", "w1")
	w1.release()
}

func (f *smallFleet) aLoweredCap() {
	w1, w2 := f.startAgent("w1"), f.startAgent("w2")
	w1.try(quarantine.Taint, 2, "")
	w2.try(quarantine.Taint, 2, "")
	w1.try(quarantine.Keep, 1, "")
	w2.try(quarantine.Keep, 1, "")
	w1.release()
	w2.release()
}

// addSlots makes slots that do not count, as nodes would leave them that have lost their agents.
func (f *smallFleet) addSlots(count int) (remove func()) {
	for number := range count {
		f.request("POST", leasesPath, fmt.Sprintf("{metadata: {name: quarantine-%d}, spec: {holderIdentity: gpu%[1]d}}", number))
		f.ageSlot(number, time.Hour)
	}
	return func() {
		for number := range count {
			f.request("DELETE", fmt.Sprint(leasesPath, "/quarantine-", number), "")
		}
	}
}

func (f *smallFleet) aRaceBeyondAGap() {
	w1, w2, remove := f.startAgent("w1"), f.startAgent("w2"), f.addSlots(30)
	// The first has taken number 30 and has no taint yet, when all the lower numbers are freed.
	w1.before = func(write string) error {
		if write == "patch" {
			remove()
			w2.try(quarantine.Taint, 1, capReached+"w1")
		}
		return nil
	}
	w1.try(quarantine.Taint, 1, "")
	f.shows("w1", "w1")
	f.startAgent("w1").release()
}

func (f *smallFleet) aLostClaim() {
	w1, w2 := f.startAgent("w1"), f.startAgent("w2")
	sweep := func(m *member) (requests int32) {
		m.requests.Store(0)
		f.check(m.Sweep(f.t.Context()))
		return m.requests.Load()
	}
	w1.try(quarantine.Taint, 1, "")
	f.ageSlot(0, time.Hour)
	sweep(f.startAgent("w1"))
	f.shows("w1", "w1")

	f.request("PATCH", "/api/v1/nodes/w1", `{"spec":{"taints":null}}`)
	w2.try(quarantine.Taint, 1, "")
	f.shows("w2", "w1 w2")
	sweep(f.startAgent("w1"))
	f.shows("w2", "w2")
	w2.release()
	healthy := f.startAgent("w3")
	if first, second := sweep(healthy), sweep(healthy); first != 5 || second != 0 {
		f.t.Errorf("a healthy node makes %d requests as it starts, and then %d", first, second)
	}
}

func (f *smallFleet) aRefusedTaint() {
	const policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
	f.request("POST", policies+"ies", `{metadata: {name: guard}, spec: {validations: [{expression: "object.metadata.name != 'w4'", message: guarded}],
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]}}}`)
	f.request("POST", policies+"ybindings", "{metadata: {name: guard}, spec: {policyName: guard, validationActions: [Deny]}}")
	labtest.Await(f.t, soon, "the guard to work", func() error {
		_, err := f.Request(f.t.Context(), "PATCH", "/api/v1/nodes/w4?dryRun=All", `{"spec":{"unschedulable":true}}`)
		if !strings.Contains(fmt.Sprint(err), "guarded") {
			return errors.Join(errors.New("it has not refused"), err)
		}
		return nil
	})
	f.startAgent("w4").try(quarantine.Taint, 1, "guarded")
}

func (f *smallFleet) aTaintThatTimesOut() {
	w1, w2 := f.startAgent("w1"), f.startAgent("w2")
	w1.before = func(write string) error {
		if write == "patch" {
			return context.DeadlineExceeded
		}
		return nil
	}
	// The taint may yet land, so its slot stays and counts.
	w1.try(quarantine.Taint, 1, "deadline exceeded")
	w2.try(quarantine.Taint, 1, capReached+"w1")
	w1.before = nil

	// Once the slot has stopped counting, its holder sends no taint for it, and does not renew it at once.
	f.ageSlot(0, 91*time.Second)
	w1.try(quarantine.Taint, 1, "other nodes have their turn")
	w2.try(quarantine.Taint, 1, "")
	f.ageSlot(0, time.Hour)
	w1.try(quarantine.Taint, 1, capReached+"w2")
	f.shows("w2", "w2")
	w2.release()
	w1.try(quarantine.Taint, 1, "")
	w1.release()
}
