package engine

import (
	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/detect"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// Settings are the user's part in a diagnosis.
type Settings struct {
	detect.Thresholds
	Disabled []catalog.Reason
	Rules    []logmatch.Rule
	System   detect.SystemPods
}

// DefaultSettings suit a node that nobody has tuned the agent for.
func DefaultSettings() Settings {
	return Settings{Thresholds: detect.DefaultThresholds(), System: detect.SystemPods{
		Namespaces:      []string{"kube-system", "openshift-*"},
		PriorityClasses: []string{"system-node-critical", "system-cluster-critical"},
		Static:          true,
	}}
}
