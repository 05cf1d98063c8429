//go:build e2e && linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

func TestTwoNodes(t *testing.T) { twoNodes(t, lab.Containerd) }

func twoNodes(t *testing.T, kind lab.Kind) *rig {
	r := boot(t, lab.Options{Kind: kind, Nodes: 2, Services: true})
	// With no API_SERVER, the agent goes by the Service that kube-proxy makes.
	r.deploy(t, healingConfig, lab.EveryAction()...)
	r.checkTwoNodes(t)
	return r
}

func (r *rig) checkTwoNodes(t *testing.T) {
	otherAlarms := r.on(r.nodes[1]).recordAlarms(t)
	r.step(t, "a pod reaches one on the other node by its address, and by its Service's name", r.podsReachEachOther)
	r.step(t, "with the network plugin gone the node is tainted, and its pods run on the other", r.taintedUntilFixed)
	if alarms := otherAlarms(); len(alarms) > 0 {
		t.Errorf("the healthy node's agent raised %q", alarms)
	}
	r.step(t, "the incident is on record, and the self-test passes", r.isOnRecordAndPassesItsSelfTest)
	r.step(t, "what a failure would leave has the fault of one node", r.savedLabShowsTheFault)
}

func (r *rig) savedLabShowsTheFault(t *testing.T) {
	dir, err := r.lab.Save(t.Context(), "example")
	labtest.Check(t, err)
	defer os.RemoveAll(dir)
	for file, want := range map[string]string{
		"nodes/node1/journal.log": "CreatePodSandbox", "nodes/node2/journal.log": "swallowed-",
		"nodes/node1/pods.txt": "SandboxFailing", "cluster/objects.yaml": "reason: Quarantined",
	} {
		if content, err := os.ReadFile(filepath.Join(dir, file)); !strings.Contains(string(content), want) {
			t.Errorf("%s lacks %q (%v)", file, want, err)
		}
	}
}

func (r *rig) podsReachEachOther(t *testing.T) {
	const serve = `busybox mkdir /www; echo "served by $(busybox hostname)" >/www/index.html; exec busybox httpd -f -p 8080 -h /www`
	other := r.on(r.nodes[1])
	other.create(t, "server", lab.Command("sh", "-c", serve), func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": "server"} })
	r.create(t, "client", func(pod *corev1.Pod) { pod.Spec.DNSPolicy = corev1.DNSClusterFirst })
	_, err := r.Request(t.Context(), http.MethodPost, "/api/v1/namespaces/default/services",
		"{metadata: {name: web}, spec: {selector: {app: server}, ports: [{port: 80, targetPort: 8080}]}}")
	labtest.Check(t, err)
	r.running(t, lab.Patience, "client")
	for _, host := range []string{other.running(t, lab.Patience, "server").Status.PodIP + ":8080", "web.default.svc.cluster.local"} {
		labtest.Await(t, lab.Patience, "the client to reach "+host, func() error {
			page, err := r.Kubectl(t.Context(), "exec", "client", "--", "busybox", "timeout", "10", "busybox", "wget", "-q", "-O", "-", "http://"+host)
			if err == nil && page != "served by server\n" {
				return fmt.Errorf("it got %q", page)
			}
			return err
		})
	}
	r.delete(t, "client", "server")
	r.awaitGone(t, lab.Patience, "client", "server")
}
