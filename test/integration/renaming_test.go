//go:build linux

package integration

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	otherNodePath = "/api/v1/nodes/other"
	ownCondition  = `status: {conditions: [{type: SystemdProblem, status: "False"}]}`
	everyRight    = "deploy/components/repair, deploy/components/quarantine, deploy/components/move-pods"
	setImage      = "\nimages: [{name: nodeagent, newName: registry.example/nodeagent, newTag: v1}]"
)

// kustomize builds an overlay that lies beside a copy of deploy.
func kustomize(t *testing.T, kustomization string) (string, error) {
	dir := t.TempDir()
	labtest.Check(t, errors.Join(os.CopyFS(dir+"/deploy", os.DirFS(deployDir)), os.WriteFile(dir+"/kustomization.yaml", []byte(kustomization), 0o600)))
	return offline(t, fetched(t, lab.Kubectl), "kustomize", dir)
}

// An install is the agent under the names that an overlay or Helm has given it.
type install struct {
	caller
	namespace, prefix, suffix string
}

func (i install) named(name string) string { return i.prefix + name + i.suffix }

func (s *site) installed(namespace, prefix, suffix string) install {
	i := install{namespace: namespace, prefix: prefix, suffix: suffix}
	i.caller = s.callerInPodOf(namespace, i.named("nodeagent"), func(pod *corev1.Pod) {
		pod.Labels = map[string]string{cluster.AppLabel: cluster.AgentApp}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: i.named("nodeagent"), UID: "a", Controller: ptr.To(true)}}
	})
	return i
}

func (s *site) overlaid(kustomization, namespace, prefix, suffix string) install {
	manifests, err := kustomize(s.t, kustomization+setImage)
	s.check(err)
	s.apply(manifests)
	return s.installed(namespace, prefix, suffix)
}

// refusedBy waits until a policy of this very install refuses a request.
func (i install) refusedBy(policy, method, path, body string) {
	i.t.Helper()
	i.awaitReply(method, path+"?dryRun=All", body, "ValidatingAdmissionPolicy '"+i.named(policy)+"'")
}

func (i install) allowed(method, path, body string) {
	i.t.Helper()
	if reply := i.try(method, path+"?dryRun=All", body); !strings.HasPrefix(reply, "20") {
		i.t.Errorf("%s in %s may not %s %s: %.600s", i.named("nodeagent"), i.namespace, method, path, reply)
	}
}

// remove takes the policies away, so that they cannot stand in for those of the next install.
func (i install) remove() {
	for _, resource := range []string{"validatingadmissionpolicybindings", "validatingadmissionpolicies"} {
		i.request("DELETE", "/apis/admissionregistration.k8s.io/v1/"+resource, "")
	}
	i.request("DELETE", "/api/v1/namespaces/"+i.namespace+"/pods/agent?gracePeriodSeconds=0", "")
}

func (i install) reportsOnlyOnItsNode() {
	const events, event = "/api/v1/namespaces/default/events", "{metadata: {name: a}, involvedObject: {kind: Node, name: %s}}"
	i.refusedBy("nodeagent-node", "PATCH", otherNodePath+"/status", ownCondition)
	i.refusedBy("nodeagent-own-name", "POST", events, fmt.Sprintf(event, "other"))
	i.allowed("PATCH", nodePath+"/status", ownCondition)
	i.allowed("POST", events, fmt.Sprintf(event, lab.NodeName))
}

func (i install) actsOnlyOnItsNode() {
	const pods = "/api/v1/namespaces/default/pods/"
	leases := "/apis/coordination.k8s.io/v1/namespaces/" + i.namespace + "/leases"
	i.reportsOnlyOnItsNode()
	i.refusedBy("nodeagent-quarantine", "PATCH", otherNodePath, "spec: {taints: ["+agentsTaint+"]}")
	i.refusedBy("nodeagent-quarantine", "PATCH", nodePath, "spec: {unschedulable: true}")
	i.refusedBy("nodeagent-quarantine-places", "POST", leases, quarantineSlot("quarantine-0", lab.NodeName, "other"))
	i.refusedBy("nodeagent-move-pods", "DELETE", pods+"stuck-on-other", "")
	i.allowed("PATCH", nodePath, "spec: {taints: ["+agentsTaint+"]}")
	i.allowed("POST", leases, quarantineSlot("quarantine-0", lab.NodeName, lab.NodeName))
	i.allowed("POST", leases, "{metadata: {name: repair-0}, spec: {holderIdentity: node1}}")
	i.allowed("DELETE", pods+"stuck-on-node1", "")

	// No action starts until the agent has read the fleet's pause and its size.
	i.expect("GET", "/api/v1/namespaces/"+i.namespace, "", "200 OK")
	i.expect("GET", "/api/v1/namespaces?fieldSelector=metadata.name="+i.namespace, "", "200 OK")
	i.request("PATCH", "/apis/apps/v1/namespaces/"+i.namespace+"/daemonsets/"+i.named("nodeagent")+"/status", `{"status":{"desiredNumberScheduled":7}}`)
	if size, err := fleet.Size(i.t.Context(), i.clientFor(lab.NodeName, i.token), i.namespace); size != 7 {
		i.t.Errorf("%s takes the fleet's size for %d: %v", i.named("nodeagent"), size, err)
	}
}

func (i install) runsOnlyItsCanary() {
	slot := "/apis/coordination.k8s.io/v1/namespaces/" + i.namespace + "/leases/witness-0"
	i.refusedBy("nodeagent-witness", "PUT", slot, witnessSlot("witness-0", lab.NodeName, time.Now(), "a", "b", "c", "d"))
	i.allowed("PUT", slot, witnessSlot("witness-0", lab.NodeName, time.Now(), "other"))
	canary := i.runCanary()
	i.refusedBy("nodeagent-canary", "POST", canariesPath, i.vary(canary, "spec: {containers: [{image: another}]}"))
	i.refusedBy("nodeagent-canary-node", "POST", canariesPath,
		i.vary(canary, "{metadata: {name: other, ownerReferences: [{name: other}]}, spec: {nodeName: other}}"))
}

// othersAreFree tries accounts that have the agent's name in theirs, a controller and a kubelet.
func (s *site) othersAreFree() {
	status := s.t.TempDir() + "/node.json"
	s.check(os.WriteFile(status, s.toJSON(`{metadata: {name: other}, status: {conditions: [{type: Ready, status: "False"}]}}`), 0o600))
	s.kubectl("replace", "--raw", otherNodePath+"/status?dryRun=All", "--filename", status, "--as=system:node:other", "--as-group=system:nodes")
	s.request("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles",
		`{metadata: {name: mesh}, rules: [{apiGroups: [""], resources: [nodes, nodes/status, pods], verbs: [patch, delete]}]}`)
	for account, role := range map[string]string{"nodeagent": "cluster-admin", "mesh-nodeagent": "mesh", "controller": "system:controller:node-controller"} {
		s.request("POST", "/api/v1/namespaces/default/serviceaccounts", "metadata: {name: "+account+"}")
		s.request("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", fmt.Sprintf(
			"{metadata: {name: other-%s}, roleRef: {kind: ClusterRole, name: %q}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: default}]}", account, role))
		other := s.callerInPodOf("default", account, func(pod *corev1.Pod) { pod.Name = account })
		other.awaitReply("PATCH", otherNodePath+"?dryRun=All", "spec: {unschedulable: true}", "200 OK")
		other.expect("PATCH", otherNodePath+"/status?dryRun=All", `status: {conditions: [{type: Ready, status: "False"}]}`, "200 OK")
		other.expect("DELETE", "/api/v1/namespaces/default/pods/stuck-on-other?dryRun=All", "", "200 OK")
	}
}

func TestRenamedInstallsAreConfinedAndWork(t *testing.T) {
	s := newBareCluster(t)
	s.check(s.AddNamespace(t.Context(), "default"))
	for _, node := range []string{lab.NodeName, "other"} {
		s.request("PATCH", "/api/v1/nodes/"+node, `{"spec":{"taints":null}}`)
		_, err := s.CreatePod(t.Context(), lab.Pod("stuck-on-"+node, func(pod *corev1.Pod) {
			pod.Spec.NodeName = node
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "a", Controller: ptr.To(true)}}
		}))
		s.check(err)
	}

	// No two installs in a row have the same names for their policies.
	moved := s.overlaid("resources: [deploy/kubernetes]\ncomponents: ["+everyRight+"]\nnamespace: monitoring", "monitoring", "", "")
	moved.actsOnlyOnItsNode()
	s.othersAreFree()
	moved.remove()

	renamed := s.overlaid("resources: [deploy]\ncomponents: ["+everyRight+"]\nnamePrefix: prod-\nnameSuffix: -eu", lab.AgentNamespace, "prod-", "-eu")
	renamed.actsOnlyOnItsNode()
	renamed.runsOnlyItsCanary()
	renamed.remove()

	plain := s.overlaid("resources: [deploy]", lab.AgentNamespace, "", "")
	plain.reportsOnlyOnItsNode()
	plain.runsOnlyItsCanary()
	plain.refusedBy("nodeagent-own-name", "POST", "/api/v1/namespaces/kube-system/events", `{metadata: {name: a}, reason: PodMoved,
  involvedObject: {kind: Pod, namespace: kube-system, name: a}, source: {component: nodeagent, host: node1}}`)

	// A second install, beside that one, whose overlay has dragged the canary's role into the agent's namespace.
	dragged := s.overlaid(`resources: [deploy]
namespace: shared
namePrefix: b-
patches: [{patch: '{$patch: delete, apiVersion: v1, kind: Namespace, metadata: {name: nodeagent-canary}}'}]`, "shared", "b-", "")
	plain.allowed("PATCH", nodePath+"/status", ownCondition)
	dragged.allowed("PATCH", nodePath+"/status", ownCondition)
	plain.request("DELETE", "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/nodeagent-canary-namespace", "")
	dragged.refusedBy("nodeagent-canary-namespace", "DELETE", "/api/v1/namespaces/shared/pods/agent", "")
	dragged.refusedBy("nodeagent-canary-namespace", "POST", "/api/v1/namespaces/shared/pods",
		"{metadata: {name: a}, spec: {serviceAccountName: b-nodeagent, containers: [{name: a, image: a}]}}")
	dragged.remove()
	dragged = s.installed("shared", "b-", "")
	dragged.awaitReply("PATCH", otherNodePath+"/status?dryRun=All", ownCondition, "200 OK") // With no policy, nothing else refuses it.

	helm := func(release, namespace string, args ...string) error {
		_, err := s.Run(t.Context(), lab.Helm, append([]string{"install", release, deployDir, "--namespace", namespace, "--create-namespace",
			"--set", "image=" + lab.AgentImage + ",repair=on,quarantine=on,movePods=on"}, args...)...)
		return err
	}
	s.check(helm("watcher", "ops", "--take-ownership", "--force-conflicts"))
	release := s.installed("ops", "", "")
	release.actsOnlyOnItsNode()
	release.runsOnlyItsCanary()
	contains(t, fmt.Sprint(helm("second", "elsewhere")), "exists and cannot be imported")
}

func TestOverlaysOfTheOtherBases(t *testing.T) {
	for _, renaming := range []string{"namePrefix: a-", "namePrefix: a-\nnamespace: b"} {
		manifests, err := kustomize(t, "resources: [deploy/openshift]\n"+renaming)
		labtest.Check(t, err)
		all, _ := objects(t, manifests)
		contains(t, all["DaemonSet a-nodeagent"], `"openshift.io/required-scc":"a-nodeagent"`)
		contains(t, all["Role a-nodeagent-scc"], `"resourceNames":["a-nodeagent"]`)
		contains(t, all["SecurityContextConstraints a-nodeagent"], "spc_t")
	}
	// The canary's namespace cannot be renamed, and such an overlay must install nothing.
	_, err := kustomize(t, "resources: [deploy]\nnamespace: b")
	contains(t, fmt.Sprint(err), "ID conflict")
}
