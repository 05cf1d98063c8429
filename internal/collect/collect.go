// Package collect writes one archive of all that is known of a node, which analyze can read.
package collect

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/records"
	"github.com/nodeagent/nodeagent/internal/redact"
	"github.com/nodeagent/nodeagent/internal/text"
)

// Options say what to collect.
type Options struct {
	Client *kube.Client
	// Server is the client's config, for the connection to the agent's pod.
	Server          *rest.Config
	Namespace, Node string
	// Since is how far back the logs go.
	Since   time.Duration
	Version string
	// FromHost, if set, is read in place of asking the agent's pod. It is what 'nodeagent host-logs' printed.
	FromHost io.Reader
}

// A Manifest is the archive's own account. Its JSON form is a promise to scripts.
type Manifest struct {
	Node    string    `json:"node"`
	Time    time.Time `json:"time"`
	Version string    `json:"version"`
	Files   []string  `json:"files"`
	// Missing says what could not be had, and how to get it.
	Missing []string `json:"missing"`
}

type collector struct {
	Options
	Manifest Manifest
	archive  *tar.Writer
	// err is the first from writing.
	err error
}

// Write writes a gzipped tar. It goes on past what it cannot read, and fails only if it cannot write, or the cluster knows nothing of the node.
func Write(ctx context.Context, out io.Writer, o Options) (Manifest, error) {
	node, nodeErr := o.Client.FindNode(ctx, o.Node)
	if nodeErr != nil {
		return Manifest{}, fmt.Errorf("cannot read the node %s: %w: check --kubeconfig and --context", o.Node, errors.Unwrap(nodeErr))
	}
	stored, historyErr := records.Store{Client: o.Client, Namespace: o.Namespace}.Read(ctx, o.Node)
	if node == nil && len(stored) == 0 {
		return Manifest{}, fmt.Errorf("there is no node %q, and no record of one: 'nodeagent status -o wide' lists them", o.Node)
	}
	zipped := gzip.NewWriter(out)
	c := &collector{Options: o, archive: tar.NewWriter(zipped)}
	c.Manifest = Manifest{Node: o.Node, Time: o.Client.ServerTime().UTC().Truncate(time.Second), Version: o.Version, Missing: []string{}}
	// analyze judges the objects at the time in this file, as it does for a must-gather.
	c.add("timestamp", []byte(c.Manifest.Time.String()+"\n"))
	c.miss("the history", historyErr)
	c.addHistory(stored, node)
	if node == nil {
		c.miss("its object, its pods and its logs", errors.New("the node has been deleted"))
	}
	agent := c.addObjects(ctx, node)
	if node != nil || c.FromHost != nil {
		c.addHostLogs(ctx, agent)
	}
	if agent != nil {
		c.addAgent(ctx, agent)
	}
	addJSON(c, "manifest.json", c.Manifest)
	return c.Manifest, cmp.Or(c.err, c.archive.Close(), zipped.Close(), ctx.Err())
}

func (c *collector) miss(what string, err error) {
	if err != nil {
		c.Manifest.Missing = append(c.Manifest.Missing, what+": "+text.Escape(redact.Line(err.Error())))
	}
}

func (c *collector) add(name string, content []byte) {
	c.Manifest.Files = append(c.Manifest.Files, name)
	if c.err == nil {
		c.err = c.archive.WriteHeader(&tar.Header{Name: "nodeagent-" + c.Node + "/" + name, Mode: 0o600, Size: int64(len(content)), ModTime: c.Manifest.Time})
	}
	if c.err == nil {
		_, c.err = c.archive.Write(content)
	}
}

func addJSON[T any](c *collector, name string, value T) {
	content, err := json.MarshalIndent(value, "", "  ")
	c.err = cmp.Or(c.err, err)
	c.add(name, append(content, '\n'))
}

func (c *collector) addLog(name string, content []byte, clean func(line string) string) {
	var kept strings.Builder
	for line := range strings.Lines(string(content)) {
		kept.WriteString(clean(strings.TrimSuffix(line, "\n")) + "\n")
	}
	c.add(name, []byte(kept.String()))
}

func (c *collector) addHistory(stored history.Stored, node *corev1.Node) {
	reader := history.Reader{Tally: history.NewTally(), UIDs: map[string]string{}}
	if node != nil {
		reader.UIDs[node.Name] = string(node.UID)
	}
	addJSON(c, "history.json", map[string][]history.Record{"incidents": append([]history.Record{}, reader.Read(c.Node, stored)...)})
	c.Manifest.Missing = append(c.Manifest.Missing, reader.Unread...)
}

// addObjects returns the agent's pod on the node, or nil.
func (c *collector) addObjects(ctx context.Context, node *corev1.Node) (agent *corev1.Pod) {
	if node != nil {
		addJSON(c, "objects/node.json", cleanNode(node))
	}
	pods, uids := &corev1.PodList{}, map[string]bool{}
	err := c.Client.CoreV1.Get().Resource("pods").Param("fieldSelector", "spec.nodeName="+c.Node).Timeout(time.Minute).Do(ctx).Into(pods)
	for i := range pods.Items {
		pod := cleanPod(&pods.Items[i])
		if summary := cluster.Summarise(pod); summary.Agent && pod.Namespace == c.Namespace && (agent == nil || !summary.Terminating) {
			agent = pod
		}
		pods.Items[i], uids[pod.Namespace+"/"+pod.Name] = *pod, true
	}
	if c.miss("the pods", err); err == nil {
		pods.APIVersion, pods.Kind = "v1", "PodList"
		addJSON(c, "objects/pods.json", pods)
	}
	events := &corev1.EventList{Items: []corev1.Event{}}
	err = c.Client.Events(ctx, "", func(e *corev1.Event) {
		about := e.InvolvedObject
		ofPod := about.Kind == "Pod" && (uids[about.Namespace+"/"+about.Name] || e.Source.Host == c.Node)
		if ofPod || about.Kind == "Node" && about.Name == c.Node {
			events.Items = append(events.Items, *cleanEvent(e))
		}
	})
	if c.miss("the events", err); err == nil {
		events.APIVersion, events.Kind = "v1", "EventList"
		addJSON(c, "objects/events.json", events)
	}
	leases := &coordinationv1.LeaseList{Items: []coordinationv1.Lease{}}
	err = c.Client.Leases(ctx, c.Namespace, func(lease *coordinationv1.Lease) {
		lease.ObjectMeta = cleanMeta(lease.ObjectMeta, isOurs)
		leases.Items = append(leases.Items, *lease)
	})
	if c.miss("the slots", err); err == nil {
		leases.APIVersion, leases.Kind = "coordination.k8s.io/v1", "LeaseList"
		addJSON(c, "objects/leases.json", leases)
	}
	return agent
}

// addAgent puts its logs where a must-gather has a pod's, so that analyze does not take their quotations for the kubelet's lines.
func (c *collector) addAgent(ctx context.Context, agent *corev1.Pod) {
	folder := "namespaces/" + agent.Namespace + "/pods/" + agent.Name + "/" + agent.Spec.Containers[0].Name + "/logs/"
	restarted := slices.ContainsFunc(agent.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.LastTerminationState.Terminated != nil })
	for _, run := range []string{"current", "previous"} {
		if run == "previous" && !restarted {
			continue
		}
		log, err := c.Client.CoreV1.Get().Namespace(agent.Namespace).Resource("pods").Name(agent.Name).SubResource("log").
			Param("container", agent.Spec.Containers[0].Name).Param("previous", fmt.Sprint(run == "previous")).
			Param("tailLines", "20000").Timeout(time.Minute).Do(ctx).Raw()
		if c.miss("the agent's "+run+" log", err); err != nil {
			continue
		}
		// Each line stands alone, and may quote a part of one of the kubelet's.
		c.addLog(folder+run+".log", log, redact.Line)
	}
	for _, volume := range agent.Spec.Volumes {
		if volume.Name != "config" || volume.ConfigMap == nil {
			continue
		}
		config := &corev1.ConfigMap{}
		err := c.Client.CoreV1.Get().Namespace(agent.Namespace).Resource("configmaps").Name(volume.ConfigMap.Name).Timeout(kube.RequestTimeout).Do(ctx).Into(config)
		if c.miss("the agent's config", err); err == nil {
			config.APIVersion, config.Kind, config.ObjectMeta = "v1", "ConfigMap", cleanMeta(config.ObjectMeta, isOurs)
			addJSON(c, "objects/config.json", config)
		}
	}
}
