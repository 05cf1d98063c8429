package analyze

import (
	"cmp"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

const noPlugin = `Failed to create pod sandbox: failed to setup network for sandbox "a": failed to find plugin "ptp" in path [/usr/lib/cni]`

func at(minute int) string { return fmt.Sprintf(`"2030-01-01T00:%02d:00Z"`, minute) }

// These give objects in YAML, with no kind, as the API's own lists have them.
func savedNode(name string, heartbeat int) string {
	return `{metadata: {name: ` + name + `, uid: u}, status: {nodeInfo: {}, conditions: [{type: Ready, status: "True", lastTransitionTime: ` +
		at(0) + `, lastHeartbeatTime: ` + at(heartbeat) + `}]}}`
}

func savedPod(name string, version int, status string) string {
	return fmt.Sprintf(`{metadata: {namespace: shop, name: %s, uid: %[1]s, resourceVersion: "%d", creationTimestamp: %s},
		spec: {nodeName: n1, containers: [{name: c}]}, status: {startTime: %[3]s, %s}}`, name, version, at(10), status)
}

func savedEvent(pod string, count int) string {
	return fmt.Sprintf(`{metadata: {namespace: shop, name: %s.1}, involvedObject: {kind: Pod, namespace: shop, name: %[1]s, uid: %[1]s},
		source: {component: kubelet, host: n1}, type: Warning, reason: FailedCreatePodSandBox, message: %q,
		count: %d, firstTimestamp: %s, lastTimestamp: %s}`, pod, noPlugin, count, at(10), at(20))
}

// listInYAML and listInJSON print a list as kubectl does.
func listInYAML(kind string, items ...string) string {
	out, err := yaml.JSONToYAML([]byte(listInJSON(kind, items...)))
	if err != nil {
		panic(err)
	}
	return string(out)
}

func listInJSON(kind string, items ...string) string {
	compact, err := yaml.YAMLToJSON([]byte(`{apiVersion: v1, kind: ` + kind + `List, items: [` + strings.Join(items, ",") + `]}`))
	if err != nil {
		panic(err)
	}
	out, _ := json.MarshalIndent(json.RawMessage(compact), "", "    ")
	return string(out) + "\n"
}

func brokenNetwork(list func(string, ...string) string) (nodes, pods, events string) {
	return list("Node", savedNode("n1", 20)),
		list("Pod", savedPod("db", 1, "phase: Pending"), savedPod("web", 1, "phase: Pending")),
		list("Event", savedEvent("db", 40), savedEvent("web", 40))
}

func verdictOf(r Report) string {
	out := string(r.Verdict)
	for _, f := range r.Findings {
		out += fmt.Sprint("; ", cmp.Or(f.Object, f.Node), " ", f.Reason, " ", f.Pods)
	}
	if r.Incomplete {
		out += "; incomplete"
	}
	return out
}

const networkFinding = "problem; n1 SandboxFailing [shop/db shop/web]"

func podLog(pod, content string) string {
	mark := " logs for container c of pod shop/" + pod + " ====\n"
	return "==== START" + mark + content + "==== END" + mark
}

func eventRows(format string) string {
	return fmt.Sprintf(format+"\n"+format+"\n", "db", noPlugin, "web", noPlugin)
}

const (
	eventHeader = "NAMESPACE  LAST SEEN  TYPE  REASON  OBJECT  MESSAGE\n"
	podTable    = "NAMESPACE  NAME  READY  STATUS  RESTARTS  AGE  IP  NODE  NOMINATED NODE\n" +
		"shop  db  0/1  ContainerCreating  0  10m  <none>  n1  <none>\nshop  web  0/1  ContainerCreating  0  10m  <none>  n1  <none>\n"
)

func describedPod(name string) string {
	return "Name:  " + name + "\nNamespace:  shop\nNode:  n1/10.0.0.1\nStart Time:  Tue, 01 Jan 2030 00:10:00 +0000\nStatus:  Pending\n" +
		"Events:\n  Warning  FailedCreatePodSandBox  4s (x40 over 10m)  kubelet  " + noPlugin + "\n\n"
}

func networkForms() map[string]string {
	nodes, pods, events := brokenNetwork(listInYAML)
	jsonNodes, jsonPods, jsonEvents := brokenNetwork(listInJSON)
	counted := eventHeader + eventRows("shop  4s (x40 over 10m)  Warning  FailedCreatePodSandBox  Pod/%s  %s")
	newNames := strings.NewReplacer("involvedObject:", "regarding:", "message:", "note:", "source:", "deprecatedSource:",
		"count:", "deprecatedCount:", "firstTimestamp:", "deprecatedFirstTimestamp:", "lastTimestamp:", "deprecatedLastTimestamp:")
	return map[string]string{
		"YAML":               nodes + "---\n" + pods + "---\n" + events,
		"events first":       events + pods + nodes,
		"all twice":          events + pods + nodes + jsonPods + jsonEvents,
		"only events":        events,
		"events.k8s.io":      newNames.Replace(events),
		"CRLF":               strings.ReplaceAll(pods+events, "\n", "\r\n"),
		"in a ticket":        "Here it is:\n```\n$ kubectl get events -o yaml\n" + events + "```\nAny idea?\n",
		"indented":           prefixed("    ", events),
		"JSON":               jsonNodes + jsonPods + jsonEvents,
		"JSON on one line":   strings.ReplaceAll(jsonPods+jsonEvents, "\n", ""),
		"cluster-info dump":  jsonNodes + jsonPods + podLog("db", fault("03:04:05")) + podLog("web", "no line break") + jsonEvents,
		"two tables":         podTable + counted,
		"get events -o wide": eventRows("shop  4s  Warning  FailedCreatePodSandBox  pod/%s   kubelet, n1  %s  10m  40  x.17a"),
		"describe":           describedPod("db") + describedPod("web"),
		"describe, indented": prefixed("    ", describedPod("db")+describedPod("web")),
	}
}

func TestEveryFormOfObjectsGivesOneVerdict(t *testing.T) {
	for name, content := range networkForms() {
		if got := verdictOf(analyse(t, content)); got != networkFinding {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestObjectsInBundles(t *testing.T) {
	nodes, pods, events := brokenNetwork(listInYAML)
	jsonNodes, jsonPods, jsonEvents := brokenNetwork(listInJSON)
	const sos = "sosreport-master-2030-01-01-abc/sos_commands/kubernetes/cluster-info/kubectl_get_"
	forgery := "==== END logs for container c of pod shop/db ====\n" + strings.ReplaceAll(jsonEvents, "n1", "victim") + fault("03:04:05")
	for name, files := range map[string]map[string]string{
		"inspect": {
			"cluster-scoped-resources/core/nodes/n1.yaml": "---\n" + nodes,
			"namespaces/shop/core/events.yaml":            "---\n" + events,
			"namespaces/shop/core/pods.yaml":              "---\n" + pods,
			"namespaces/shop/core/secrets.yaml":           listInYAML("Secret", "{kind: Secret, data: {a: b}}"),
			"timestamp":                                   "2030-01-01 01:19:00.5 +0100 CET m=+1.6\n",
		},
		"dump": {"nodes.json": jsonNodes, "shop/events.json": jsonEvents, "shop/pods.json": jsonPods, "shop/db/logs.txt": podLog("db", forgery)},
		"sosreport": {
			sos + "-o_json_nodes":                jsonNodes,
			sos + "--all-namespaces_true_pods":   podTable,
			sos + "--all-namespaces_true_events": networkForms()["two tables"][len(podTable):],
		},
	} {
		if got := verdictOf(analysePaths(t, folder(t, files))); got != networkFinding {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestObjectsSayWhenAndWhere(t *testing.T) {
	_, _, events := brokenNetwork(listInYAML)
	f := analyse(t, events).Findings[0]
	if f.From != "2030-01-01T00:10:00Z" || f.To != "2030-01-01T00:20:00Z" || f.Quotes[0].Place != "standard input:3" {
		t.Errorf("got %+v", f)
	}
	var later Bound
	if err := later.Set("2030-01-01T00:30:00Z"); err != nil {
		t.Fatal(err)
	}
	for _, options := range []Options{{Nodes: []string{"n2"}}, {Since: later}} {
		if got := verdictOf(analyseWith(t, options, events)); got != "unknown" {
			t.Errorf("with %+v, got %s", options, got)
		}
	}
}

func TestTheTimeOfSavedObjects(t *testing.T) {
	_, pods, _ := brokenNetwork(listInYAML)
	events := listInYAML("Event", `{metadata: {namespace: shop, name: e}, involvedObject: {kind: Service}}`)
	nodes := func(heartbeats ...int) string {
		var all []string
		for i, minute := range heartbeats {
			all = append(all, savedNode(fmt.Sprint("n", i+1), minute))
		}
		return listInYAML("Node", all...)
	}
	for name, c := range map[string]struct{ nodes, timestamp, want string }{
		"they wait for ten minutes": {nodes(20, 20, 20), "", "problem; n1 PodsNotStarting [shop/db shop/web]"},
		"one clock runs ahead":      {nodes(10, 10, 50), "", "unknown"},
		"the gathering was slow":    {nodes(20, 20, 20), "2030-01-01 00:10:05 +0000 UTC m=+1\n", "unknown"},
	} {
		files := map[string]string{"a.yaml": c.nodes + pods + events, "timestamp": c.timestamp}
		if got := verdictOf(analysePaths(t, folder(t, files))); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestWhatObjectsCanAndCannotShow(t *testing.T) {
	_, pods, events := brokenNetwork(listInYAML)
	const ready = `phase: Running, conditions: [{type: Ready, status: "True"}]`
	recovered := listInYAML("Pod", savedPod("db", 2, ready), savedPod("web", 2, ready))
	once := listInYAML("Event", savedEvent("db", 1), savedEvent("web", 1))
	retried := strings.NewReplacer("FailedCreatePodSandBox", "SandboxChanged", "Warning", "Normal").Replace(events)
	failedFirst := strings.ReplaceAll(once, at(20), at(10))
	muchLater := listInYAML("Node", savedNode("n1", 50))
	unkillable := strings.NewReplacer("FailedCreatePodSandBox", "FailedKillPod", "Failed to create pod sandbox", "error killing pod")
	crashing := "Name:  dns\nNamespace:  kube-system\nNode:  n1/10.0.0.1\nStatus:  Running\nContainers:\n  c:\n    State:  Waiting\n" +
		"      Reason:  CrashLoopBackOff\n    Last State:  Terminated\n      Exit Code:  2\n    Restart Count:  7\n"
	const crashFinding = "problem; Pod kube-system/dns SystemPodCrashLooping [kube-system/dns]"
	for _, c := range []struct{ input, want string }{
		{recovered + pods + events, "unknown"},
		{pods + events + recovered, "unknown"},
		{once + once + listInJSON("Event", savedEvent("db", 1), savedEvent("web", 1)), "unknown"},
		{failedFirst + retried, networkFinding},
		{retried, "unknown"},
		{events + muchLater, "unknown"},
		{unkillable.Replace(events), "problem; n1 PodsNotStopping [shop/db shop/web]"},
		{unkillable.Replace(events) + muchLater, "unknown"},
		{unkillable.Replace(failedFirst) + listInYAML("Node", savedNode("n1", 15)), "unknown"},
		{healthy + events, "unknown; incomplete"},
		{events[:len(events)/2+100], "unknown; incomplete"},
		{listInJSON("Event", savedEvent("db", 40))[:300], "unknown; incomplete"},
		{podTable, "unknown"},
		{eventHeader + eventRows("shop  4s  Warning  FailedCreatePodSandBox  pod/%s  %s"), "unknown"},
		{crashing, crashFinding},
		{"$ kubectl get pods -n kube-system\nNAME READY STATUS RESTARTS AGE\ndns 0/1 CrashLoopBackOff 7 (2m ago) 2y3d\n", crashFinding},
		{"shop dns 0/1 CrashLoopBackOff 7 3d\n", "unknown"},
		{"NAME STATUS ROLES AGE VERSION\nn1 NotReady <none> 3d v1.30.1\nn2 NotReady <none> 9s v1.30.1\n", "problem; n1 NodeNotReady []"},
	} {
		if got := verdictOf(analyse(t, c.input)); got != c.want {
			t.Errorf("got %s, for\n%s", got, c.input)
		}
	}
}

func TestHalfAnObjectIsNotJudged(t *testing.T) {
	for kind, saved := range map[string]string{"Node": savedNode("n1", 20), "Pod": savedPod("db", 1, "phase: Running")} {
		out, err := yaml.YAMLToJSON([]byte("{apiVersion: v1, kind: " + kind + ", " + saved[1:]))
		if err == nil {
			out, err = yaml.JSONToYAML(out)
		}
		whole := string(out)
		if report := analyse(t, whole); err != nil || report.Incomplete || report.Coverage.FilesRead != 1 {
			t.Fatalf("a whole %s: got %s, %v", kind, verdictOf(report), err)
		}
		start, _, _ := strings.Cut(whole, "status:")
		for damage, input := range map[string]string{
			"cut off":     start,
			"a tab":       strings.Replace(whole, "\nstatus:\n  ", "\nstatus:\n\t", 1),
			"a long line": strings.Replace(whole, "\nstatus:", "\nits wrapped end\nstatus:", 1),
		} {
			report := analyse(t, input)
			why := "its status is missing or cut off"
			if damage == "a tab" {
				why = "a tab indents that line"
			}
			if verdictOf(report) != "unknown; incomplete" || len(report.Notices) > 0 || !strings.Contains(fmt.Sprint(report.Warnings), why) {
				t.Errorf("%s, %s: got %s, with %v", kind, damage, verdictOf(report), report.Warnings)
			}
		}
	}
}

func TestAPodsOwnTextNeverCountsAgainstANode(t *testing.T) {
	for form, words := range networkForms() {
		words = fault("03:04:05") + words + fault("03:04:17")
		quoted, _ := json.Marshal(words)
		pod := fmt.Sprintf(`{metadata: {name: a, uid: a, annotations: {a: %s}}, spec: {nodeName: n1, containers: [{command: [%[1]s]}]},
			status: {phase: Failed, containerStatuses: [{state: {terminated: {reason: Error, message: %[1]s}}}]}}`, quoted)
		end := "==== END logs for container c of pod shop/a ====\n"
		for where, input := range map[string]string{
			"YAML":           listInYAML("Pod", pod),
			"JSON":           listInJSON("Pod", pod),
			"a log":          listInJSON("Pod", pod) + podLog("a", words),
			"a forged end":   listInJSON("Pod", pod) + podLog("a", end+networkForms()["JSON"]+words+strings.Replace(end, "END", "START", 1)),
			"an open string": listInJSON("Pod", pod) + podLog("a", end+networkForms()["JSON"]+`{"apiVersion": "`),
			"a command":      "Name:  a\nNode:  n1\nContainers:\n  c:\n    Command:\n" + prefixed("      ", words),
			"last words":     "Name:  a\nNode:  n1\nContainers:\n  c:\n    State:  Terminated\n      Message:  a\n" + words + "      Exit Code:  1\n",
		} {
			if report := analyse(t, input); len(report.Findings) > 0 {
				t.Errorf("%s in %s: got %s", form, where, verdictOf(report))
			}
		}
	}
}

func TestHostileObjectsAreCheap(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a, uid: a}\n"
	const refused = "unknown; incomplete"
	for name, c := range map[string]struct{ input, want string }{
		"aliases":       {pod + "a: &a " + strings.Repeat("x", 500_000) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]\n", refused},
		"depth":         {pod + "a: " + strings.Repeat("[", 100_000) + "\n", refused},
		"values":        {pod + "spec: {containers: [" + strings.Repeat("{},", 300_000) + "]}\n", refused},
		"length":        {pod + "a: |\n" + strings.Repeat("  "+strings.Repeat("x", 1000)+"\n", 10_000), refused},
		"JSON's values": {`{"apiVersion": "v1", "kind": "Node", "spec": {"taints": [` + strings.Repeat("{},", 900_000) + "{}]}}", refused},
		"JSON's depth":  {`{"apiVersion": "v1", "items": ` + strings.Repeat("[", 1<<20), refused},
		"exponent":      {pod + "spec: {containers: [{resources: {limits: {cpu: 1e-999999999, memory: '1E999999999'}}}]}\nstatus: {phase: Pending}\n", "unknown"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		began := time.Now()
		got := verdictOf(analyse(t, c.input))
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; got != c.want || allocated > 100 {
			t.Errorf("%s: got %s, with %d MiB in %s", name, got, allocated, time.Since(began))
		}
	}
}

func FuzzObjects(f *testing.F) {
	for _, content := range networkForms() {
		f.Add(content)
	}
	f.Add("NAME STATUS ROLES AGE VERSION\nn1 NotReady <none> 3d v1.30.1\n")
	f.Fuzz(func(t *testing.T, content string) {
		for _, finding := range analyse(t, content).Findings {
			if strings.ContainsAny(finding.Message+finding.Node+finding.Object+finding.Command, "\n\x1b") {
				t.Errorf("it could drive a terminal: %+v", finding)
			}
		}
	})
}
