package cluster

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// An OpenShiftObject has what is needed of a ClusterOperator or a ClusterVersion.
type OpenShiftObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions     []struct{ Type, Status string }
		Versions       []struct{ Name, Version string }
		RelatedObjects []struct{ Resource, Name string }
		Desired        struct{ Version string }
	}
}

type operator struct {
	evidence.Operator
	version uint64
}

// AddOperator adds a ClusterOperator.
func (s *Snapshot) AddOperator(o *OpenShiftObject) {
	operator := operator{evidence.Operator{Name: o.Name, Place: s.Place}, versionOf(&o.ObjectMeta)}
	if s.operators[o.Name].version > operator.version {
		return
	}
	says := map[string]bool{}
	for _, c := range o.Status.Conditions {
		says[c.Type] = c.Status == "True"
	}
	operator.Healthy = says["Available"] && !says["Degraded"] && !says["Failing"]
	for _, v := range o.Status.Versions {
		if v.Name == "operator" {
			operator.Version = v.Version
		}
	}
	for _, related := range o.Status.RelatedObjects {
		if related.Resource == "namespaces" {
			operator.Namespaces = append(operator.Namespaces, related.Name)
		}
	}
	s.operators[o.Name] = operator
}

// Operators returns them by name. Without a ClusterVersion, the wanted version is that of the newest operator.
func (s *Snapshot) Operators() (all []evidence.Operator) {
	var newest *version.Version
	wanted := ""
	for _, name := range slices.Sorted(maps.Keys(s.operators)) {
		o := s.operators[name].Operator
		all = append(all, o)
		if v, err := version.Parse(o.Version); err == nil && (newest == nil || v.GreaterThan(newest)) {
			newest, wanted = v, o.Version
		}
	}
	for i := range all {
		all[i].Wanted = cmp.Or(s.Version, wanted)
	}
	return all
}
