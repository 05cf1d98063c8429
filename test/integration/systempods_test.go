//go:build linux

package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/kube/systempod"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const replacingConfig = `{repair: {actions: [replace-system-pod],
  systemPods: [{namespace: kube-system, daemonSet: kube-proxy}, {namespace: default, daemonSet: mesh.v2}]}}`

// configVariable gives the variable with which make installs that config.
func configVariable(t *testing.T, config string) string {
	path := filepath.Join(t.TempDir(), "config.yaml")
	labtest.Check(t, os.WriteFile(path, []byte(config), 0o600))
	return "CONFIG=" + path
}

// daemonPod makes a DaemonSet if there is none of that name, and a pod of it on the node. No controller runs.
func (s *site) daemonPod(namespace, name, node string, changes ...func(*corev1.Pod)) (pod corev1.Pod, path string) {
	sets := "/apis/apps/v1/namespaces/" + namespace + "/daemonsets"
	set, err := lab.Get[appsv1.DaemonSet](s.t.Context(), s.Cluster, sets+"/"+name)
	if err != nil {
		s.request("POST", sets, "{metadata: {name: "+name+"}, spec: {selector: {matchLabels: {a: b}}, "+
			"template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}")
		s.request("PATCH", sets+"/"+name+"/status", `{"status":{"observedGeneration":1,"desiredNumberScheduled":2,"updatedNumberScheduled":2}}`)
		set, err = lab.Get[appsv1.DaemonSet](s.t.Context(), s.Cluster, sets+"/"+name)
	}
	s.check(err)
	pod, err = s.CreatePod(s.t.Context(), lab.Pod(name+"-"+node, append(changes, func(pod *corev1.Pod) {
		pod.Namespace, pod.Spec.NodeName = namespace, node
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	})...))
	s.check(err)
	return pod, "/api/v1/namespaces/" + namespace + "/pods/" + pod.Name
}

func (s *site) agentOnItsNode() caller {
	token, err := s.AgentToken(s.t.Context(), lab.NodeName)
	s.check(err)
	return caller{s, token}
}

func TestOnlyTheConfigGivesTheRightToReplaceAPod(t *testing.T) {
	s := newBareCluster(t)
	s.check(errors.Join(s.AddNamespace(t.Context(), "default"), s.AddNamespace(t.Context(), "kube-system")))
	deploy := func(variables ...string) {
		s.check(s.Cluster.MakeDeploy(t.Context(), append(variables, "NODEAGENT="+released)...))
	}
	deploy("REPAIR=on")
	agent := s.agentOnItsNode()
	const dry, unlisted, noRight = "?dryRun=All", "a DaemonSet that was in repair.systemPods", "cannot delete resource"
	_, proxy := s.daemonPod("kube-system", "kube-proxy", lab.NodeName)
	_, mesh := s.daemonPod("default", "mesh.v2", lab.NodeName)
	_, othersProxy := s.daemonPod("kube-system", "kube-proxy", "other")
	_, namesake := s.daemonPod("default", "kube-proxy", lab.NodeName)
	_, err := s.CreatePod(t.Context(), lab.Pod("web", func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "kube-proxy", UID: "a", Controller: new(true)}}
	}))
	s.check(err)
	const stuck = "/api/v1/namespaces/default/pods/web"
	agent.expect("DELETE", proxy+dry, "", noRight)

	confined := func(stuckReply string) {
		agent.awaitReply("DELETE", proxy+dry, "", "200 OK")
		agent.awaitReply("DELETE", stuck+dry, "", stuckReply)
		agent.expect("DELETE", mesh+dry, "", "200 OK")
		agent.expect("DELETE", othersProxy+dry, "", "only pods of the node")
		agent.expect("DELETE", namesake+dry, "", unlisted)
		agent.expect("DELETE", proxy+dry+"&gracePeriodSeconds=0", "", "by force")
		agent.expect("POST", proxy+"/eviction"+dry, "{apiVersion: policy/v1, kind: Eviction, metadata: {name: kube-proxy-node1}}", "cannot create resource")
		agent.expect("DELETE", "/api/v1/namespaces/kube-system/pods"+dry, "", "cannot deletecollection")
	}
	deploy("REPAIR=on", configVariable(t, replacingConfig))
	confined(unlisted)
	// From here on the config is the cluster's. Each policy leaves the other's pods alone only while that is there.
	deploy("REPAIR=on", "QUARANTINE=on", "MOVE_PODS=on", "CANARY=on")
	confined("200 OK")
	agent.runCanary()
	deploy("REPAIR=dry-run", "QUARANTINE=on", "MOVE_PODS=on")
	agent.awaitReply("DELETE", proxy+dry, "", "only a ReplicaSet's pod")
	agent.expect("GET", "/apis/apps/v1/namespaces/default/daemonsets/mesh.v2", "", "200 OK")
	deploy("REPAIR=on")
	confined(unlisted)

	deploy("REPAIR=on", configVariable(t, "repair: {actions: [replace-system-pod]}"))
	agent.awaitReply("DELETE", mesh+dry, "", unlisted)
	deploy("REPAIR=on", configVariable(t, "# No replace-system-pod here.\nrepair: {actions: [restart-kubelet]}"))
	agent.awaitReply("DELETE", proxy+dry, "", noRight)
	if left := s.kubectl("get", "clusterroles,validatingadmissionpolicies", "--output", "name"); strings.Contains(left, "system-pods") {
		t.Errorf("it leaves %s", left)
	}
}

func TestHelmAndMakeGiveTheSameRightToReplace(t *testing.T) {
	for _, config := range []string{replacingConfig, "{repair: {actions: [replace-system-pod]}}"} {
		for mode, objectCount := range map[string]int{"off": 0, "dry-run": 2, "on": 6} {
			fromMake, makeErr := makeWith(t, "manifests", "REPAIR="+mode, "NODEAGENT="+released, configVariable(t, config))
			fromHelm, helmErr := chartWith(t, fmt.Sprintf("repair: %q\nconfig: %s", mode, config))
			labtest.Check(t, errors.Join(makeErr, helmErr))
			made, _ := objects(t, fromMake)
			charted, _ := objects(t, fromHelm)
			count := 0
			for name, object := range made {
				if !strings.Contains(name, "system-pods") {
					continue
				}
				if count++; object != charted[name] {
					t.Errorf("%s is\n%s\nand with Helm\n%s", name, object, charted[name])
				}
			}
			if count != objectCount || len(made) > len(charted)+1 { // Helm makes no namespace.
				t.Errorf("with repair %s there are %d objects for system pods", mode, count)
			}
		}
	}
	const needsPolicy = "replace-system-pod in repair.actions lets the agent delete pods, which only a policy makes safe"
	_, err := makeWith(t, "manifests", "REPAIR=on", "CONFINEMENT=off", "NODEAGENT="+released, configVariable(t, replacingConfig))
	contains(t, fmt.Sprint(err), needsPolicy)
	_, err = chartWith(t, "repair: on\nconfinement: false\nconfig: "+replacingConfig)
	contains(t, fmt.Sprint(err), needsPolicy)
	_, err = chartWith(t, `{repair: on, config: {repair: {actions: [replace-system-pod], systemPods: [{namespace: a, daemonSet: "b'] + ['c"}]}}}`)
	contains(t, fmt.Sprint(err), "is no DaemonSet")
}

func TestASystemPodIsSurveyedAndDeleted(t *testing.T) {
	s := newBareCluster(t)
	s.check(errors.Join(s.AddNamespace(t.Context(), "default"), s.AddNamespace(t.Context(), "kube-system")))
	s.check(s.Cluster.MakeDeploy(t.Context(), "REPAIR=on", "NODEAGENT="+released, configVariable(t, replacingConfig)))
	agent := s.agentOnItsNode()
	node := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{
		{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}, {Key: "soft", Effect: corev1.TaintEffectPreferNoSchedule},
	}}}
	api := systempod.API{Client: s.clientFor(lab.NodeName, agent.token), Node: func() (*corev1.Node, error) { return node, nil }}
	survey := func(pod corev1.Pod) restart.PodSurvey {
		return api.SurveyPod(t.Context(), cluster.Summarise(&pod), restart.DaemonSet{Namespace: pod.Namespace, Name: pod.OwnerReferences[0].Name}, true)
	}
	want := func(pod corev1.Pod, want restart.PodSurvey) {
		t.Helper()
		want.Asked = true
		if got := survey(pod); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	proxy, path := s.daemonPod("kube-system", "kube-proxy", lab.NodeName, func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "KUBERNETES_SERVICE_HOST", Value: "192.0.2.1"}}
	})
	agent.awaitReply("DELETE", path+"?dryRun=All", "", "200 OK")
	want(proxy, restart.PodSurvey{ToleratesQuarantine: true})
	mesh, _ := s.daemonPod("default", "mesh.v2", lab.NodeName, func(pod *corev1.Pod) {
		pod.Spec.Tolerations, pod.Spec.HostNetwork, pod.Spec.DNSPolicy = nil, true, corev1.DNSClusterFirstWithHostNet
	})
	want(mesh, restart.PodSurvey{Untolerated: []string{"gpu"}, NeedsService: true, NeedsDNS: true})

	const set = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"
	s.request("PATCH", set+"/status", `{"status":{"updatedNumberScheduled":1}}`)
	want(proxy, restart.PodSurvey{ToleratesQuarantine: true, RollingOut: true})
	s.request("PATCH", set+"/status", `{"status":{"updatedNumberScheduled":2}}`)
	s.request("PATCH", set, `{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}`) // Its controller has yet to see this.
	want(proxy, restart.PodSurvey{ToleratesQuarantine: true, RollingOut: true, OnDelete: true})

	// The first has a listed name, so that only the policy refuses it.
	for _, name := range []string{"kube-proxy", "unlisted"} {
		pod, _ := s.daemonPod("default", name, lab.NodeName)
		if refused, ok := errors.AsType[*restart.RefusedError](survey(pod).Err); !ok || !refused.Forbidden || !strings.Contains(refused.Error(), "Install again") {
			t.Errorf("for %s, got %v", name, survey(pod).Err)
		}
	}
	successor := cluster.Summarise(&proxy)
	successor.UID = "another"
	if _, refused := errors.AsType[*restart.RefusedError](api.DeletePod(t.Context(), successor)); !refused {
		t.Error("it deleted another pod of the same name")
	}
	if pod, err := lab.Get[corev1.Pod](t.Context(), s.Cluster, path); err != nil || pod.DeletionTimestamp != nil {
		t.Fatalf("a survey has deleted the pod: %v", err)
	}
	s.check(api.DeletePod(t.Context(), cluster.Summarise(&proxy)))
	contains(t, s.request("GET", path, ""), "deletionTimestamp")
}
