package cluster

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Template is a pod template, without the label by which a ReplicaSet's differs from its Deployment's.
type Template struct {
	Digest [sha256.Size]byte
	// Protobuf is the template itself, if it was kept.
	Protobuf []byte
}

// TemplateOf returns the template of an object.
func TemplateOf(o *AppsObject) Template {
	template := o.Spec.Template
	template.Labels = maps.Clone(template.Labels)
	delete(template.Labels, "pod-template-hash")
	encoded, _ := template.Marshal() // It was decoded a moment ago.
	return Template{sha256.Sum256(encoded), encoded}
}

// Mismatch returns a Deployment's newest ReplicaSet if none of them has its template, or else nil.
func (s *Snapshot) Mismatch(w *Workload) *Workload {
	sets := s.replicaSets[w.uid]
	matches := func(set *Workload) bool { return set.Template.Digest == w.Template.Digest }
	if w.Kind != "Deployment" || len(sets) == 0 || w.paused || w.Edited || slices.ContainsFunc(sets, matches) {
		return nil
	}
	// Files may lack the ReplicaSet of the Deployment's latest revision.
	if s.Saved && !slices.ContainsFunc(sets, func(set *Workload) bool { return set.revision >= w.revision }) {
		return nil
	}
	return slices.MaxFunc(sets, func(a, b *Workload) int { return cmp.Or(a.created.Compare(b.created), a.Wanted-b.Wanted) })
}

func (s *Snapshot) describeMismatch(w *Workload) *evidence.Mismatch {
	newest := s.Mismatch(w)
	if newest == nil {
		return nil
	}
	fields := []string{"a field that could not be read"}
	if w.Template.Protobuf != nil && newest.Template.Protobuf != nil {
		fields = differences("spec.template", asJSON(w.Template), asJSON(newest.Template))
	}
	return &evidence.Mismatch{ReplicaSets: len(s.replicaSets[w.uid]), Newest: newest.Name, Created: newest.created, Fields: fields}
}

func asJSON(template Template) json.RawMessage {
	var spec corev1.PodTemplateSpec
	_ = spec.Unmarshal(template.Protobuf) // The snapshot encoded it.
	encoded, _ := json.Marshal(spec)
	return encoded
}

// differences names each field in which two JSON values differ.
func differences(path string, wanted, stored json.RawMessage) (found []string) {
	var wantedObject, storedObject map[string]json.RawMessage
	var wantedList, storedList []json.RawMessage
	switch {
	case bytes.Equal(wanted, stored):
	case json.Unmarshal(wanted, &wantedObject) == nil && json.Unmarshal(stored, &storedObject) == nil:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(wantedObject)), maps.Keys(storedObject))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			found = append(found, differences(path+"."+key, wantedObject[key], storedObject[key])...)
		}
	case json.Unmarshal(wanted, &wantedList) == nil && json.Unmarshal(stored, &storedList) == nil:
		length := max(len(wantedList), len(storedList))
		wantedList = append(wantedList, make([]json.RawMessage, length)...)
		storedList = append(storedList, make([]json.RawMessage, length)...)
		for i := range length {
			found = append(found, differences(fmt.Sprintf("%s[%d]", path, i), wantedList[i], storedList[i])...)
		}
	default:
		return []string{fmt.Sprintf("%s is %s and not %s", path, brief(path, stored), brief(path, wanted))}
	}
	return found
}

// brief keeps the environment, which may hold a secret, out of a report.
func brief(path string, value json.RawMessage) string {
	if len(value) > 0 && (strings.Contains(path, ".env") || value[0] == '{' || value[0] == '[') {
		return fmt.Sprintf("a value of %d bytes", len(value))
	}
	return cmp.Or(text.Clip(string(value), 160), "unset")
}
