//go:build linux

package integration

import (
	"encoding/json"
	"errors"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const deployDir = "../../deploy/"

// objects returns manifests as JSON by kind and name, and the agent's DaemonSet apart. It leaves out Helm's hooks.
func objects(t *testing.T, manifests string) (all map[string]string, set appsv1.DaemonSet) {
	all = map[string]string{}
	for queue := strings.Split(manifests, "\n---\n"); len(queue) > 0; queue = queue[1:] {
		var head struct {
			metav1.PartialObjectMetadata
			Items []json.RawMessage
		}
		asJSON, err := yaml.YAMLToJSON([]byte(queue[0]))
		labtest.Check(t, errors.Join(err, json.Unmarshal(asJSON, &head)))
		switch name := head.Kind + " " + head.Name; {
		case head.Kind == "List":
			for _, item := range head.Items {
				queue = append(queue, string(item))
			}
		case head.Kind == "" || head.Annotations["helm.sh/hook"] != "":
		case name == "Namespace nodeagent": // Helm leaves that to its user.
		case name == "DaemonSet nodeagent":
			labtest.Check(t, yaml.UnmarshalStrict(asJSON, &set))
		default:
			all[name] = string(asJSON)
		}
	}
	return all, set
}

// diffManifests ignores the order of the lists in which kustomize puts a patch's items first, and the chart puts them last.
func diffManifests(t *testing.T, a, b string) string {
	want, wantSet := objects(t, a)
	got, gotSet := objects(t, b)
	return cmp.Diff(want, got) + cmp.Diff(wantSet, gotSet,
		cmpopts.SortSlices(func(a, b corev1.EnvVar) bool { return a.Name < b.Name }),
		cmpopts.SortSlices(func(a, b corev1.Volume) bool { return a.Name < b.Name }),
		cmpopts.SortSlices(func(a, b corev1.VolumeMount) bool { return a.Name < b.Name }))
}

func TestEveryFormInstalls(t *testing.T) {
	s := newSite(t)
	s.apply(customResource("security.openshift.io", "securitycontextconstraints", "SecurityContextConstraints", "Cluster") +
		customResource("monitoring.coreos.com", "podmonitors", "PodMonitor", "Namespaced") +
		customResource("monitoring.coreos.com", "prometheusrules", "PrometheusRule", "Namespaced"))
	s.kubectl("wait", "--for=condition=Established", "crd", "--all")
	for _, overlay := range []string{"base", "kubernetes", "openshift", "repair"} {
		s.kubectl("apply", "--validate=strict", "--kustomize", deployDir+overlay)
	}
	for _, form := range [][]string{
		{"confinement=false,quarantine=dry-run,movePods=on", "CONFINEMENT=off", "QUARANTINE=dry-run", "MOVE_PODS=on"},
		{"bottlerocket=true", "WITH=bottlerocket", "CANARY="},
		{"repair=dry-run,apiServer=https://a:1,openshift=true,apparmor=true,rke2=true,monitoring=true,canary=on,quarantine=on,movePods=on",
			"REPAIR=dry-run", "API_SERVER=https://a:1", "WITH=confinement openshift apparmor rke2 monitoring",
			"CANARY=on", "QUARANTINE=on", "MOVE_PODS=on"},
	} {
		values, variables := form[0], form[1:]
		fromHelm, err := s.Helm(t.Context(), "template", "--no-hooks", "--set", values)
		s.check(errors.Join(err, s.Cluster.MakeDeploy(t.Context(), variables...)))
		policies := s.kubectl("get", "validatingadmissionpolicies", "-o", "name")
		if strings.Contains(policies, "nodeagent") == slices.Contains(variables, "CONFINEMENT=off") {
			t.Errorf("after 'make deploy' with %q, the policies are %q", variables, policies)
		}
		s.apply(fromHelm)
		fromMake, err := makeWith(t, "manifests", variables...)
		s.check(err)
		if diff := diffManifests(t, fromMake, fromHelm); diff != "" {
			t.Errorf("with %s, Helm differs from kustomize: %s", values, diff)
		}
		got, gotSet := objects(t, fromHelm)
		if _, mayRepair := got["Role nodeagent-repair"]; mayRepair != slices.Contains(variables, "REPAIR=dry-run") {
			t.Errorf("with %s, the role for repair is there: %v", values, mayRepair)
		}
		confined(t, gotSet.Spec.Template.Spec)
	}
	elsewhere, err := s.Helm(t.Context(), "template", "--namespace", "ops", "--set",
		"repair=on,monitoring=true,openshift=true,canary=on,quarantine=on,movePods=on")
	if s.check(err); regexp.MustCompile(`namespace: nodeagent[^-]`).MatchString(elsewhere) || strings.Contains(elsewhere, "serviceaccount:nodeagent:") {
		t.Errorf("in another namespace it gives:\n%s", elsewhere)
	}

	s.check(s.StartControllers(t.Context(), "namespace"))
	kubectl, err := s.Program(t.Context(), lab.Kubectl)
	s.check(err)
	s.runCommand(0, exec.CommandContext(t.Context(), "make", "-C", "../..", "undeploy", "KUBECTL="+kubectl))
	const kinds = "priorityclasses,namespaces,clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,securitycontextconstraints"
	if left := s.kubectl("get", kinds, "--all-namespaces", "-o", "name"); strings.Contains(left, "nodeagent") {
		t.Errorf("after 'make undeploy' there is:\n%s", left)
	}
}

func confined(t *testing.T, pod corev1.PodSpec) {
	agent := pod.Containers[0]
	if c := agent.SecurityContext; *c.Privileged || len(c.Capabilities.Add) > 0 || c.Capabilities.Drop[0] != "ALL" || pod.HostPID {
		t.Errorf("the agent has %+v", c)
	}
	for _, mount := range agent.VolumeMounts {
		wide := slices.Contains([]string{"/", "/run", "/run/containerd", "/etc/kubernetes", "/var/lib/kubelet", "/var/log/journal"}, strings.TrimPrefix(mount.MountPath, "/host"))
		if wide || mount.ReadOnly == (mount.Name == "state") {
			t.Errorf("it mounts %+v", mount)
		}
	}
}

func TestEachAgentIsHeldToItsOwn(t *testing.T) {
	s := newSite(t, "WITH=confinement", "REPAIR=on")
	s.check(s.AddNode(t.Context(), "other", ""))
	s.request("PATCH", nodePath+"/status", `{"metadata":{"labels":{"a":"b"},"annotations":{"nodeagent/pause-repair":"x"}},"status":{"capacity":{"cpu":"1"},"conditions":[{"type":"Theirs","status":"True"}]}}`)
	agent := s.callerInPod()
	const own, status = `{"status":{"conditions":[{"type":"SystemdProblem","status":"False"}]}}`, nodePath + "/status"
	const leases, events = "/apis/coordination.k8s.io/v1/namespaces/nodeagent/leases", "/api/v1/namespaces/default/events"
	agent.awaitReply("PATCH", "/api/v1/nodes/other/status", own, "only the node that its pod is on")
	caller{s, s.agentToken()}.expect("PATCH", status, own, "only the node that its pod is on")
	for _, c := range [][4]string{
		{"PATCH", status, own, "200 OK"},
		{"PATCH", status, `{"status":{"conditions":[{"type":"PodVolumeProblem","status":"False"}]}}`, "200 OK"},
		{"PATCH", status, `{"status":{"conditions":[{"type":"PodTerminationProblem","status":"False"}]}}`, "200 OK"},
		{"PATCH", status, `{"metadata":{"annotations":{"nodeagent/findings":"[]"}}}`, "200 OK"},
		{"PATCH", status, `{"metadata":{"annotations":{"nodeagent/findings":null}},"status":{"conditions":[
  {"type":"PodVolumeProblem","$patch":"delete"},{"type":"PodTerminationProblem","$patch":"delete"}]}}`, "200 OK"},
		{"PATCH", status, `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`, "only its own conditions"},
		{"PATCH", status, `{"status":{"conditions":[{"type":"Theirs","$patch":"delete"}]}}`, "only its own conditions"},
		{"PATCH", status, `{"metadata":{"annotations":{"nodeagent/rule-conditions":"Theirs"}}}`, "may not claim"},
		{"PATCH", status, `{"metadata":{"annotations":{"nodeagent/pause-repair":null}}}`, "only its own annotations"},
		{"PATCH", status, `{"metadata":{"labels":{"a":"c"}}}`, "labels"},
		{"PATCH", status, `{"status":{"capacity":{"cpu":"99"}}}`, "nothing in a node's status but conditions"},
		{"PATCH", nodePath, `{"spec":{"unschedulable":true}}`, "403"},
		{"POST", events, `{metadata: {name: a}, involvedObject: {kind: Node, name: other}}`, "events only about"},
		{"POST", leases, `{metadata: {name: repair-0}, spec: {holderIdentity: other}}`, "only in its own node's name"},
	} {
		agent.expect(c[0], c[1], c[2], c[3])
	}

	// All that the agent does itself is allowed, and cleanup then takes it all away.
	kubeconfig, err := s.WriteKubeconfig(agent.token)
	s.check(err)
	s.AgentKubeconfig = kubeconfig
	s.configure("rules: [{reason: A, condition: Ruled, pattern: never}]")
	s.start(program, "--repair=on")
	s.breakKubelet("web")
	s.event("RepairHeld", "")
	s.await("Ruled", corev1.ConditionFalse, "")
	labtest.Await(t, soon, "the repair's annotation", func() error {
		if node := s.request("GET", nodePath, ""); !strings.Contains(node, "nodeagent/last-repair") {
			return errors.New(node)
		}
		return nil
	})
	slots := slots.NewRepair(s.clientFor(lab.NodeName, agent.token), lab.AgentNamespace)
	s.check(errors.Join(slots.Take(t.Context(), 1, true), slots.Mark(t.Context(), time.Hour, "A"), slots.Free(t.Context(), 1)))
	s.stop()
	s.request("PATCH", "/api/v1/nodes/other/status", own)
	contains(t, s.run(0, "cleanup", "--dry-run"), "Would remove the lease repair-0")
	contains(t, s.run(0, "cleanup"), "Ruled", "nodeagent/last-repair", "nodeagent/findings", "from node other", "repair-control-plane",
		"Keeping the pause on node node1")
	s.kubectl("annotate", "node", lab.NodeName, "nodeagent/pause-repair-")
	contains(t, s.run(0, "cleanup"), "Nothing of nodeagent's")
	if left := s.kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.annotations}{.items[*].status.conditions[*].type}"); !slices.Equal(slices.Sorted(strings.FieldsSeq(left)), []string{"Ready", "Ready", "Theirs"}) {
		t.Errorf("the nodes still have %s", left)
	}
}
