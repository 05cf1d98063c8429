package witness

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
)

const (
	// A search in one part of the cluster reads on for nodes with no finding up to
	// choosyPages, and for any witness at all up to mostPages.
	pageSize    = 20
	choosyPages = 2
	mostPages   = 5
	// fromOwnZone is how many witnesses are of the asker's zone, where there are others.
	fromOwnZone = 2
	// choiceLasts lets nodes that have joined or recovered take the place of those that were chosen.
	choiceLasts = 15 * time.Minute
)

// A candidate is a node that can be a witness.
type candidate struct {
	name string
	// sick means that it has a finding, or that its last canary did not pass.
	sameZone, sick bool
}

// A chooser picks witnesses from a few small pages of nodes.
type chooser struct {
	client *kube.Client
	// chosen are asked again, so that a node which stays sick seldom lists any.
	chosen   []candidate
	chosenAt time.Time
	// next holds, for each selector, the page at which a search stopped that had found too few.
	next map[string]string
}

func inZone(node *corev1.Node, zone string) bool {
	return zone != "" && node.Labels[corev1.LabelTopologyZone] == zone
}

// candidateOf reports false for a node that would not answer, or whose answer would say nothing.
func candidateOf(node *corev1.Node, zone string, now time.Time) (candidate, bool) {
	c, agent := candidate{name: node.Name, sameZone: inZone(node, zone)}, &evidence.ListedNode{}
	for _, condition := range cluster.AgentConditions(node) {
		c.sick = c.sick || condition.Status == corev1.ConditionTrue
		if agent.HasAgent = true; condition.LastHeartbeatTime.After(agent.Heartbeat) {
			agent.Heartbeat = condition.LastHeartbeatTime.Time
		}
	}
	if run, ran := cluster.LastCanary(node); ran && run.Result != evidence.CanaryPassed {
		c.sick = true
	}
	e := evidence.Evidence{Now: now}
	e.Object.Node = agent
	answers := node.Annotations[cluster.WitnessAnnotation] != "" && engine.AgentStateOf(&e) == engine.AgentReporting
	linux := cmp.Or(node.Labels[corev1.LabelOSStable], node.Status.NodeInfo.OperatingSystem, "linux") == "linux"
	ready := cluster.Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue
	return c, answers && linux && ready && !node.Spec.Unschedulable && kube.Leaving(node) == ""
}

func (c *chooser) choose(ctx context.Context, zone string) ([]candidate, error) {
	if good, err := c.stillGood(ctx, zone); good || err != nil {
		return c.chosen, err
	}
	var near, far []candidate
	var err error
	elsewhere := ""
	if zone != "" {
		elsewhere = corev1.LabelTopologyZone + "!=" + zone
		if near, err = c.search(ctx, zone, corev1.LabelTopologyZone+"="+zone, fromOwnZone); err != nil {
			return nil, err
		}
	}
	if far, err = c.search(ctx, zone, elsewhere, mostWitnesses-min(len(near), fromOwnZone)); err != nil {
		return nil, err
	}
	// Either part makes up for what the other lacks.
	near = near[:min(len(near), max(fromOwnZone, mostWitnesses-len(far)))]
	c.chosen, c.chosenAt = slices.Concat(near, far[:min(len(far), mostWitnesses-len(near))]), time.Now()
	return c.chosen, nil
}

// stillGood reports whether the last witnesses are a full set, and none is worse than when it was chosen.
func (c *chooser) stillGood(ctx context.Context, zone string) (bool, error) {
	if len(c.chosen) < mostWitnesses || time.Since(c.chosenAt) > choiceLasts {
		return false, nil
	}
	for _, was := range c.chosen {
		node, err := c.client.FindNode(ctx, was.name)
		if node == nil || err != nil {
			return false, err
		}
		if is, ok := candidateOf(node, zone, c.client.ServerTime()); !ok || is.sick && !was.sick {
			return false, nil
		}
	}
	return true, nil
}

func (c *chooser) forget(names []string) {
	c.chosen = slices.DeleteFunc(c.chosen, func(one candidate) bool { return slices.Contains(names, one.name) })
}

// search returns the candidates of a few pages in a random order, those with no finding first.
func (c *chooser) search(ctx context.Context, zone, selector string, want int) ([]candidate, error) {
	var well, sick []candidate
	token := c.next[selector]
	delete(c.next, selector)
	// A search that starts where the last one stopped goes round to the first page.
	wraps, seen := token != "", map[string]bool{c.client.NodeName: true}
	for pages := 1; ; pages++ {
		page, err := c.page(ctx, selector, token)
		if err != nil {
			return nil, kube.Explain(err, "list nodes")
		}
		for i := range page.Items {
			one, ok := candidateOf(&page.Items[i], zone, c.client.ServerTime())
			switch {
			case !ok || seen[one.name]:
			case one.sick:
				sick = append(sick, one)
			default:
				well = append(well, one)
			}
			seen[one.name] = true
		}
		token = page.Continue
		if len(well) >= want || len(well)+len(sick) >= want && pages >= choosyPages || token == "" && !wraps {
			break
		}
		if wraps = wraps && token != ""; pages == mostPages {
			c.next[selector] = token
			break
		}
	}
	shuffle(well)
	shuffle(sick)
	return append(well, sick...), nil
}

func (c *chooser) page(ctx context.Context, selector, token string) (*corev1.NodeList, error) {
	request := c.client.CoreV1.Get().Resource("nodes").Param("limit", strconv.Itoa(pageSize))
	if selector != "" {
		request = request.Param("labelSelector", selector)
	}
	if token != "" {
		request = request.Param("continue", token)
	}
	page := &corev1.NodeList{}
	err := request.Timeout(kube.RequestTimeout).Do(ctx).Into(page)
	if offered := kube.ContinueAfter(err); offered != "" {
		page.Continue, err = offered, nil
	}
	return page, err
}
