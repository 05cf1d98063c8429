package status

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(minutes int) string {
	return now.Add(-time.Duration(minutes) * time.Minute).Format(time.RFC3339)
}

// An object adds itself to a snapshot.
type object func(*cluster.Snapshot)

func decode[T any](text string) *T {
	value := new(T)
	if err := yaml.Unmarshal([]byte(text), value); err != nil {
		panic(fmt.Sprint(err, " in ", text))
	}
	return value
}

func node(name string, changes ...func(*corev1.Node)) object {
	n := decode[corev1.Node](fmt.Sprintf(`{metadata: {name: %s, labels: {}}, status: {conditions: [
		{type: Ready, status: "True", lastTransitionTime: %q},
		{type: PodCgroupProblem, status: "False", lastHeartbeatTime: %q, lastTransitionTime: %[2]q}]}}`, name, ago(60), ago(1)))
	for _, change := range changes {
		change(n)
	}
	return func(s *cluster.Snapshot) { s.AddNode(n) }
}

func noAgent(n *corev1.Node) { n.Status.Conditions = n.Status.Conditions[:1] }

func sick(n *corev1.Node) {
	n.Status.Conditions[1].Status, n.Status.Conditions[1].Reason = "True", "DelegationMismatch"
}

const (
	waiting  = "phase: Pending"
	running  = `phase: Running, conditions: [{type: Ready, status: "True"}]`
	crashing = "phase: Running, containerStatuses: [{name: c, restartCount: 9, state: {waiting: {reason: CrashLoopBackOff}}}]"
	refused  = "phase: Failed, reason: OutOfcpu"
	evicted  = "phase: Failed, reason: Evicted"
)

// pod belongs to the ReplicaSet that deployment makes of the first word of its name.
func pod(name, node, status string) object {
	owner, _, _ := strings.Cut(name, "-")
	p := decode[corev1.Pod](fmt.Sprintf(`{
		metadata: {namespace: kube-system, name: %s, creationTimestamp: %q, ownerReferences: [{kind: ReplicaSet, name: %s-1, controller: true}]},
		spec: {nodeName: %s}, status: {startTime: %[2]q, %[5]s}}`, name, ago(8), owner, node, status))
	return func(s *cluster.Snapshot) { s.AddPod(p) }
}

func event(pod, node, reason, message string, count, minutesAgo int) object {
	first := minutesAgo
	if count > 1 {
		first = 7
	}
	e := decode[corev1.Event](fmt.Sprintf(`{involvedObject: {kind: Pod, namespace: kube-system, name: %s}, source: {host: %s},
		type: Warning, reason: %s, count: %d, firstTimestamp: %q, lastTimestamp: %q}`, pod, node, reason, count, ago(first), ago(minutesAgo)))
	e.Message = message
	return func(s *cluster.Snapshot) { s.AddEvent(e) }
}

func workload(kind, name, more, image string) object {
	o := decode[cluster.AppsObject](fmt.Sprintf(`{metadata: {namespace: kube-system, name: %s, creationTimestamp: %q, %s},
		spec: {template: {spec: {containers: [{image: %s}]}}}, status: {availableReplicas: 1}}`, name, ago(60), more, image))
	return func(s *cluster.Snapshot) { s.AddWorkload(kind, o) }
}

func deployment(name, storedImage string) []object {
	return []object{
		workload("Deployment", name, "uid: "+name, "app"),
		workload("ReplicaSet", name+"-1", "ownerReferences: [{controller: true, uid: "+name+"}]", storedImage),
	}
}

func snapshotOf(objects ...object) *cluster.Snapshot {
	s := cluster.NewSnapshot(cluster.Options{TemplateBytes: 1 << 20})
	s.Now = now
	for _, add := range objects {
		add(s)
	}
	for _, resource := range []string{"nodes", "pods", "events", "replicasets"} {
		s.MarkListed(resource, "")
	}
	return s
}

func found(s *cluster.Snapshot, disabled ...catalog.Reason) (lines []string) {
	settings := engine.DefaultSettings()
	settings.Disabled = disabled
	for _, f := range Judge(s, settings).Findings {
		lines = append(lines, cmp.Or(f.Object, f.Node)+" "+string(f.Reason))
	}
	return lines
}

const (
	noAddress = "Failed to create pod sandbox: failed to setup network for sandbox: failed to assign an IP address to container"
	refusal   = "unable to ensure pod container exists: Delegation not available for unit type"
)

// everyProblem is a cluster with one of each.
func everyProblem() (objects []object, want []string) {
	operator := decode[cluster.OpenShiftObject](`{metadata: {name: dns},
		status: {conditions: [{type: Available, status: "True"}], relatedObjects: [{resource: namespaces, name: kube-system}]}}`)
	objects = slices.Concat([]object{
		node("agent", sick), node("fine"), node("network", noAgent), node("silent", noAgent),
		pod("stuck-a", "agent", waiting),
		pod("db-a", "network", waiting), event("db-a", "network", "FailedCreatePodSandBox", noAddress, 20, 0),
		pod("queue-a", "network", waiting), event("queue-a", "network", "FailedCreatePodSandBox", noAddress, 20, 0),
		pod("mail-a", "silent", waiting), pod("search-a", "silent", waiting),
		pod("crash-a", "fine", crashing),
		pod("left-a", "fine", running), pod("left-b", "fine", evicted),
		pod("refused-a", "fine", refused),
		pod("churn-a", "fine", running),
		event("churn-1-b", "fine", "Killing", "", 1, 1), event("churn-1-c", "fine", "Killing", "", 1, 4),
		event("churn-1-d", "fine", "Killing", "", 1, 7),
		func(s *cluster.Snapshot) { s.AddOperator(operator) },
	}, deployment("stuck", "app"), deployment("crash", "app"), deployment("left", "app"), deployment("churn", "app"),
		deployment("short", "app"), deployment("rewritten", "mirror/app"))
	return objects, []string{
		"agent DelegationMismatch", "network SandboxFailing", "silent PodsNotStarting",
		"Deployment kube-system/churn SystemPodChurning", "Deployment kube-system/crash SystemPodCrashLooping",
		"Deployment kube-system/left FailedPodsLeft", "Deployment kube-system/rewritten ReplicaSetRewritten",
		"Deployment kube-system/short WorkloadShort", "Deployment kube-system/stuck RolloutOnSickNode",
		"Pod kube-system/refused-a PodAdmissionFailed", "ClusterOperator dns OperatorStatusMisleads",
	}
}

func TestOrderAndRepeatsChangeNothing(t *testing.T) {
	objects, want := everyProblem()
	if diff := gocmp.Diff(want, found(snapshotOf(objects...))); diff != "" {
		t.Fatal(diff)
	}
	whole := func(objects []object) string {
		encoded, err := yaml.Marshal(Judge(snapshotOf(objects...), engine.DefaultSettings()))
		return fmt.Sprint(string(encoded), err)
	}
	twice := slices.Concat(objects, objects)
	for seed := range uint64(20) {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(twice), func(i, j int) { twice[i], twice[j] = twice[j], twice[i] }) //nolint:gosec // No secret.
		if diff := gocmp.Diff(whole(objects), whole(twice)); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestEachReasonCanBeDisabled(t *testing.T) {
	objects, all := everyProblem()
	for _, line := range all {
		reason := line[strings.LastIndexByte(line, ' ')+1:]
		settings := engine.DefaultSettings()
		settings.Disabled = []catalog.Reason{catalog.Reason(reason)}
		encoded, err := yaml.Marshal(Judge(snapshotOf(objects...), settings))
		if err != nil || strings.Contains(string(encoded), reason) {
			t.Errorf("%s is disabled, and is in the report (%v):\n%s", reason, err, encoded)
		}
	}
}

func TestADisabledReasonHidesNoOther(t *testing.T) {
	s := snapshotOf(node("n1", sick, func(n *corev1.Node) {
		n.Annotations = map[string]string{cluster.FindingsAnnotation: `[{"reason": "DelegationMismatch", "condition": "PodCgroupProblem"},
			{"reason": "KubepodsMissing", "condition": "PodCgroupProblem"}]`}
	}))
	if got := found(s, catalog.DelegationMismatch); !slices.Equal(got, []string{"n1 KubepodsMissing"}) {
		t.Errorf("got %q", got)
	}
}

// reports makes the agent show a problem under a condition.
func reports(condition corev1.NodeConditionType, reason string) func(*corev1.Node) {
	return func(n *corev1.Node) {
		shown := corev1.NodeCondition{Type: condition, Status: "True", Reason: reason, Message: "Its own words"}
		n.Status.Conditions = append(slices.DeleteFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == condition }), shown)
	}
}

func silent(n *corev1.Node) { n.Status.Conditions[1].LastHeartbeatTime.Time = now.Add(-time.Hour) }

func TestTheAgentsReportAndTheEventsAreJudgedTogether(t *testing.T) {
	const sync = "KubeletSyncProblem"
	noAddresses := []object{
		event("db-a", "n1", "FailedCreatePodSandBox", noAddress, 20, 0), event("web-a", "n1", "FailedCreatePodSandBox", noAddress, 20, 0),
	}
	ownRule := func(n *corev1.Node) {
		n.Annotations = map[string]string{cluster.RuleConditionsAnnotation: "GPUProblem"}
	}
	for name, test := range map[string]struct {
		node   object
		events []object
		want   []string
	}{
		"both show one problem": {node("n1", reports(sync, "SandboxFailing")), noAddresses, []string{"SandboxFailing, reported, 2 pods"}},
		"the agent knows the cause": {
			node("n1", reports(sync, "FilesystemFull")), noAddresses, []string{"FilesystemFull, reported, 2 pods"},
		},
		"the events name the cause": {node("n1", reports(sync, "CanaryFailing")), noAddresses, []string{"SandboxFailing, 2 pods"}},
		"the cause is under another condition": {
			node("n1", reports("PodCgroupProblem", "PodCgroupMissing"), reports("SystemdProblem", "DBusUnresponsive")), nil,
			[]string{"PodCgroupMissing, reported, 0 pods, caused by DBusUnresponsive", "DBusUnresponsive, reported, 2 pods"},
		},
		"a later release's reason":     {node("n1", reports(sync, "Unheard")), nil, []string{"Unheard, reported, 2 pods"}},
		"a user's rule stops no pods":  {node("n1", ownRule, reports("GPUProblem", "GPUFellOff")), nil, []string{"GPUFellOff, reported, 0 pods"}},
		"a working agent sees nothing": {node("n1"), nil, nil},
		"a silent agent saw nothing":   {node("n1", silent), nil, []string{"PodsNotStarting, 2 pods"}},
		"a silent agent saw why":       {node("n1", silent, reports(sync, "FilesystemFull")), nil, []string{"FilesystemFull, reported, 2 pods"}},
	} {
		s := snapshotOf(append([]object{test.node, pod("db-a", "n1", waiting), pod("web-a", "n1", waiting)}, test.events...)...)
		var got []string
		for _, f := range Judge(s, engine.DefaultSettings()).Findings {
			line := string(f.Reason)
			if f.Message == "Its own words" {
				line += ", reported"
			}
			line += fmt.Sprintf(", %d pods", len(f.Pods))
			if f.Cause != "" {
				line += ", caused by " + string(f.Cause)
			}
			got = append(got, line)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestWaitingPodsBlameNoNodeWithoutTheirEvents(t *testing.T) {
	s := cluster.NewSnapshot(cluster.Options{})
	s.Now = now
	for _, add := range []object{node("n1", noAgent), pod("db-a", "n1", waiting), pod("web-a", "n1", waiting)} {
		add(s)
	}
	if got := found(s); got != nil {
		t.Errorf("with no events, got %q", got)
	}
	s.MarkListed("events", "kube-system")
	if got := found(s); !slices.Equal(got, []string{"n1 PodsNotStarting"}) {
		t.Errorf("with them, got %q", got)
	}
}

func TestOneEventBlamesNoNode(t *testing.T) {
	for reason, message := range map[string]string{"FailedCreatePodContainer": refusal, "FailedCreatePodSandBox": noAddress} {
		for _, count := range []int{1, 20} {
			var objects []object
			for _, name := range []string{"db-a", "web-a", "queue-a"} {
				seen := event(name, "n1", reason, message, count, 0)
				objects = append(objects, pod(name, "n1", waiting), seen, seen)
			}
			if got := found(snapshotOf(append(objects, node("n1", noAgent))...)); (len(got) > 0) != (count > 1) {
				t.Errorf("%d of %s for each pod gave %q", count, reason, got)
			}
		}
	}
}

func TestWhatSickNodesShare(t *testing.T) {
	var objects []object
	for i := range 40 {
		objects = append(objects, node(fmt.Sprint("node", i), func(n *corev1.Node) {
			n.Labels[corev1.LabelTopologyZone] = fmt.Sprint("zone", i%2)
			n.Status.NodeInfo = corev1.NodeSystemInfo{KubeletVersion: "v1", OSImage: "the same"}
			if i <= 10 {
				n.Status.NodeInfo.KubeletVersion = "v2"
			}
			if i < 10 {
				sick(n)
			}
		}))
	}
	groups := Judge(snapshotOf(objects...), engine.DefaultSettings()).Groups
	if len(groups) != 1 || len(groups[0].Nodes) != 10 || !slices.Equal(groups[0].Shared, []Trait{{"kubelet", "v2", 10, 10, 1, 30}}) {
		t.Errorf("got %+v", groups)
	}
}

func TestWindowsIsNotCoveredAndNotUnknown(t *testing.T) {
	windows := node("win", noAgent, func(n *corev1.Node) { n.Labels[corev1.LabelOSStable] = "windows" })
	report := Judge(snapshotOf(node("linux"), windows, pod("a-1", "win", waiting), pod("b-1", "win", waiting)), engine.DefaultSettings())
	if report.Doubtful() || len(report.Findings) > 0 || report.Nodes[1].Health != NotCovered {
		t.Errorf("got %+v, and %+v", report, report.Nodes[1])
	}
	if !Judge(snapshotOf(windows), engine.DefaultSettings()).Doubtful() {
		t.Error("a cluster with no node that is covered passed for healthy")
	}
}

func TestANameThatAShellWouldRunGetsNoCommand(t *testing.T) {
	findings := Judge(snapshotOf(node("n1"), pod("a-b;c", "n1", refused)), engine.DefaultSettings()).Findings
	if len(findings) != 1 || findings[0].Command != "" {
		t.Errorf("got %+v", findings)
	}
}
