package engine

import (
	"path"
	"slices"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// Settings are the user's part in a diagnosis.
type Settings struct {
	Thresholds
	Disabled []catalog.Reason
	Rules    []logmatch.Rule
	System   SystemPods
}

// DefaultSettings suit a node that nobody has tuned the agent for.
func DefaultSettings() Settings {
	return Settings{Thresholds: DefaultThresholds(), System: SystemPods{
		Namespaces:      []string{"kube-system", "openshift-*"},
		PriorityClasses: []string{"system-node-critical", "system-cluster-critical"},
		Static:          true,
	}}
}

// SystemPods says which pods the cluster itself depends on.
type SystemPods struct {
	// Namespaces may hold a * for any text.
	Namespaces      []string `yaml:"namespaces"`
	PriorityClasses []string `yaml:"priorityClasses"`
	Static          bool     `yaml:"static"`
}

// Includes reports whether the pod is a system pod.
func (s SystemPods) Includes(pod evidence.Pod) bool {
	if s.Static && pod.Static || slices.Contains(s.PriorityClasses, pod.PriorityClass) {
		return true
	}
	return slices.ContainsFunc(s.Namespaces, func(pattern string) bool {
		matches, _ := path.Match(pattern, pod.Namespace) // The config's loader refuses a bad one.
		return matches
	})
}
