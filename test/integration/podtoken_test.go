//go:build linux

package integration

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/canarypod"
	"github.com/nodeagent/nodeagent/internal/kube/fleet"
	"github.com/nodeagent/nodeagent/internal/kube/podtoken"
	"github.com/nodeagent/nodeagent/internal/kube/taint"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const agentPodsPath = "/api/v1/namespaces/" + lab.AgentNamespace + "/pods/"

// useKubeletCertificate gives the site's agent a kubelet's credential. It is a
// client certificate, as most are, which would outrank a token that is sent with it.
func (s *site) useKubeletCertificate() {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	s.check(err)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "system:node:" + lab.NodeName, Organization: []string{"system:nodes"}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	config, configErr := clientcmd.LoadFromFile(s.AgentKubeconfig)
	s.check(errors.Join(signErr, keyErr, configErr))
	user := &clientcmdapi.AuthInfo{
		ClientCertificateData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		ClientKeyData:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = user
	dir := s.t.TempDir()
	authority := filepath.Join(dir, "ca.crt")
	s.AgentKubeconfig = filepath.Join(dir, "kubelet.conf")
	s.check(errors.Join(cert.WriteCert(authority, user.ClientCertificateData), clientcmd.WriteToFile(*config, s.AgentKubeconfig)))
	s.StopAPIServer()
	s.check(s.StartAPIServer(s.t.Context(), "--client-ca-file="+authority))
}

// bindAgentPod makes the pod of the DaemonSet on the lab's node, as its controller and the scheduler would. It never starts.
func (s *site) bindAgentPod(daemonSet, name string, changes ...func(*corev1.Pod)) corev1.Pod {
	set, err := lab.Get[struct {
		Metadata metav1.ObjectMeta
		Spec     struct{ Template corev1.PodTemplateSpec }
	}](s.t.Context(), s.Cluster, "/apis/apps/v1/namespaces/"+lab.AgentNamespace+"/daemonsets/"+daemonSet)
	s.check(err)
	pod, err := s.AddPod(s.t.Context(), lab.Pod(name, func(pod *corev1.Pod) {
		pod.Namespace, pod.Labels, pod.Spec = lab.AgentNamespace, set.Spec.Template.Labels, set.Spec.Template.Spec
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: daemonSet, UID: set.Metadata.UID, Controller: new(true)}}
		for _, change := range changes {
			change(pod)
		}
	}, s.Here), lab.Admitted())
	s.check(err)
	return pod
}

// podTokenClients returns the kubelet's client, and the one that --pod-token makes from it.
func (s *site) podTokenClients() (kubelet, borrowed *kube.Client) {
	config, err := kube.Config(s.AgentKubeconfig, "")
	s.check(err)
	config.Dial = s.Dial
	kubelet, err = kube.NewClient(config, lab.NodeName)
	s.check(err)
	borrowed, err = podtoken.NewClient(config, kubelet, lab.AgentNamespace)
	s.check(err)
	return kubelet, borrowed
}

func TestPodTokenTaintsANodeWhoseAgentCannotStart(t *testing.T) {
	s := newSite(t, everyAction...)
	s.useKubeletCertificate()
	s.setFleetSize(3)
	s.addWorker("spare")
	s.configure("thresholds: {podCgroupGrace: 3s}\nquarantine: {movesPerMinute: 60}")
	contains(t, s.run(2, "run", "--pod-token", "--repair-kubeconfig=repair.conf"), "keep --pod-token if the DaemonSet is installed")
	contains(t, s.run(2, "check", "--pod-token"), "give the kubelet's kubeconfig")
	on := []string{"--pod-token", "--quarantine=on", "--move-pods=on"}
	restart := func(flags ...string) {
		s.stop()
		if strings.Contains(s.agent.Log(), "eyJ") { // Every JWT starts so.
			t.Error("a token is in the log")
		}
		s.start(program, flags...)
	}

	s.start(program, on...)
	s.awaitHealthy()
	bare, web := s.breakKubelet("bare"), s.addReplica("web", "")
	s.check(s.Say(lab.DelegationFailure(web)))
	s.event("QuarantineHeld", "install the DaemonSet so that it covers this node")

	first := s.bindAgentPod("nodeagent", "first")
	s.check(s.Say(lab.DelegationFailure(first)))
	restart(on...) // A new agent tries at once, where the last would wait out its back-off.
	s.awaitQuarantine("ours", lab.NodeName)
	s.event("PodMoved", "default/web")

	// The pod is replaced, so the release needs the new one's token.
	s.request("DELETE", agentPodsPath+first.Name+"?gracePeriodSeconds=0", "")
	for _, pod := range []corev1.Pod{bare, s.bindAgentPod("nodeagent", "second")} {
		s.check(s.AddCgroup(string(pod.UID)))
		s.request("PATCH", "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/status", fmt.Sprintf(
			`{"status":{"phase":"Running","podIP":"10.0.0.1","containerStatuses":[{"name":%q,"state":{"running":{"startedAt":%q}}}]}}`,
			pod.Spec.Containers[0].Name, time.Now().Format(time.RFC3339)))
	}
	s.awaitQuarantine("", "")
	s.event("QuarantineLifted", "DelegationMismatch has cleared")

	s.request("PATCH", nodePath+"/status", `{"status":{"capacity":{"pods":"110"},"allocatable":{"pods":"110"}}}`)
	s.check(s.Annotate(t.Context(), cluster.RunCanaryAnnotation, "now"))
	restart("--pod-token", "--canary=on")
	labtest.Await(t, soon, "the service's canary", func() error {
		_, err := s.Request(t.Context(), "GET", ownCanaryPath, "")
		return err
	})
}

func TestPodTokenHasOnlyTheRightsOfTheInstall(t *testing.T) {
	s := newSite(t, "CANARY=on")
	s.useKubeletCertificate()
	s.configure("thresholds: {podCgroupGrace: 3s}")
	s.start(program, "--pod-token", "--quarantine=on")
	s.awaitHealthy()
	s.check(s.Say(lab.DelegationFailure(s.bindAgentPod("nodeagent", "first"))))
	s.event("QuarantineHeld", "install with QUARANTINE=on")
	s.awaitQuarantine("", "")
}

func TestPodTokenUnderARenamingOverlay(t *testing.T) {
	s := newSite(t)
	s.useKubeletCertificate()
	manifests, err := kustomize(t, "resources: [deploy/kubernetes]\ncomponents: ["+everyRight+"]\nnamePrefix: acme-"+setImage)
	s.check(err)
	s.apply(manifests)
	s.request("PATCH", "/apis/apps/v1/namespaces/nodeagent/daemonsets/acme-nodeagent/status", `{"status":{"desiredNumberScheduled":7}}`)
	_, borrowed := s.podTokenClients()
	awaitSize := func(want string) {
		t.Helper()
		labtest.Await(t, soon, want, func() error {
			if got := fmt.Sprint(fleet.Size(t.Context(), borrowed, lab.AgentNamespace)); !strings.Contains(got, want) {
				return errors.New(got)
			}
			return nil
		})
	}

	// NodeRestriction allows the kubelet no token that the pod itself would not get.
	s.bindAgentPod("acme-nodeagent", "first", func(pod *corev1.Pod) { pod.Spec.AutomountServiceAccountToken = new(false) })
	awaitSize("audience")
	awaitSize("leave the pod's automountServiceAccountToken on")
	s.request("DELETE", agentPodsPath+"first?gracePeriodSeconds=0", "")
	s.bindAgentPod("acme-nodeagent", "second")
	awaitSize("7 <nil>")
}

func TestPodTokenIsHeldToItsNodeAndFollowsItsPod(t *testing.T) {
	s, ctx := newSite(t, everyAction...), t.Context()
	s.useKubeletCertificate()
	s.setFleetSize(3)
	s.addWorker("spare")
	kubelet, borrowed := s.podTokenClients()
	awaitSize := func(client *kube.Client) {
		t.Helper()
		labtest.Await(t, soon, "the fleet's size", func() error {
			size, err := fleet.Size(ctx, client, lab.AgentNamespace)
			if err == nil && size != 3 {
				err = fmt.Errorf("it is %d", size)
			}
			return err
		})
	}
	addTaint := func(client *kube.Client, node string) error {
		_, err := client.EditTaints(ctx, client, node, func(node *corev1.Node) []corev1.Taint {
			return append(taint.Without(node), corev1.Taint{Key: agentsTaintKey, Value: "KubeletStalled", Effect: corev1.TaintEffectNoSchedule})
		})
		return err
	}

	// A pod that only has the label is not the agent's.
	_, err := s.CreatePod(ctx, lab.Pod("look-alike", func(pod *corev1.Pod) {
		pod.Namespace, pod.Spec.ServiceAccountName = lab.AgentNamespace, "nodeagent"
		pod.Labels = map[string]string{cluster.AppLabel: cluster.AgentApp}
	}))
	s.check(err)
	_, err = fleet.Size(ctx, borrowed, lab.AgentNamespace)
	if contains(t, fmt.Sprint(err), "finds no pod of the agent's DaemonSet", "--lease-namespace"); kube.Unreachable(err) {
		t.Errorf("%v is taken for an API server that is down", err)
	}

	s.bindAgentPod("nodeagent", "first")
	awaitSize(borrowed)
	if _, err := kubelet.GetNode(ctx, "spare"); !apierrors.IsForbidden(err) {
		t.Errorf("the kubelet's read of another node gave %v", err)
	}
	contains(t, fmt.Sprint(addTaint(kubelet, lab.NodeName)), "not allowed to modify taints")
	spare, err := borrowed.GetNode(ctx, "spare")
	s.check(errors.Join(err, addTaint(borrowed, lab.NodeName)))
	contains(t, fmt.Sprint(addTaint(borrowed, "spare")), "ValidatingAdmissionPolicy 'nodeagent-")
	_, err = canarypod.Create(ctx, borrowed, spare, evidence.StartTest)
	contains(t, fmt.Sprint(err), "ValidatingAdmissionPolicy 'nodeagent-canary-node'")

	// The API server remembers a good token for some seconds. No write fails when it then refuses that one.
	s.bindAgentPod("nodeagent", "second")
	s.request("DELETE", agentPodsPath+"first?gracePeriodSeconds=0", "")
	labtest.Await(t, soon, "the token of the second pod", func() error {
		review := borrowed.CoreV1.Post().AbsPath("/apis/authentication.k8s.io/v1/selfsubjectreviews").
			SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").
			Body([]byte(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`))
		reply, err := review.DoRaw(ctx)
		if s.check(err); !strings.Contains(string(reply), `"second"`) {
			return errors.New(string(reply))
		}
		return nil
	})

	// A pod that is being deleted serves only while there is no other.
	ownPod := func(want string) {
		t.Helper()
		labtest.Await(t, soon, "the pod "+want, func() error {
			pod, err := fleet.OwnPod(ctx, kubelet, lab.AgentNamespace)
			if err == nil && (pod == nil || pod.Name != want) {
				err = fmt.Errorf("it is %v", pod)
			}
			return err
		})
	}
	s.request("DELETE", agentPodsPath+"second?gracePeriodSeconds=600", "")
	_, fresh := s.podTokenClients()
	awaitSize(fresh)
	s.bindAgentPod("nodeagent", "third")
	ownPod("third")
}
