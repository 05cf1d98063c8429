package canarypod

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestOneRemotePodIsNoTestOfThisNode(t *testing.T) {
	for name, c := range map[string]struct {
		nodes string
		pair  bool
		want  string
	}{
		"on two others":             {"a b", false, "[fd00::a]:5353 [fd00::a]:8181 [fd00::b]:5353 [fd00::b]:8181"},
		"both on one other":         {"a a", false, ""},
		"here and on one other":     {"0 a", false, ""},
		"on one that is cut off":    {"a bad", false, ""},
		"on each node of a pair":    {"0 a", true, "[fd00::a]:5353 [fd00::a]:8181"},
		"on the other of a pair":    {"a a", true, ""},
		"on one where it is ending": {"a dead", false, ""},
	} {
		var endpoints []string
		for node := range strings.FieldsSeq(c.nodes) {
			endpoints = append(endpoints, fmt.Sprintf(`{addresses: ["fd00::%s"], nodeName: "%[1]s", conditions: {ready: %t}}`, node, node != "dead"))
		}
		var slice endpointSlice
		const ports = "ports: [{port: 9154, protocol: TCP}, {port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]"
		if err := yaml.Unmarshal([]byte("{"+ports+", endpoints: ["+strings.Join(endpoints, ",")+"]}"), &slice); err != nil {
			t.Fatal(err)
		}
		got := dnsPods([]endpointSlice{slice}, "0", map[string]bool{"bad": true}, c.pair)
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
