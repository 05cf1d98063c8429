package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Overload says what overload changes, for the runbook.
const Overload = "A wait with no error must also last three times what the node has lately needed, up to five minutes. " +
	"While the processors are overloaded, it must last twice its grace and at least three minutes, or two for the canary, and so must a timeout or an error that is not known."

// Detection says how the problem is recognised, and what clears it.
func (p *Problem) Detection() string {
	if p.Described != "" || p.Signs == nil {
		return p.Described
	}
	var ways []string
	signs, common := slices.Clone(p.Signs), InLog()
	if !slices.ContainsFunc(common, func(s Sign) bool { return !slices.Contains(signs, s) }) {
		signs = slices.DeleteFunc(signs, func(s Sign) bool { return slices.Contains(common, s) })
		ways = append(ways, "The kubelet logs it, and a stuck pod, the canary, several failing workloads or the kubelet's death confirms that.")
	}
	for _, sign := range signs {
		way := sign.String()
		if ways != nil {
			way = "Or " + strings.ToLower(way[:1]) + way[1:]
		}
		ways = append(ways, way)
	}
	if p.MayBeShared {
		ways = append(ways, "Witnesses are asked before the canary blames the node.")
	}
	if p.Unless != "" {
		ways = append(ways, "None of that counts while "+string(p.Unless)+".")
	}
	return strings.Join(append(ways, p.Clear.String()), " ")
}

// String describes the sign for the runbook.
func (s Sign) String() string {
	said := s.sentence()
	if s.Registries > 0 {
		said += fmt.Sprintf(" They pull from %d registries or more, since one may be down for every node. ", s.Registries) +
			"Most of those must be ones that the node's running pods came from, since a cluster may be cut off from the rest by design."
	}
	if s.ConfirmedBy != "" {
		said += " While " + string(s.ConfirmedBy) + ", that is a measurement."
	}
	if s.Unless != "" {
		said += " That does not count while " + string(s.Unless) + "."
	}
	return said
}

func (s Sign) sentence() string {
	lasts := ""
	if s.For != "" {
		lasts = " for " + string(s.For)
	}
	switch {
	case s.Kind == Measured:
		return string(s.Measure) + lasts + "."
	case s.Kind == PodsStuck:
		return s.podsStuck(lasts)
	case s.Kind == CanaryFails && s.Errors == OwnError:
		return "The canary fails on " + string(cmp.Or(s.LinesOf, "it")) + " twice, and" + lasts + ", or in three of five runs."
	case s.Kind == CanaryFails && s.Stage != 0:
		return fmt.Sprintf("The canary waits at the %s stage%s.", s.Stage, lasts)
	case s.Kind == CanaryFails:
		return "The canary's program ends badly twice, or the canary waits" + lasts + ", and no other problem accounts for it."
	case s.Kind == PathsFail:
		return fmt.Sprintf("The canary fails%s at a path that has passed here or on a witness: %s.", lasts, s.Paths)
	case s.Kind == ProbesFail && s.Probe == evidence.ProbeTimedOut:
		return fmt.Sprintf("Where no canary can test it, one workload more than 'owners' says has running pods, and %s%s.", s.Probe, lasts)
	case s.Kind == ProbesFail:
		return fmt.Sprintf("Where no canary can test it, as many workloads as 'owners' says have running pods, and %s%s.", s.Probe, lasts)
	case s.Kind == Counted && s.Times > 1:
		return fmt.Sprintf("%s It must come at %d tries.", s.Count, s.Times)
	case s.Kind == Counted:
		return string(s.Count)
	case s.SavedOnly:
		return "In a saved log, where there is no node to ask, one line names the fault outright, or the error recurs for logGrace."
	case s.Errors == AnyError:
		return "An error that names no pod recurs for logGrace. No other problem accounts for it, and it is not the runtime's side " +
			"of a workload's own failure."
	}
	return "The kubelet logs it for logGrace without a break."
}

func (s Sign) podsStuck(lasts string) string {
	const workloads = "Pods of as many workloads as 'owners' says "
	switch {
	case s.Stage == evidence.StageCgroup && s.Errors == OwnError:
		return "The kubelet logs it" + lasts + " about a real pod whose cgroup is absent: one that is bound to the node, " +
			"or a static pod that fails two tries."
	case s.Stage == evidence.StageCgroup:
		return "An admitted pod has no whole cgroup" + lasts + ", or for four times that while other pods get theirs."
	case s.Errors == OwnError:
		return workloads + "keep failing on " + string(cmp.Or(s.LinesOf, "it")) + lasts + ". " +
			"For an error that is not known it takes one more, and no other pod may have passed that stage meanwhile."
	case s.Errors == NoError:
		return workloads + "have had no sandbox and no event" + lasts + "."
	case s.Stage.In(evidence.SpecStages):
		return fmt.Sprintf("Pods of one workload more than 'owners' says wait at the %s stage%s, with nothing in their specs to explain it.", s.Stage, lasts)
	}
	return fmt.Sprintf(workloads+"wait at the %s stage%s, with nothing in their specs to explain it.", s.Stage, lasts)
}

// String describes the rule for the runbook.
func (c Clear) String() string {
	const usual = "It clears when the test that showed it passes again, or with no test when a pod passes the stage that failed."
	switch {
	case c.OnlyCanary:
		return "It clears when a canary passes, or after " + text.Age(c.After) + " in which none could run."
	case c.Unless != "":
		return "It clears when that ends, but not while " + string(c.Unless) + "."
	case c.Stage == 0:
		return "It clears when that ends."
	case c.Restart:
		return usual + " Once no pod waits there, a new kubelet is enough."
	case c.After > 0:
		return usual + " Once no pod waits there, " + text.Age(c.After) + " with no sign of it are enough."
	}
	return usual
}
