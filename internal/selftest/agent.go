package selftest

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
	asking "github.com/nodeagent/nodeagent/internal/kube/witness"
	"github.com/nodeagent/nodeagent/internal/reach"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/witness"
	"github.com/nodeagent/nodeagent/internal/text"
)

// An Agent is what an agent knows of itself when it is asked.
type Agent struct {
	// Client has the credential with which it acts. AsKubelet means that this is the kubelet's own.
	Client    *kube.Client
	AsKubelet bool
	Namespace string
	Node      *corev1.Node

	Installed       remedy.Modes
	Pool            remedy.Pool
	Canary, History bool
	// ConfigRefusal is why its config was refused, if it was.
	ConfigRefusal string
	// Asking means that it is asking witnesses about a real fault.
	Asking bool
}

// Answer runs the agent's checks. It changes nothing but a slot for asking witnesses.
func (a Agent) Answer(ctx context.Context, r Request) Answer {
	return Answer{r.ID, slices.Concat([]Check{a.config()}, a.tryRights(ctx, r), []Check{a.askWitnesses(ctx, r)})}
}

func (a Agent) config() Check {
	if a.ConfigRefusal != "" {
		return Check{"config", Failed, text.Quote(a.ConfigRefusal), "Correct the ConfigMap, and try it with 'nodeagent config validate'. Until then a new agent would not start."}
	}
	where := "It is in no pool of the config's: "
	if a.Pool.Name != "" {
		where = "It is in the pool " + a.Pool.Name + ": "
	}
	return passed("config", where+a.Installed.AtMost(a.Pool.Limits).String())
}

func (a Agent) askWitnesses(ctx context.Context, r Request) Check {
	const name = "witness"
	switch {
	case !a.Canary:
		return skipped(name, "The canary is off")
	case r.OtherNode == "":
		return skipped(name, "The cluster has no other node")
	case a.Asking:
		return Check{name, Unknown, "The node is asking its witnesses about a real fault", "Test a healthy node."}
	}
	asker := asking.NewAsker(a.Client, a.Namespace, func() (*corev1.Node, error) { return a.Node, nil })
	round, err := asker.Ask(ctx, evidence.StartTest)
	switch {
	case err != nil:
		return Check{name, Failed, text.Quote(err.Error()), reinstall}
	case !round.Own:
		return Check{name, Unknown, "Other nodes have all the slots for asking", "See 'nodeagent status', and try again when they are well."}
	case len(round.Witnesses) == 0:
		return Check{name, Failed, "No other node can be a witness", "One must be Ready, not cordoned, and have an agent with the canary on. Until then no node is handed over."}
	}
	defer func() { _ = asker.FreeSlot(ctx, nil) }() // The slot expires anyway.
	results := awaitAnswers(ctx, asker, round)
	switch silent := results[""]; {
	case len(results[evidence.CanaryFailed]) > 0:
		return Check{name, Failed, "The canary fails on " + text.List(results[evidence.CanaryFailed], 3), "See 'nodeagent status' for that node."}
	case len(results[evidence.CanaryPassed]) > 0:
		return passed(name, "Asked by this node, the canary passed on "+text.List(results[evidence.CanaryPassed], 3))
	case len(silent) > 0:
		return Check{name, Failed, "No answer in " + text.Age(witness.Patience) + " from " + text.List(silent, 3), "Read the agent's log there: it must be able to watch Leases."}
	}
	return Check{name, Failed, "The canary cannot tell on " + text.List(results[evidence.CanaryUnknown], 3), "'nodeagent status NODE' gives the cause."}
}

// awaitAnswers returns the witnesses by their results, and the silent ones under none.
func awaitAnswers(ctx context.Context, asker *asking.Asker, round witness.Round) (results map[evidence.CanaryResult][]string) {
	for deadline := time.Now().Add(witness.Patience); reach.Pause(ctx, time.Second); {
		results = map[evidence.CanaryResult][]string{}
		for _, w := range round.Witnesses {
			var result evidence.CanaryResult
			answers, _ := asker.Answers(ctx, w.Name) // A witness that cannot be read is silent.
			for _, answer := range answers {
				if answer.Test == evidence.StartTest && !answer.Time.Before(round.Since) {
					result = answer.Result
				}
			}
			results[result] = append(results[result], w.Name)
		}
		if len(results[""]) == 0 || time.Now().After(deadline) {
			break
		}
	}
	return results
}
