// Package cluster turns Kubernetes objects into evidence, whether they come from
// a watch, a list or a saved bundle.
package cluster

import (
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// A Snapshot is a cluster at one time. It reduces each object as it is added, so
// that the largest cluster fits in memory. Kinds may come in any order, and an
// object that comes twice counts once.
type Snapshot struct {
	Options
	// Now is the API server's time. Time gives it for a snapshot that lacks one.
	Now time.Time
	// Place is the file and line of the object that is about to be added.
	Place string
	// Unread names each list that could not be read, and why.
	Unread []string

	Nodes map[string]*Node
	// Version is the one that an OpenShift cluster wants to be at.
	Version string
	// Leases and AgentNamespace hold the state of repairs and quarantines.
	Leases         []*coordinationv1.Lease
	AgentNamespace metav1.ObjectMeta
	// NodeEvents are those of the node that Options name.
	NodeEvents []corev1.Event

	// marks and unhealthy are by the hash of the pod's full name.
	marks     map[uint64]podMark
	unhealthy map[uint64]*evidence.ListedPod
	// versions is kept only for saved files, which can hold a pod twice.
	versions map[uint64]uint64
	// controllers numbers the controllers, to keep a podMark small.
	controllers map[controller]int32
	// lastStarted holds the last pod that each node admitted and ran, which shows the engine that
	// the node works. Pods on the host's network are kept apart, since they need no network plugin.
	lastStarted map[startKey]*evidence.Pod

	// histories holds what the events of each unhealthy pod say.
	histories map[kubeletlog.Pod]*podHistory
	// counts holds how often each kept event has been seen to happen, by a hash of its words.
	counts map[uint64]int
	// changes are by NAMESPACE/NAME of the controller.
	changes map[string][]podChange
	// cordons holds when each node was last closed or opened to new pods.
	cordons map[string]time.Time

	// workloads are by their String.
	workloads map[string]*Workload
	// replicaSets are by the UID of their Deployment, and then by name.
	replicaSets map[types.UID][]*Workload
	operators   map[string]operator
	listed      map[scope]bool
	// clocks holds the latest time that each node has written, and the control plane's under "".
	clocks map[string]time.Time
	seed   maphash.Seed
	shared map[string]string
}

// Options say what a snapshot keeps.
type Options struct {
	// Saved means that it comes from files, which may hold any part of a list.
	Saved bool
	// NodeSelector is set if only the nodes that it picks are added.
	NodeSelector string
	// EventsOfNode names the one node whose own events are kept.
	EventsOfNode string
	// ChurnWindow is how far before Now the events about lost pods are kept.
	ChurnWindow time.Duration
	// TemplateBytes is the memory for pod templates. Past it, only their digests are kept.
	TemplateBytes int
}

// A scope is a resource in one namespace, or in all if that is empty.
type scope struct{ resource, namespace string }

// NewSnapshot returns an empty snapshot.
func NewSnapshot(options Options) *Snapshot {
	return &Snapshot{
		Options: options, Nodes: map[string]*Node{}, operators: map[string]operator{},
		marks: map[uint64]podMark{}, unhealthy: map[uint64]*evidence.ListedPod{}, versions: map[uint64]uint64{},
		controllers: map[controller]int32{}, lastStarted: map[startKey]*evidence.Pod{},
		histories: map[kubeletlog.Pod]*podHistory{}, counts: map[uint64]int{}, changes: map[string][]podChange{}, cordons: map[string]time.Time{},
		workloads: map[string]*Workload{}, replicaSets: map[types.UID][]*Workload{},
		listed: map[scope]bool{}, clocks: map[string]time.Time{}, seed: maphash.MakeSeed(), shared: map[string]string{},
	}
}

// MarkListed records that a resource such as "pods" was listed in a namespace, or
// in all. An object that the snapshot then lacks does not exist.
func (s *Snapshot) MarkListed(resource, namespace string) {
	s.listed[scope{resource, s.share(namespace)}] = true
}

// Listed reports what MarkListed recorded.
func (s *Snapshot) Listed(resource, namespace string) bool {
	return s.listed[scope{resource, ""}] || s.listed[scope{resource, namespace}]
}

// Time is Now, or else the latest time in the objects. It takes the median of
// the nodes' clocks, so that one which runs ahead does not make the other nodes' pods look older.
func (s *Snapshot) Time() time.Time {
	if !s.Now.IsZero() {
		return s.Now
	}
	ofNodes := maps.Clone(s.clocks)
	delete(ofNodes, "")
	if len(ofNodes) == 0 {
		return s.clocks[""]
	}
	times := slices.SortedFunc(maps.Values(ofNodes), time.Time.Compare)
	return later(s.clocks[""], times[(len(times)-1)/2])
}

// sawTime notes a time that a node wrote, or the control plane if node is empty.
func (s *Snapshot) sawTime(node string, at time.Time) {
	if s.Now.IsZero() && at.After(s.clocks[node]) {
		s.clocks[s.share(node)] = at
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// share returns one copy of a string that many objects have.
func (s *Snapshot) share(value string) string {
	if first, seen := s.shared[value]; seen {
		return first
	}
	value = strings.Clone(value)
	s.shared[value] = value
	return value
}

func (s *Snapshot) hash(value string) uint64 { return maphash.String(s.seed, value) }

// versionOf orders two copies of one object.
func versionOf(object *metav1.ObjectMeta) uint64 {
	version, _ := strconv.ParseUint(object.ResourceVersion, 10, 64) // A copy with none is the oldest.
	return version
}

// A Node is a node without the fields that are of no use here, such as its images.
type Node struct {
	corev1.Node
	// Traits are what it may have in common with other nodes.
	Traits Traits
	Place  string
}

// Traits has a value, or nothing, for each of TraitNames.
type Traits [len(TraitNames)]string

// TraitNames are in the order in which a report gives them.
var TraitNames = [...]string{"kubelet", "runtime", "OS image", "kernel", "machine config", "pool", "instance type", "zone"}

var poolLabels = []string{
	"karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "cloud.google.com/gke-nodepool",
	"kubernetes.azure.com/agentpool", "hypershift.openshift.io/nodePool", "kops.k8s.io/instancegroup", "pool",
}

// PoolOf returns the name that the node's provider gives its pool, if any.
func PoolOf(node *corev1.Node) string { return traitsOf(node)[slices.Index(TraitNames[:], "pool")] }

func traitsOf(node *corev1.Node) Traits {
	label := func(keys ...string) string {
		for _, key := range keys {
			if value := node.Labels[key]; value != "" {
				return value
			}
		}
		return ""
	}
	info := node.Status.NodeInfo
	return Traits{
		info.KubeletVersion, info.ContainerRuntimeVersion, info.OSImage, info.KernelVersion,
		node.Annotations["machineconfiguration.openshift.io/currentConfig"],
		label(poolLabels...),
		label(corev1.LabelInstanceTypeStable, corev1.LabelInstanceType),
		label(corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone),
	}
}

// AddNode adds a node.
func (s *Snapshot) AddNode(object *corev1.Node) {
	s.sawTime("", object.CreationTimestamp.Time)
	for _, c := range object.Status.Conditions {
		s.sawTime(object.Name, later(c.LastHeartbeatTime.Time, c.LastTransitionTime.Time))
	}
	if known := s.Nodes[object.Name]; known != nil && versionOf(&known.ObjectMeta) > versionOf(&object.ObjectMeta) {
		return
	}
	n := &Node{Traits: traitsOf(object), Place: s.Place}
	for i, value := range n.Traits {
		n.Traits[i] = s.share(value)
	}
	n.ObjectMeta = metav1.ObjectMeta{Name: object.Name, ResourceVersion: object.ResourceVersion, CreationTimestamp: object.CreationTimestamp}
	for key, value := range object.Annotations {
		if strings.HasPrefix(key, "nodeagent/") {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, key, value)
		}
	}
	n.Spec = corev1.NodeSpec{Unschedulable: object.Spec.Unschedulable, Taints: object.Spec.Taints}
	n.Status.NodeInfo = corev1.NodeSystemInfo{KubeletVersion: n.Traits[0], ContainerRuntimeVersion: n.Traits[1]}
	if object.Labels[corev1.LabelOSStable] == "windows" || object.Status.NodeInfo.OperatingSystem == "windows" {
		n.Status.NodeInfo.OperatingSystem = "windows"
	}
	kept := AgentConditions(object)
	for _, c := range object.Status.Conditions {
		if c.Type == corev1.NodeReady || Complains(c) || c.Status == corev1.ConditionTrue && c.Type == Remediation(object).Type {
			kept = append(kept, c)
		}
	}
	for i := range kept {
		kept[i].Reason, kept[i].Message = s.share(kept[i].Reason), s.share(kept[i].Message)
	}
	n.Status.Conditions = slices.Clone(kept)
	s.Nodes[n.Name] = n
}
