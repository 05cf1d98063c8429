package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestRepairActions(t *testing.T) {
	for content, want := range map[string]string{
		"repair: {slots: 2}": "[restart-kubelet]",
		"repair: {actions: [restart-kubelet, restart-runtime]}": "[restart-kubelet restart-runtime]",
		"repair: {actions: [restart-runtime]}":                  "[restart-runtime]",
		"repair: {actions: []}":                                 "repair.actions: name at least one",
		"repair: {actions: [restart-kubelet, reboot]}":          `repair.actions[1]: there is no action "reboot": choose from [restart-kubelet restart-runtime replace-system-pod]`,
		"repair: {actions: [none]}":                             `there is no action "none"`,
	} {
		c, err := load(t, content)
		got := fmt.Sprint(c.Repair.Actions)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || (err == nil) != strings.HasPrefix(want, "[") {
			t.Errorf("%s: got %s", content, got)
		}
	}
}

func TestSystemPodsAndHandOver(t *testing.T) {
	const on = "repair: {actions: [replace-system-pod]"
	for content, want := range map[string]string{
		"repair: {}": "[]",
		"repair: {systemPods: [{namespace: a, daemonSet: b}]}": "[]",
		on + "}": "[kube-system/kube-proxy]",
		on + ", systemPods: [{namespace: a, daemonSet: b.c}]}":                  "[a/b.c]",
		on + ", systemPods: []}":                                                "repair.systemPods: name at least one",
		on + ", systemPods: [kube-proxy]}":                                      "is not a mapping",
		on + ", systemPods: [{daemonSet: b}]}":                                  "repair.systemPods[0]: give both keys",
		on + ", systemPods: [{namespace: a, daemonset: b}]}":                    `unknown key "daemonset"`,
		on + ", systemPods: [{namespace: 'kube-*', daemonSet: b}]}":             "is not a namespace's name",
		on + `, systemPods: [{namespace: a, daemonSet: "b'] || ['"}]}`:          "is not a DaemonSet's name",
		on + ", systemPods: [&a {namespace: a, daemonSet: b}, *a]}":             "a/b is listed twice",
		"handOver: {after: 1s}":                                                 "handOver.after: a node could be handed over",
		"handOver: {cooldown: 0s}":                                              "handOver.cooldown: 0s is out of range",
		"rules: [{condition: RemediationNeeded, reason: Mine, pattern: words}]": "RemediationNeeded",
	} {
		c, err := load(t, content)
		got := fmt.Sprint(c.Repair.Replaceable())
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || (err == nil) != strings.HasPrefix(want, "[") {
			t.Errorf("%s: got %s", content, got)
		}
	}
}
