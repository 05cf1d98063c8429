package selftest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/reach"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Options say what a workstation tests.
type Options struct {
	Namespace string
	// Node is the only one to test. If it is empty, all agents are checked, and one is asked.
	Node  string
	Alert string
	// Wait is how long the agents may take to report, and Timeout how long the one that is asked may take to answer.
	Wait, Timeout time.Duration
	Progress      func(what string)
}

// A Report is a whole self-test. Its JSON form is a promise to scripts.
type Report struct {
	// Node is the one whose agent was asked.
	Node   string  `json:"node"`
	Checks []Check `json:"checks"`
}

// Has reports whether any check has that result.
func (r Report) Has(result Result) bool {
	return slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Result == result })
}

// Run fails only if it cannot begin.
func Run(ctx context.Context, c *kube.Client, o Options) (report Report, err error) {
	var all *roster
	for deadline := time.Now().Add(o.Wait); ; {
		o.Progress("Reading the nodes and their agents")
		if all, err = readRoster(ctx, c, o.Namespace); err != nil {
			return report, err
		}
		if o.Node != "" && all.node(o.Node) == nil {
			return report, fmt.Errorf("there is no Linux node %q: 'nodeagent status -o wide' lists them", o.Node)
		}
		if report.Checks = all.check(o.Node); !report.Has(Failed) || time.Now().After(deadline) || !reach.Pause(ctx, 3*time.Second) {
			break
		}
	}
	if report.Node = cmp.Or(o.Node, all.choose()); report.Node == "" || all.node(report.Node).Agent != engine.AgentReporting {
		return report, ctx.Err()
	}
	request := Request{ID: rand.Text(), Alert: o.Alert, NoPolicies: hasNoPolicies(ctx, c)}
	request.OtherNode, request.OtherPod = all.other(report.Node)
	o.Progress("Asking the agent on " + report.Node)
	checks, err := ask(ctx, c, &all.snapshot.Nodes[report.Node].Node, request, o.Timeout)
	report.Checks = append(report.Checks, checks...)
	return report, cmp.Or(err, ctx.Err())
}

// hasNoPolicies is false if the version cannot be read, so that the policies are then tested.
func hasNoPolicies(ctx context.Context, c *kube.Client) bool {
	server, _ := kube.GetJSON[struct{ GitVersion string }](ctx, c, "/version")
	parsed, err := version.ParseGeneric(server.GitVersion)
	return err == nil && parsed.LessThan(version.MajorMinor(1, 30))
}

// ask has the node's agent run its checks and its canary, and leaves no request behind.
func ask(ctx context.Context, c *kube.Client, node *corev1.Node, request Request, timeout time.Duration) ([]Check, error) {
	name, hasCanary := node.Name, node.Annotations[cluster.WitnessAnnotation] != ""
	var patch kube.StatusPatch
	if patch.Annotate(RequestAnnotation, remedy.Encode(request)); hasCanary {
		patch.Annotate(cluster.RunCanaryAnnotation, "selftest")
	}
	node, err := c.PatchStatus(ctx, name, patch)
	if err != nil {
		return nil, fmt.Errorf("cannot ask the agent on %s: %w: that needs the right to patch nodes/status", name, err)
	}
	waits := func(key string) bool { return node.Annotations[key] != "" }
	for deadline := time.Now().Add(timeout); waits(RequestAnnotation) || hasCanary && waits(cluster.RunCanaryAnnotation); {
		if time.Now().After(deadline) || !reach.Pause(ctx, time.Second) {
			for key := range patch.Metadata.Annotations {
				patch.Annotate(key, "")
			}
			_, _ = c.PatchStatus(context.WithoutCancel(ctx), name, patch) // An agent that comes later would remove them too.
			break
		}
		if latest, err := c.GetNode(ctx, name); err == nil {
			node = latest
		}
	}
	var answer Answer
	if json.Unmarshal([]byte(node.Annotations[AnswerAnnotation]), &answer) != nil || answer.ID != request.ID {
		answer.Checks = []Check{{"answer", Failed, "The agent on " + name + " has not answered in " + text.Age(timeout),
			"Read its log. Its image and the manifests must both be of this release."}}
	}
	return append(answer.Checks, checkCanary(node, hasCanary)), nil
}

func checkCanary(node *corev1.Node, on bool) Check {
	const name = "canary"
	run, _ := cluster.LastCanary(node)
	switch message := text.Quote(run.Message); {
	case !on:
		return skipped(name, "It is off, so only a measurement can lead to an action")
	case node.Annotations[cluster.RunCanaryAnnotation] != "":
		return Check{name, Failed, "It has had no verdict in time", "Describe the pod " + evidence.CanaryNamespace + "/" + node.Name + ", or raise --timeout."}
	case run.Result == evidence.CanaryPassed:
		return passed(name, message)
	case run.Result == evidence.CanaryFailed:
		return Check{name, Failed, message, "The node has a real fault: see 'nodeagent status " + node.Name + "'."}
	default:
		return Check{name, Failed, message, "Remove that cause. Until then only a measurement can lead to an action."}
	}
}
