package analyze

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeagent/nodeagent/internal/engine"
)

func TestAnEventMayStartWithItsContainersFieldPath(t *testing.T) {
	for _, path := range []string{"", "spec.containers{app}: ", "spec.initContainers{init}: (combined from similar events): "} {
		var described string
		for _, name := range []string{"web", "db", "cart"} {
			described += "Name:  " + name + "\nNamespace:  shop\nNode:  w1/192.0.2.1\nStart Time:  Mon\nStatus:  Pending\nIP:  10.0.0.7\nEvents:\n" +
				"  Warning  Failed  10s (x50 over 12m)  kubelet  " + path + "Error: context deadline exceeded\n\n"
		}
		if got := summary(analyse(t, described)); !strings.HasPrefix(got, "w1 ContainerStartFailing [shop/cart shop/db shop/web]") {
			t.Errorf("after %q: got %q", path, got)
		}
	}
}

func TestLokisLabelsForANode(t *testing.T) {
	for labels, want := range map[string]string{
		`"k8s_node_name":"w1"`: "w1", `"k8s.node.name":"w1"`: "w1", `"instance":"w1"`: "w1", `"instance":"w1:12345"`: "w1",
		`"instance":"collector","hostname":"w1"`: "w1", `"instance":"shop/web:main"`: "",
	} {
		r := analyse(t, fmt.Sprintf(`{"stream":{%s},"values":[["1767323045000000000",%q]]}`+"\n", labels, fault("03:04:05")))
		if want == "" && r.KubeletLines > 0 || want != "" && (len(r.Findings) != 1 || r.Findings[0].Node != want) {
			t.Errorf("%s: got %q in %d lines, want the node %q", labels, summary(r), r.KubeletLines, want)
		}
	}
}

func TestAContainersLogIsPassedOverInAnyFolder(t *testing.T) {
	name := "csi-x7k2p_kube-system_plugin-" + strings.Repeat("2e", 32) + ".log"
	r := analysePaths(t, folder(t, map[string]string{"kubelet/kubelet.log": healthy, "var_log/" + name: plainLog(), "copies/" + name: plainLog()}))
	if r.Verdict != OK || r.KubeletLines != 1 {
		t.Errorf("got %s %s", r.Summary, summary(r))
	}
}

func TestASosreportsHostIsInItsHostnameFile(t *testing.T) {
	const dmesg, hung = "/sos_commands/kernel/dmesg", "[12.0] INFO: task containerd:812 blocked for more than 120 seconds.\n"
	for _, top := range []string{"sosreport-w1-before-2026-03-02-abcdefg", "sosreport-w1-123456-2026-03-02-abcdefg"} {
		dir := folder(t, map[string]string{
			top + "/hostname": "w1\n", top + dmesg: hung,
			"late.tar": tarred(map[string]string{top + dmesg: hung}) + tarred(map[string]string{top + "/sos_commands/host/hostname": "w1\n"}),
		})
		for path, options := range map[string]Options{top: {Nodes: []string{"w1"}}, "late.tar": {}} {
			a := New(engine.DefaultSettings(), options)
			if err := a.Read(t.Context(), nil, filepath.Join(dir, path)); err != nil {
				t.Fatal(err)
			}
			if r := a.Report(); len(r.Notices) != 1 || r.Notices[0].Node != "w1" || len(r.Coverage.Nodes) != 1 {
				t.Errorf("%s: got %+v on %+v", path, r.Notices, r.Coverage.Nodes)
			}
		}
	}
}

func TestOnePodsReservedNameIsADoubt(t *testing.T) {
	events := func(times string, pods ...string) (rows string) {
		for i, pod := range pods {
			name := fmt.Sprintf("app_%s_shop_%d%s_0", pod, i, uid[1:])
			rows += fmt.Sprintf("Warning  Failed  5s (%s)  kubelet  Error: failed to reserve container name %q: name %[2]q is reserved for \"12ab\"\n", times, name)
		}
		return rows
	}
	for rows, want := range map[string]Verdict{
		events("x2 over 20s", "web"): OK, events("x60 over 25m", "web"): Unknown, events("x60 over 25m", "web", "db", "cart"): Problem,
	} {
		r := analyse(t, rows)
		doubted := slices.ContainsFunc(r.Doubts, func(doubt string) bool { return strings.Contains(doubt, "ContainerNameReserved") })
		if r.Verdict != want || doubted != (want == Unknown) {
			t.Errorf("%s: got %s %v, want %s", rows, r.Summary, r.Doubts, want)
		}
	}
}

func TestSpacesAndTabsThatAnEditorAdds(t *testing.T) {
	exported := "__CURSOR=s=1 \n_SYSTEMD_UNIT=kubelet.service \n_HOSTNAME=w1 \nMESSAGE=" + strings.TrimSpace(fault("03:04:05")) + " \n \n"
	if got := summary(analyse(t, exported+exported)); got != "w1 DelegationMismatch [shop/web] 2;" {
		t.Errorf("an export with trailing spaces: got %q", got)
	}
	r := analyse(t, "apiVersion: v1\nitems:\n- apiVersion: v1\n\tkind: Pod\n  metadata:\n    name: web\nkind: List\n")
	if !r.Incomplete || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "line 4 cannot be read: a tab") {
		t.Errorf("YAML with a tab: got %q", r.Warnings)
	}
}
