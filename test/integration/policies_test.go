//go:build linux

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube/canarypod"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const (
	canariesPath   = "/api/v1/namespaces/nodeagent-canary/pods"
	ownCanaryPath  = canariesPath + "/" + lab.NodeName
	agentLeases    = "/apis/coordination.k8s.io/v1/namespaces/nodeagent/leases"
	agentsTaintKey = "status-taint.cluster-autoscaler.kubernetes.io/nodeagent"
	agentsTaint    = `{key: ` + agentsTaintKey + `, value: KubeletStalled, effect: NoSchedule}`
)

var everyAction = []string{"REPAIR=on", "CANARY=on", "QUARANTINE=on", "MOVE_PODS=on"}

// A caller makes requests with one token.
type caller struct {
	*site
	token string
}

// callerInPod has the token of an agent's pod on the lab's node.
func (s *site) callerInPod() caller { return s.callerInPodOf(lab.AgentNamespace, "nodeagent") }

// callerInPodOf is callerInPod for any account.
func (s *site) callerInPodOf(namespace, name string, changes ...func(*corev1.Pod)) caller {
	pod, err := s.CreatePod(s.t.Context(), lab.Pod("agent", append(changes, func(pod *corev1.Pod) {
		pod.Namespace, pod.Spec.ServiceAccountName = namespace, name
	})...))
	s.check(err)
	var issued struct{ Status struct{ Token string } }
	s.check(json.Unmarshal([]byte(s.request("POST", "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+name+"/token",
		"spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: "+pod.Name+"}}")), &issued))
	return caller{s, issued.Status.Token}
}

// try takes a body in YAML, and returns the reply's status and body.
func (c caller) try(method, path, body string) string {
	client, err := rest.HTTPClientFor(c.RESTConfig(c.token))
	c.check(err)
	if body != "" {
		body = string(c.toJSON(body))
	}
	request, err := http.NewRequestWithContext(c.t.Context(), method, lab.APIServerURL+path, strings.NewReader(body))
	c.check(err)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := client.Do(request)
	c.check(err)
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return response.Status + " " + string(reply)
}

func (c caller) expect(method, path, body, want string) {
	c.t.Helper()
	if reply := c.try(method, path, body); !strings.Contains(reply, want) {
		c.t.Errorf("%s %s %s\nwant %q, got %.600s", method, path, body, want, reply)
	}
}

// awaitReply waits for a right or a policy to take hold.
func (c caller) awaitReply(method, path, body, want string) {
	c.t.Helper()
	labtest.Await(c.t, soon, want, func() error {
		if reply := c.try(method, path, body); !strings.Contains(reply, want) {
			return errors.New(reply)
		}
		return nil
	})
}

func (s *site) toJSON(text string) []byte {
	converted, err := yaml.YAMLToJSON([]byte(text))
	s.check(err)
	return converted
}

// createCanary makes the lab's node's canary as the agent does, and returns it as stored.
func (c caller) createCanary() (corev1.Pod, error) {
	node, err := lab.Get[corev1.Node](c.t.Context(), c.Cluster, nodePath)
	c.check(err)
	if _, err := canarypod.Create(c.t.Context(), c.clientFor(lab.NodeName, c.token), &node, evidence.StartTest); err != nil {
		return corev1.Pod{}, err
	}
	return lab.Get[corev1.Pod](c.t.Context(), c.Cluster, ownCanaryPath)
}

// runCanary waits until a canary is admitted, and then deletes it.
func (c caller) runCanary() (pod corev1.Pod) {
	c.t.Helper()
	labtest.Await(c.t, soon, "a canary", func() (err error) {
		pod, err = c.createCanary()
		return err
	})
	c.check(canarypod.Delete(c.t.Context(), c.clientFor(lab.NodeName, c.token), string(pod.UID), true))
	return pod
}

// vary returns the request for a pod like this one, with a change in YAML laid over it.
func (s *site) vary(pod corev1.Pod, change string) string {
	pod.ResourceVersion, pod.ManagedFields, pod.Status = "", nil, corev1.PodStatus{}
	var base, over any
	original, err := json.Marshal(pod)
	s.check(errors.Join(err, json.Unmarshal(original, &base), json.Unmarshal(s.toJSON(change), &over)))
	varied, err := json.Marshal(overlay(base, over))
	s.check(err)
	return string(varied)
}

// overlay merges objects by key, and lists by position.
func overlay(base, over any) any {
	switch over := over.(type) {
	case map[string]any:
		if base, ok := base.(map[string]any); ok {
			for key, value := range over {
				base[key] = overlay(base[key], value)
			}
			return base
		}
	case []any:
		base, _ := base.([]any)
		for i := range min(len(base), len(over)) {
			over[i] = overlay(base[i], over[i])
		}
		return append(over, base[min(len(base), len(over)):]...)
	}
	return over
}

func TestPoliciesConfineTheActions(t *testing.T) {
	s := newSite(t, everyAction...)
	s.check(s.AddNode(t.Context(), "other", ""))
	agent := s.callerInPod()
	// There is no waiting here: 'make deploy' grants no right until its policy holds.
	onlyItsTaint(agent)
	onlyItsSlot(agent)
	onlyPodsThatLoseNothing(agent)
	onlyItsProbes(agent)
	onlyItsCanary(agent)
	canaryAsOnOpenShift(agent)
	canaryRefusalsNameTheirCause(agent)
	for _, name := range []string{"last-canary", "run-canary", "quarantine", "paths", "hand-over"} {
		agent.expect("PATCH", nodePath+"/status", `metadata: {annotations: {nodeagent/`+name+`: x}}`, "200 OK")
		agent.expect("PATCH", nodePath+"/status", `metadata: {annotations: {nodeagent/`+name+`: null}}`, "200 OK")
	}
}

// onlyItsProbes is for the canaries that test paths, whose probes and environment could otherwise run or reveal anything.
func onlyItsProbes(agent caller) {
	t, client := agent.t, agent.clientFor(lab.NodeName, agent.token)
	node, err := lab.Get[corev1.Node](t.Context(), agent.Cluster, nodePath)
	agent.check(err)
	agent.runCanary()
	var canary corev1.Pod
	for _, test := range []evidence.Test{evidence.PathTest, evidence.EndpointTest} {
		uid, err := canarypod.Create(t.Context(), client, &node, test)
		agent.check(err)
		canary, err = lab.Get[corev1.Pod](t.Context(), agent.Cluster, ownCanaryPath)
		agent.check(errors.Join(err, canarypod.Delete(t.Context(), client, uid, true)))
		if got := cluster.Summarise(&canary).Paths; got != test.Paths() {
			t.Errorf("the canary of the test %s tries %s", test, got)
		}
	}
	for fields, want := range map[string]string{
		`env: [{value: "10.0.0.1:10250,[fd00::1]:10250"}]`:                         "201 Created",
		`env: [{value: "example.com:80"}]`:                                         "addresses of a few peers",
		`env: [{name: GODEBUG}]`:                                                   "addresses of a few peers",
		`env: [{value: "", valueFrom: {secretKeyRef: {name: a, key: b}}}]`:         "addresses of a few peers",
		`readinessProbe: {exec: {command: [/nodeagent, run]}}`:                     "readinessProbe",
		`livenessProbe: {httpGet: {path: /other}}`:                                 "livenessProbe",
		`livenessProbe: null`:                                                      "may not have",
		`startupProbe: {exec: {command: [/nodeagent, version]}, periodSeconds: 1}`: "may not have startupProbe",
	} {
		agent.expect("POST", canariesPath+"?dryRun=All", agent.vary(canary, "spec: {containers: [{"+fields+"}]}"), want)
	}
}

func onlyItsCanary(agent caller) {
	t, canary := agent.t, agent.runCanary()
	if *canary.Spec.Priority >= -10 || *canary.Spec.PreemptionPolicy != corev1.PreemptNever || len(canary.Spec.Volumes) != 2 ||
		canary.Spec.Containers[0].ImagePullPolicy != corev1.PullNever {
		t.Errorf("the canary has %+v", canary.Spec)
	}
	const create = canariesPath + "?dryRun=All"
	agent.expect("POST", create, agent.vary(canary, "{}"), "201 Created")
	agent.expect("POST", create, agent.vary(canary, "spec: {containers: [{imagePullPolicy: IfNotPresent}]}"), "201 Created")
	agent.expect("POST", "/api/v1/namespaces/default/pods", agent.vary(canary, "metadata: {namespace: default}"), "403")
	caller{agent.site, agent.agentToken()}.expect("POST", create, agent.vary(canary, "{}"), "only the canary of the node")

	// Pod Security and the lab's API server would refuse some of these first, and the policy must hold without them.
	// The same restart brings in AlwaysPullImages, which rewrites the canary.
	agent.StopAPIServer()
	agent.check(agent.StartAPIServer(t.Context(), "--allow-privileged", "--enable-admission-plugins=AlwaysPullImages"))
	if pulling := agent.runCanary().Spec.Containers[0]; pulling.ImagePullPolicy != corev1.PullAlways {
		t.Errorf("under AlwaysPullImages the canary has %+v", pulling)
	}
	agent.kubectl("label", "--overwrite", "namespace", "nodeagent-canary", "pod-security.kubernetes.io/enforce=privileged")
	agent.request("POST", "/api/v1/namespaces/nodeagent-canary/serviceaccounts", "metadata: {name: strong}")
	container := func(fields string) string { return "spec: {containers: [{name: canary, " + fields + "}]}" }
	const otherOwners = `ownerReferences: [{name: other}]`
	for change, want := range map[string]string{
		`{metadata: {name: other, ` + otherOwners + `}, spec: {nodeName: other}}`: "only the canary of the node",
		`metadata: {name: second}`:                                                                  "nodeagent-canary",
		`spec: {nodeName: other}`:                                                                   "nodeagent-canary",
		`spec: {nodeName: null}`:                                                                    "nodeagent-canary",
		`metadata: {` + otherOwners + `}`:                                                           "owners",
		`metadata: {ownerReferences: null}`:                                                         "owners",
		`metadata: {finalizers: [a.example/b]}`:                                                     "may not have finalizers",
		`metadata: {labels: {app: web}}`:                                                            "annotation app",
		`metadata: {labels: null}`:                                                                  "app.kubernetes.io/name",
		`metadata: {annotations: {k8s.v1.cni.cncf.io/networks: a}}`:                                 "k8s.v1.cni.cncf.io/networks",
		`metadata: {annotations: {linkerd.io/inject: enabled}}`:                                     "linkerd.io/inject",
		`spec: {volumes: [{configMap: null, hostPath: {path: /}}]}`:                                 "template in volumes",
		`spec: {volumes: [{configMap: null, csi: {driver: a.example}}]}`:                            "template in volumes",
		`spec: {volumes: [{}, {projected: {sources: [{secret: {name: pull}}]}}]}`:                   "template in volumes",
		`spec: {volumes: [{}, {projected: {sources: [{}, {}, {serviceAccountToken: {path: t}}]}}]}`: "template in volumes",
		container(`volumeMounts: [{readOnly: false}]`):                                              "template in volumeMounts",
		container(`volumeMounts: [{mountPath: /etc}]`):                                              "template in volumeMounts",
		`spec: {volumes: [{}, {}, {name: a, secret: {secretName: a}}]}`:                             "template in volumes",
		`spec: {automountServiceAccountToken: true}`:                                                "volumes",
		`spec: {serviceAccountName: strong, serviceAccount: strong}`:                                "serviceAccountName",
		`spec: {hostNetwork: true}`:                                                                 "may not have hostNetwork",
		`spec: {hostPID: true}`:                                                                     "may not have hostPID",
		`spec: {hostIPC: true}`:                                                                     "may not have hostIPC",
		`spec: {restartPolicy: Always}`:                                                             "restartPolicy",
		`spec: {activeDeadlineSeconds: null}`:                                                       "activeDeadlineSeconds",
		`spec: {terminationGracePeriodSeconds: 9999}`:                                               "terminationGracePeriodSeconds",
		`spec: {containers: [{}, {name: more, image: a}]}`:                                          "one container",
		`spec: {initContainers: [{name: more, image: a}]}`:                                          "may not have initContainers",
		`spec: {securityContext: {runAsUser: 0}}`:                                                   "the pod's securityContext",
		`spec: {securityContext: {runAsNonRoot: null}}`:                                             "the pod's securityContext",
		`spec: {securityContext: {fsGroup: 0}}`:                                                     "the pod's securityContext",
		`spec: {securityContext: {seccompProfile: {type: Unconfined}}}`:                             "the pod's securityContext",
		`spec: {securityContext: {seLinuxOptions: {type: spc_t}}}`:                                  "the pod's securityContext",
		container(`image: evil`):                                                                    "only the image " + lab.AgentImage,
		`metadata: {annotations: {kubernetes.azure.com/no-http-proxy-vars: "false"}}`:               "no-http-proxy-vars",
		container(`command: [sh]`):                                                                  "may not have command",
		container(`args: [run]`):                                                                    "template in args",
		container(`env: [{name: A, value: b}]`):                                                     "may not have env",
		container(`ports: [{containerPort: 80, hostPort: 80}]`):                                     "may not have ports",
		container(`lifecycle: {postStart: {exec: {command: [sh]}}}`):                                "may not have lifecycle",
		container(`livenessProbe: {httpGet: {port: 80}}`):                                           "may not have livenessProbe",
		container(`terminationMessagePath: /nodeagent`):                                             "terminationMessagePath",
		container(`resources: {limits: {a.example/gpu: 1}}`):                                        "only for the CPU, memory and disk",
		container(`securityContext: null`):                                                          "the container's securityContext",
		container(`securityContext: {runAsUser: 1000}`):                                             "the container's securityContext",
		container(`securityContext: {capabilities: {add: [SYS_PTRACE]}}`):                           "the container's securityContext",
		container(`securityContext: {privileged: true, allowPrivilegeEscalation: true}`):            "the container's securityContext",
		`spec: {priorityClassName: system-node-critical, priority: null, preemptionPolicy: null}`:   "priorityClassName",
	} {
		agent.expect("POST", create, agent.vary(canary, change), "denied request")
		agent.expect("POST", create, agent.vary(canary, change), want)
	}
	agent.kubectl("label", "--overwrite", "namespace", "nodeagent-canary", "pod-security.kubernetes.io/enforce=restricted")

	agent.request("POST", canariesPath, agent.vary(canary, `{metadata: {name: other}, spec: {nodeName: other}}`))
	agent.request("POST", canariesPath, agent.vary(canary, `metadata: {name: bystander}`))
	agent.expect("DELETE", canariesPath+"/other", "", "denied request")
	agent.expect("DELETE", canariesPath+"/bystander", "", "denied request")
	agent.expect("DELETE", canariesPath, "", "403")
	agent.request("DELETE", canariesPath+"?gracePeriodSeconds=0", "")

	client := agent.clientFor(lab.NodeName, agent.token)
	standing, err := agent.createCanary()
	agent.check(err)
	if _, err := agent.createCanary(); !apierrors.IsAlreadyExists(err) {
		t.Errorf("a second canary gives %v", err)
	}
	agent.check(canarypod.Delete(t.Context(), client, string(canary.UID), true))
	if strings.Contains(agent.request("GET", ownCanaryPath, ""), `"deletionTimestamp"`) {
		t.Error("deleting the last canary took this one")
	}
	agent.check(canarypod.Delete(t.Context(), client, string(standing.UID), false))
	contains(t, agent.request("GET", ownCanaryPath, ""), `"deletionGracePeriodSeconds":1`)
	for range 2 {
		agent.check(canarypod.Delete(t.Context(), client, string(standing.UID), true))
	}

	// No kubelet is here to end the pod, so the drain does not wait for that.
	_, err = agent.createCanary()
	agent.check(err)
	drain := []string{"drain", lab.NodeName, "--pod-selector=app.kubernetes.io/name=nodeagent-canary", "--skip-wait-for-delete-timeout=1"}
	agent.kubectl(drain...)
	contains(t, agent.request("GET", ownCanaryPath, ""), "EvictionByEvictionAPI")
	agent.request("DELETE", ownCanaryPath+"?gracePeriodSeconds=0", "")
}

// The changes are those that restricted-v2 makes, by openshift/apiserver-library-go's pkg/securitycontextconstraints.
func canaryAsOnOpenShift(agent caller) {
	const create = canariesPath + "?dryRun=All"
	const admitted = `
metadata:
  annotations:
    openshift.io/scc: restricted-v2
    security.openshift.io/validated-scc-subject-type: user
    seccomp.security.alpha.kubernetes.io/pod: runtime/default
spec:
  imagePullSecrets: [{name: nodeagent-canary-dockercfg-x7k2p}]
  securityContext: {runAsUser: null, fsGroup: 1000680000, seLinuxOptions: {level: "s0:c26,c15"}}
  containers: [{name: canary, securityContext: {runAsUser: 1000680000}}]`
	canary := agent.runCanary()
	agent.expect("POST", create, agent.vary(canary, admitted), "denied request")
	agent.kubectl("annotate", "namespace", "nodeagent-canary", "openshift.io/sa.scc.uid-range=1000680000/10000")
	agent.awaitReply("POST", create, agent.vary(canary, admitted), "201 Created")
	agent.expect("POST", create, agent.vary(canary, strings.Replace(admitted, "{level:", "{type: container_init_t, level:", 1)), "securityContext")
}

func canaryRefusalsNameTheirCause(agent caller) {
	refused := func(want string) {
		labtest.Await(agent.t, soon, want, func() error {
			pod, err := agent.createCanary()
			if err == nil {
				return errors.Join(errors.New("it is admitted"), canarypod.Delete(agent.t.Context(), agent.clientFor(lab.NodeName, agent.token), string(pod.UID), true))
			}
			if _, wraps := errors.AsType[*apierrors.StatusError](err); !wraps || !strings.HasPrefix(err.Error(), want) {
				return err
			}
			return nil
		})
	}
	const space, template = "/api/v1/namespaces/nodeagent-canary", "/apis/apps/v1/namespaces/nodeagent-canary/daemonsets/nodeagent-canary"
	agent.request("POST", space+"/limitranges", `{metadata: {name: a}, spec: {limits: [{type: Container, default: {cpu: 1, memory: 1Gi}}]}}`)
	labtest.Await(agent.t, soon, "a canary with a LimitRange's defaults", func() error {
		if limits := agent.runCanary().Spec.Containers[0].Resources.Limits; len(limits) != 2 {
			return fmt.Errorf("its limits are %v", limits)
		}
		return nil
	})

	// Each of these comes earlier in admission than the one before it.
	agent.request("POST", space+"/resourcequotas", `{metadata: {name: a}, spec: {hard: {pods: 0}}}`)
	agent.request("PATCH", space+"/resourcequotas/a/status", `{"status":{"hard":{"pods":"0"},"used":{"pods":"0"}}}`)
	refused("a ResourceQuota refuses the canary")
	agent.request("POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", `{metadata: {name: a}, webhooks: [{
  name: a.lab.example, clientConfig: {service: {namespace: default, name: absent}}, sideEffects: None, admissionReviewVersions: [v1],
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]}`)
	refused("an admission webhook does not answer")
	agent.request("PATCH", template, `{"spec":{"template":{"spec":{"containers":[{"name":"canary","image":"other"}]}}}}`)
	refused("the agent's own policy refuses the canary")
	agent.request("PATCH", template, `{"spec":{"template":{"spec":{"hostPID":true}}}}`)
	refused("Pod Security refuses the canary")
	agent.request("DELETE", "/apis/scheduling.k8s.io/v1/priorityclasses/nodeagent-canary", "")
	refused("the canary's PriorityClass is missing")
	agent.request("DELETE", template, "")
	refused("the canary's template, the DaemonSet nodeagent-canary/nodeagent-canary, is missing")
	agent.kubectl("delete", "rolebinding", "--namespace=nodeagent-canary", "nodeagent-canary")
	refused("the agent may not read the canary's template")
}

func onlyItsTaint(agent caller) {
	const theirs = `{key: gpu, effect: NoSchedule}`
	taints := func(list ...string) string { return "spec: {taints: [" + strings.Join(list, ", ") + "]}" }
	agent.request("PATCH", nodePath, string(agent.toJSON(`{metadata: {labels: {a: b}, annotations: {a: b}}, `+taints(theirs)+`}`)))
	agent.expect("PATCH", "/api/v1/nodes/other", taints(agentsTaint), "only the node that its pod is on")
	caller{agent.site, agent.agentToken()}.expect("PATCH", nodePath, taints(theirs, agentsTaint), "only the node that its pod is on")
	for change, want := range map[string]string{
		taints(agentsTaint):                                                               "only its own taint",
		taints(`{key: gpu, effect: NoExecute}`):                                           "only its own taint",
		taints(theirs, `{key: a, effect: NoSchedule}`):                                    "only its own taint",
		taints(theirs, strings.Replace(agentsTaint, "NoSchedule", "NoExecute", 1)):        "must be NoSchedule",
		`spec: {unschedulable: true}`:                                                     "nothing in a node's spec",
		`spec: {providerID: "a://b"}`:                                                     "nothing in a node's spec",
		`metadata: {labels: {a: c}}`:                                                      "metadata",
		`metadata: {labels: null}`:                                                        "metadata",
		`metadata: {annotations: {nodeagent/pause-repair: x}}`:                            "metadata",
		`metadata: {finalizers: [a.example/b]}`:                                           "metadata",
		`metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: gone, uid: a}]}`: "metadata",
	} {
		agent.expect("PATCH", nodePath, change, want)
	}
	agent.expect("PATCH", nodePath, taints(theirs, agentsTaint), "200 OK")
	agent.expect("PATCH", nodePath, taints(theirs, strings.Replace(agentsTaint, "KubeletStalled", "CanaryFailing", 1)), "200 OK")
	agent.expect("PATCH", nodePath, taints(theirs), "200 OK")
	agent.request("PATCH", nodePath, `{"spec":{"taints":null}}`)
	agent.expect("PATCH", nodePath, taints(agentsTaint), "200 OK")
	agent.expect("PATCH", nodePath, "spec: {taints: null}", "200 OK")
	agent.expect("DELETE", nodePath, "", "403")
}

func quarantineSlot(name, holder, owner string) string {
	return fmt.Sprintf(`{metadata: {name: %s, ownerReferences: [{apiVersion: v1, kind: Node, name: %s, uid: a}]}, spec: {holderIdentity: %s}}`,
		name, owner, holder)
}

func onlyItsSlot(agent caller) {
	agent.request("POST", agentLeases, quarantineSlot("quarantine-1", "other", "other"))
	for _, c := range [][4]string{
		{"POST", "", quarantineSlot("quarantine-0", "other", "other"), "denied request"},
		{"POST", "", quarantineSlot("quarantine-0", lab.NodeName, "other"), "owned by its node"},
		{"POST", "", `{metadata: {name: quarantine-0}, spec: {holderIdentity: node1}}`, "owned by its node"},
		{"POST", "", quarantineSlot("quarantine-100", lab.NodeName, lab.NodeName), "only repair slots and quarantine slots"},
		{"POST", "", quarantineSlot("quarantine-0", lab.NodeName, lab.NodeName), "201 Created"},
		{"POST", "", `{metadata: {name: repair-0}, spec: {holderIdentity: node1}}`, "201 Created"},
		{"PUT", "/quarantine-1", strings.ReplaceAll(agent.request("GET", agentLeases+"/quarantine-1", ""), `"other"`, `"node1"`), "may change none"},
		{"DELETE", "/quarantine-1", "", "only for the node that its pod is on"},
		{"DELETE", "/repair-0", "", "no Lease but a quarantine slot"},
		{"DELETE", "/quarantine-0", "", "200 OK"},
	} {
		agent.expect(c[0], agentLeases+c[1], c[2], c[3])
	}
}

func onlyPodsThatLoseNothing(agent caller) {
	const pods = "/api/v1/namespaces/default/pods"
	const owner = `ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: a, controller: true}]`
	stuck := *lab.Pod("stuck", func(pod *corev1.Pod) {
		pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "a"}}
		agent.check(yaml.Unmarshal([]byte(owner), &pod.ObjectMeta))
	})
	const waiting = `containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]`
	const started, notReplicaSets, byForce = "no container has ever started", "only a ReplicaSet's pod", "by force"
	for _, c := range []struct{ change, status, options, want string }{
		{want: "200 OK"},
		{status: waiting, want: "200 OK"},
		{change: `spec: {nodeName: other}`, want: "only pods of the node"},
		{change: `spec: {nodeName: null}`, want: "only pods of the node"},
		{change: `metadata: {ownerReferences: null}`, want: notReplicaSets},
		{change: `metadata: {ownerReferences: [{controller: false}]}`, want: notReplicaSets},
		{change: `metadata: {ownerReferences: [{kind: StatefulSet}]}`, want: notReplicaSets},
		{change: `metadata: {ownerReferences: [{kind: DaemonSet}]}`, want: notReplicaSets},
		{change: `metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job}]}`, want: notReplicaSets},
		{change: `metadata: {ownerReferences: [{apiVersion: v1, kind: Node}]}`, want: notReplicaSets},
		{change: `metadata: {ownerReferences: [{apiVersion: a.example/v1}]}`, want: notReplicaSets},
		{status: `phase: Running`, want: started},
		{status: `containerStatuses: [{name: main, state: {running: {}}}]`, want: started},
		{status: `initContainerStatuses: [{name: init, state: {running: {}}}]`, want: started},
		{status: `initContainerStatuses: [{name: init, state: {terminated: {exitCode: 0}}}]`, want: started},
		{status: `initContainerStatuses: [{name: init, lastState: {terminated: {exitCode: 1}}}]`, want: started},
		{status: `initContainerStatuses: [{name: init, restartCount: 1}]`, want: started},
		{options: `gracePeriodSeconds: 0`, want: byForce},
		{options: `gracePeriodSeconds: 9999`, want: byForce},
	} {
		agent.request("POST", pods, agent.vary(stuck, "{"+c.change+"}"))
		agent.request("PATCH", pods+"/stuck/status", string(agent.toJSON("status: {"+c.status+"}")))
		if reply := agent.try("DELETE", pods+"/stuck", c.options); !strings.Contains(reply, c.want) {
			agent.t.Errorf("%+v gives %.600s", c, reply)
		}
		// A pod that is already on its way out must not be hurried.
		agent.expect("DELETE", pods+"/stuck?gracePeriodSeconds=0", "", "denied request")
		agent.request("DELETE", pods+"/stuck?gracePeriodSeconds=0", "")
	}
	agent.expect("POST", pods+"/stuck/eviction", `{apiVersion: policy/v1, kind: Eviction, metadata: {name: stuck}}`, "403")

	const events = "/api/v1/namespaces/kube-system/events"
	const moved = `{metadata: {name: a}, involvedObject: {kind: Pod, namespace: kube-system, name: a}, reason: PodMoved,
  source: {component: nodeagent, host: node1}}`
	for from, to := range map[string]string{"node1": "other", "PodMoved": "Killing", "nodeagent": "kubelet", "kind: Pod": "kind: Secret"} {
		agent.expect("POST", events, strings.Replace(moved, from, to, 1), "events only about")
	}
	agent.expect("POST", events, moved, "201 Created")
}
