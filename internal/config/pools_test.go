package config

import (
	"strings"
	"testing"

	"github.com/nodeagent/nodeagent/internal/remedy"
)

func TestANodeIsInTheFirstPoolThatPicksIt(t *testing.T) {
	c, err := load(t, `
quarantine: {maxNodesPer: [{label: zone, maxNodes: 2}]}
pools:
  - {name: gpu, selector: "gpu, stage notin (old)", repair: off, quarantine: dry-run, maxNodes: 1}
  - {name: helm, selector: helm=yes, repair: false, quarantine: true}
  - {name: rest, movePods: off, maxNodes: 3}`)
	if err != nil {
		t.Fatal(err)
	}
	installed := remedy.Modes{Quarantine: remedy.On, MovePods: remedy.On, Repair: remedy.DryRun}
	gpu, plain := map[string]string{"gpu": "", "helm": "yes", "zone": "a"}, map[string]string{"gpu": "", "stage": "old"}
	for want, pool := range map[string]remedy.Pool{
		"gpu: quarantine dry-run, movePods dry-run, repair off, handOver dry-run": c.PoolOf(gpu),
		"helm: quarantine on, movePods on, repair off, handOver on":               c.PoolOf(map[string]string{"helm": "yes"}),
		"rest: quarantine on, movePods off, repair dry-run, handOver on":          c.PoolOf(plain),
		": quarantine dry-run, movePods off, repair off, handOver dry-run":        c.Pools.ForUnknown(),
	} {
		if got := pool.Name + ": " + installed.AtMost(pool.Limits).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	ofGPU, ofRest := c.PoolOf(gpu).Groups, c.PoolOf(plain).Groups
	if len(ofGPU) != 2 || ofGPU[1].Selector != "zone=a" || ofGPU[1].Cap != 2 || len(ofRest) != 1 || ofRest[0].Has(gpu) || !ofRest[0].Has(plain) {
		t.Errorf("the groups are %+v and %+v", ofGPU, ofRest)
	}
}

func TestAPoolThatCouldActOnTheWrongNodesIsRefused(t *testing.T) {
	for config, want := range map[string]string{
		"pools: [{selector: a}]":                                   "pools[0].name",
		"pools: [{name: a, selector: a}, {name: a}]":               "two pools are named a",
		"pools: [{name: a}, {name: b, selector: b}]":               "the pools after it would get none",
		"pools: [{name: a, selector: 'a: b'}]":                     "kubectl get nodes -l",
		"pools: [{name: a, selector: {a: b}}]":                     "a mapping is not allowed here",
		"pools: [{name: a, repair: dryrun}]":                       `"dryrun" is no mode`,
		"pools: [{name: a, repair: no}]":                           `"no" is no mode`,
		"pools: [{name: a, repair: }]":                             `"" is no mode`,
		"pools: [{name: a, maxNodes: 0}]":                          "write quarantine: off",
		"pools: [{name: a, maxNodes: 10%}]":                        "is not a whole number",
		"quarantine: {maxNodesPer: [{label: zone}]}":               "maxNodesPer[0].maxNodes",
		"quarantine: {maxNodesPer: [{label: 'a=b', maxNodes: 1}]}": "not a label's key",
	} {
		if _, err := load(t, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", config, err, want)
		}
	}
}

func TestEveryKeyHasAMeaning(t *testing.T) {
	keys := Keys()
	for _, key := range keys {
		if key.Meaning == "" {
			t.Errorf("%s has none", key.Path)
		}
	}
	if len(keys) != len(meanings()) {
		t.Errorf("there are %d keys, and %d meanings", len(keys), len(meanings()))
	}
}
