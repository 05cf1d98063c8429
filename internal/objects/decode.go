package objects

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeagent/nodeagent/internal/cluster"
)

func isKnownKind(kind string) bool {
	kinds := []string{"Node", "Pod", "Event", "Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "ClusterOperator", "ClusterVersion"}
	return slices.Contains(kinds, kind)
}

// An objectHead has what tells an object's kind. The items of the API's own lists do not state it.
type objectHead struct {
	Kind, APIVersion string
	Metadata         struct {
		Name, Namespace, UID, CreationTimestamp string
		Labels                                  struct {
			Hash string `json:"pod-template-hash"`
		}
	}
	InvolvedObject, Regarding *struct{}
	Spec                      struct{ Containers, Strategy, ServiceName, UpdateStrategy, Template present }
	Status                    struct{ NodeInfo present }
}

// present is true for a field that is there, whatever it holds.
type present bool

func (p *present) UnmarshalJSON([]byte) error {
	*p = true
	return nil
}

func (o *objectHead) kind() string {
	group, _, _ := strings.Cut(o.APIVersion, "/")
	switch {
	case !slices.Contains([]string{"", "v1", "apps", "extensions", "events.k8s.io", "config.openshift.io"}, group):
		return "" // Other groups have kinds of the same names.
	case o.Kind != "":
		return o.Kind
	case o.InvolvedObject != nil || o.Regarding != nil:
		return "Event"
	case bool(o.Status.NodeInfo):
		return "Node"
	case bool(o.Spec.Containers):
		return "Pod"
	case bool(o.Spec.Strategy && o.Spec.Template):
		return "Deployment"
	case bool(o.Spec.ServiceName && o.Spec.Template):
		return "StatefulSet"
	case bool(o.Spec.UpdateStrategy && o.Spec.Template):
		return "DaemonSet"
	case bool(o.Spec.Template) && o.Metadata.Labels.Hash != "":
		return "ReplicaSet"
	}
	return ""
}

// tooManyValues bounds what a parser allocates, which is far more than its input for a list of empty things.
func tooManyValues(object []byte) bool {
	values := 0
	for _, separator := range []string{",", "[", "{", ": ", "- ", "? ", "\n"} {
		values += bytes.Count(object, []byte(separator))
	}
	return values > maxObjectValues
}

// addObject adds one object, given in JSON.
func (t *Reader) addObject(object []byte, line int, inList bool) {
	var o objectHead
	headErr := json.Unmarshal(object, &o)
	kind := o.kind()
	// A manifest that no API server has stored says nothing of a cluster.
	stored := o.Metadata.UID != "" || o.Metadata.CreationTimestamp != "" || kind == "Event" || kind == "Node" || kind == "ClusterOperator"
	switch {
	case !isKnownKind(kind) || !stored && headErr == nil:
		return
	case t.sawLog:
		t.failObject(line, errors.New("it follows lines of a log, in which a pod can say anything: save it in a file of its own"))
		return
	case tooManyValues(object):
		t.failObject(line, errObjectTooLarge)
		return
	}
	if err := t.handler.RoomForObject(); err != nil {
		t.failObject(line, err)
		t.stopped = true
		return
	}
	snapshot := t.set.Dated
	snapshot.Place = t.log.Location(line)
	if err := t.decodeObject(kind, withoutHugeExponents(object)); err != nil {
		t.failObject(line, err)
		return
	}
	t.countObject()
	if inList {
		t.set.PodsListed = t.set.PodsListed || kind == "Pod"
		if o.Metadata.Namespace != "" || kind == "Node" {
			snapshot.MarkListed(strings.ToLower(kind)+"s", o.Metadata.Namespace)
		}
	}
}

func (t *Reader) decodeObject(kind string, object []byte) error {
	snapshot := t.set.Dated
	switch kind {
	case "Node":
		return decodeWhole(object, snapshot.AddNode, func(n *corev1.Node) bool {
			return cluster.Condition(n, corev1.NodeReady).Type != "" || n.Status.NodeInfo.KubeletVersion != ""
		})
	case "Pod":
		return decodeWhole(object, snapshot.AddPod, func(p *corev1.Pod) bool { return p.Status.Phase != "" })
	case "Event":
		return decodeInto(object, t.addEvent)
	case "ClusterOperator":
		return decodeInto(object, snapshot.AddOperator)
	case "ClusterVersion":
		return decodeInto(object, func(o *cluster.OpenShiftObject) { snapshot.Version = o.Status.Desired.Version })
	default:
		return decodeInto(object, func(o *cluster.AppsObject) { snapshot.AddWorkload(kind, o) })
	}
}

func decodeInto[T any](object []byte, add func(*T)) error {
	return decodeWhole(object, add, func(*T) bool { return true })
}

// decodeWhole refuses an object that is not whole. The start of one is valid YAML,
// and would pass for a node that is not Ready or a pod that has not started.
func decodeWhole[T any](object []byte, add func(*T), whole func(*T) bool) error {
	var decoded T
	if err := json.Unmarshal(object, &decoded); err != nil {
		return err
	}
	if !whole(&decoded) {
		return errCutOff
	}
	add(&decoded)
	return nil
}

// An eventOfAnyGroup is a core event that also has the names that the group events.k8s.io gives its fields.
type eventOfAnyGroup struct {
	corev1.Event
	Regarding                                         corev1.ObjectReference
	Note, ReportingController                         string
	DeprecatedSource                                  corev1.EventSource
	DeprecatedFirstTimestamp, DeprecatedLastTimestamp metav1.Time
	DeprecatedCount                                   int32
}

func (t *Reader) addEvent(e *eventOfAnyGroup) {
	event := &e.Event
	if e.Regarding.Name != "" {
		event.InvolvedObject, event.Message, event.Count = e.Regarding, e.Note, e.DeprecatedCount
		event.Source, event.ReportingController = e.DeprecatedSource, e.ReportingController
		event.FirstTimestamp, event.LastTimestamp = e.DeprecatedFirstTimestamp, e.DeprecatedLastTimestamp
	}
	t.set.Dated.AddEvent(event)
	t.handler.SavedEvent(event)
}

// withoutHugeExponents zeroes the exponent of a value such as "1e999999999", which
// a resource.Quantity would work out digit by digit.
func withoutHugeExponents(object []byte) []byte {
	for at := range object {
		if object[at] != 'e' && object[at] != 'E' {
			continue
		}
		exponent := bytes.TrimLeft(object[at+1:], "+-")
		digits := exponent[:len(exponent)-len(bytes.TrimLeft(exponent, "0123456789"))]
		if len(digits) < 4 {
			continue
		}
		before := bytes.TrimRight(object[:at], "0123456789.+-")
		after := exponent[len(digits):]
		if len(before) > 0 && len(after) > 0 && !inWord(before[len(before)-1]) && !inWord(after[0]) {
			copy(digits, bytes.Repeat([]byte{'0'}, len(digits)))
		}
	}
	return object
}

func inWord(c byte) bool { return c == '-' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }
