package analyze

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/nodeagent/nodeagent/internal/engine"
)

func TestANodeWithNoLogIsNoAllClear(t *testing.T) {
	type files = map[string]string
	const (
		skippedFile = "nodes/skipped_nodes.txt"
		noPod       = "must-gather's own pod did not start on w2, "
		noLine      = "there is no line from the kubelet of w2: add the output of 'journalctl -u kubelet'"
	)
	skipped := func(name string) string {
		return "Failed to collect performance data from node " + name + " due to pod scheduling failure.\n"
	}
	logOf := func(name string) string { return prefixed("Jan 01 00:15:00 "+name+" kubelet[7]: ", healthy) }
	w1, w2 := savedNode("w1", 20), savedNode("w2", 20)
	both := listInYAML("Node", w1, w2)
	windows := listInYAML("Node", w1, strings.Replace(w2, "nodeInfo: {}", "nodeInfo: {operatingSystem: windows}", 1))
	withAgent := listInYAML("Node", w1, strings.Replace(w2, "conditions: [", `conditions: [{type: SystemdProblem, status: "False", lastHeartbeatTime: `+at(20)+`}, `, 1))
	pods := strings.Replace(listInYAML("Pod", savedPod("web", 1, "phase: Running")), "nodeName: n1", "nodeName: w2", 1)
	for name, test := range map[string]struct {
		files   files
		only    []string
		verdict Verdict
		doubt   string
		// marked has a + for each node that is marked as lacking its log, and a ! as having failed the pod.
		marked string
	}{
		"a must-gather":                 {files{"nodes.yaml": both, skippedFile: skipped("w2")}, nil, Unknown, noPod, "w2+!"},
		"only the list of the skipped":  {files{skippedFile: skipped("w2")}, nil, Unknown, noPod, "w2+!"},
		"only the nodes":                {files{"nodes.yaml": both}, nil, Unknown, noLine, "w2+"},
		"only a table of the nodes":     {files{"nodes.txt": "NAME  STATUS  ROLES  AGE  VERSION\nw1  Ready  worker  1d  v1.30.0\nw2  Ready  worker  1d  v1.30.0\n"}, nil, Unknown, noLine, "w2+"},
		"only pods":                     {files{"pods.yaml": pods}, nil, Unknown, noLine, "w2+"},
		"a pod of a node that has gone": {files{"pods.yaml": pods, "nodes.yaml": listInYAML("Node", w1)}, nil, OK, "", ""},
		"a pod that found no room":      {files{"nodes.yaml": both, skippedFile: skipped("<none>")}, nil, Unknown, noLine, "w2+"},
		"the wording in another file":   {files{"notes.txt": skipped("w2")}, nil, OK, "", ""},
		"the log is added":              {files{"nodes.yaml": both, skippedFile: skipped("w2"), "w2.log": logOf("w2")}, nil, OK, "", "w2!"},
		"the log has a longer name":     {files{"nodes.yaml": both, "w2.log": logOf("w2.example.org")}, nil, OK, "", ""},
		"a Windows node":                {files{"nodes.yaml": windows, skippedFile: skipped("w2")}, nil, OK, "", ""},
		"an agent vouches for it":       {files{"nodes.yaml": withAgent, "pods.yaml": pods}, nil, OK, "", ""},
		"an agent, but no pods":         {files{"nodes.yaml": withAgent}, nil, Unknown, noLine, "w2+"},
		"an agent, but it was skipped":  {files{"nodes.yaml": withAgent, "pods.yaml": pods, skippedFile: skipped("w2")}, nil, Unknown, noPod, "w2+!"},
		"--node leaves it out":          {files{"nodes.yaml": both, skippedFile: skipped("w2")}, []string{"w1"}, OK, "", ""},
		"--node names both":             {files{"nodes.yaml": both}, []string{"w1", "w2"}, Unknown, noLine, "w2+"},
		"--node names only it":          {files{"nodes.yaml": both, skippedFile: skipped("w2")}, []string{"w2"}, Unknown, noPod, "w2+!"},
		"another node has a problem":    {files{"nodes.yaml": both, "w1.log": prefixed("Jan 02 03:04:05 w1 kubelet[7]: ", plainLog())}, nil, Problem, noLine, "w2+"},
		"the only node's unnamed log":   {files{"nodes.yaml": listInYAML("Node", w2), "w1.log": "", "kubelet.log": healthy}, nil, OK, "", ""},
		"an unnamed log, and two nodes": {files{"nodes.yaml": both, "w1.log": "", "kubelet.log": healthy}, nil, Unknown, "kubelet of w1, w2:", "w1+w2+"},
	} {
		t.Run(name, func(t *testing.T) {
			all := files{"w1.log": logOf("w1")}
			maps.Copy(all, test.files)
			a := New(engine.DefaultSettings(), Options{Nodes: test.only})
			if err := a.Read(t.Context(), strings.NewReader(tarred(all)), "-"); err != nil {
				t.Fatal(err)
			}
			r, marked := a.Report(), ""
			for _, n := range r.Coverage.Nodes {
				if marks := map[bool]string{true: "+"}[n.LogMissing] + map[bool]string{true: "!"}[n.GatherPodFailed]; marks != "" {
					marked += n.Name + marks
				}
			}
			if r.Verdict != test.verdict || !strings.Contains(fmt.Sprint(r.Doubts), test.doubt) || marked != test.marked {
				t.Errorf("got %s with the marks %q and the doubts %q", r.Verdict, marked, r.Doubts)
			}
		})
	}
}
