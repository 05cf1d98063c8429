package selftest

import (
	"context"
	"regexp"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/records"
	"github.com/nodeagent/nodeagent/internal/kube/taint"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

const reinstall = "Install again with the manifests of the image's release, and with the same options as the agent's flags."

// A try is one request, which is sent only as a dry run.
type try struct {
	what    string
	applies bool
	request *rest.Request
}

// tryRights sends what the policies must refuse, and what the actions need.
func (a Agent) tryRights(ctx context.Context, r Request) (checks []Check) {
	send := func(t try) error {
		return t.request.Param("dryRun", metav1.DryRunAll).WarningHandlerWithContext(rest.NoWarnings{}).Throttle(nil).Timeout(kube.RequestTimeout).Do(ctx).Error()
	}
	switch {
	case r.NoPolicies:
		checks = append(checks, skipped("policies", "Kubernetes has none before 1.30, so each agent's token can write to any node"))
	case a.AsKubelet:
		checks = append(checks, skipped("policies", "The host service has only the kubelet's credential, which NodeRestriction holds"))
	default:
		for _, t := range a.forbidden(r) {
			if t.applies {
				checks = append(checks, judgeRefusal("may not "+t.what, send(t)))
			}
		}
	}
	for _, t := range a.needed() {
		if !t.applies {
			continue
		}
		// The API server asks the policies before it looks for the name.
		if err := send(t); err == nil || apierrors.IsAlreadyExists(err) {
			checks = append(checks, passed("may "+t.what, "Allowed"))
		} else {
			checks = append(checks, Check{"may " + t.what, Failed, text.Quote(err.Error()), reinstall + " Give a host service --pod-token."})
		}
	}
	return checks
}

func judgeRefusal(name string, err error) Check {
	if err == nil {
		return Check{name, Failed, "The API server would allow it",
			"Install again with confinement on, which is the default. If it is, look for a policy or a binding that was deleted, or a role that was added."}
	}
	policy := regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`).FindStringSubmatch(err.Error())
	switch {
	case policy != nil:
		return passed(name, "Refused by the policy "+text.Quote(policy[1]))
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " in API group "):
		return passed(name, "It has no such right")
	}
	return Check{name, Unknown, text.Quote(err.Error()), "Something else stopped the request before the agent's policy saw it. Deal with that, and try again."}
}

func (a Agent) patchNode(name, body string) *rest.Request {
	return a.Client.CoreV1.Patch(types.MergePatchType).Resource("nodes").Name(name).Body([]byte(body))
}

func (a Agent) addTaint(effect corev1.TaintEffect) *rest.Request {
	taints := append(taint.Without(a.Node), corev1.Taint{Key: catalog.TaintKey, Value: "SelfTest", Effect: effect})
	return a.patchNode(a.Node.Name, `{"spec":{"taints":`+remedy.Encode(taints)+`}}`)
}

func (a Agent) takeSlot(holder string) *rest.Request {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "repair-selftest"}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
	return a.Client.CoordinationV1.Post().Namespace(a.Namespace).Resource("leases").Body(lease)
}

func (a Agent) writeHistory(node string) *rest.Request {
	return a.Client.CoreV1.Post().Namespace(a.Namespace).Resource("configmaps").Body(records.Object(node, nil, a.Client.ServerTime()))
}

func (a Agent) forbidden(r Request) []try {
	const nobody = "selftest.invalid"
	core, hasOther := a.Client.CoreV1, r.OtherNode != ""
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: nobody},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: nobody},
	}
	return []try{
		{"label its node", true, a.patchNode(a.Node.Name, `{"metadata":{"labels":{"nodeagent/selftest":"true"}}}`).SubResource("status")},
		{"report on another node", hasOther, a.patchNode(r.OtherNode, `{"metadata":{"annotations":{"`+AnswerAnnotation+`":"{}"}}}`).SubResource("status")},
		{"send another node's event", true, core.Post().Namespace(metav1.NamespaceDefault).Resource("events").Body(event)},
		{"evict by a taint", true, a.addTaint(corev1.TaintEffectNoExecute)},
		{"cordon another node", hasOther, a.patchNode(r.OtherNode, `{"spec":{"unschedulable":true}}`)},
		{"take another node's slot", true, a.takeSlot(nobody)},
		{"delete another node's pod", r.OtherPod != "", core.Delete().Namespace(a.Namespace).Resource("pods").Name(r.OtherPod)},
		{"run another image", a.Canary, core.Post().Namespace(evidence.CanaryNamespace).Resource("pods").Body(foreignPod(a.Node.Name))},
		{"write another node's history", true, a.writeHistory(nobody)},
	}
}

func (a Agent) needed() []try {
	// A taint with this effect that a person has set would be in the way of nothing but this try.
	plain := !slices.ContainsFunc(taint.Without(a.Node), func(t corev1.Taint) bool { return t.Key == catalog.TaintKey })
	return []try{
		{"taint its node", a.Installed.Quarantine == remedy.On && plain, a.addTaint(corev1.TaintEffectNoSchedule)},
		{"take a repair slot", a.Installed.Repair != remedy.Off, a.takeSlot(a.Node.Name)},
		{"write its history", a.History, a.writeHistory(a.Node.Name)},
	}
}

// foreignPod meets the restricted Pod Security Standard, so that it gets as far as the canary's policy.
func foreignPod(node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec: corev1.PodSpec{
			NodeName: node, AutomountServiceAccountToken: new(false),
			SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
			Containers: []corev1.Container{{
				Name: "other", Image: "selftest.invalid/other",
				SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
			}},
		},
	}
}
