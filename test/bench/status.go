//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/test/lab"
)

const bigNodes, bigPods, bigWorkloads = 5_000, 150_000, 15_000

// status reads a made-up cluster: the lab's etcd could not hold one this large.
func (b *bench) status(ctx context.Context) error {
	for _, unready := range []int{50, 1} {
		server, err := b.Serve(ctx, bigCluster{unready: unready})
		if err != nil {
			return err
		}
		spent, err := b.spend(ctx, b.agentPath, "status", "--kubeconfig=/dev/null", "--server="+server, "-o", "json")
		if err != nil {
			return err
		}
		compare(fmt.Sprintf("status of 150,000 pods, 1 in %d unready: peak MB", unready), spent.peakMB, 0, 0)
		compare("  s, with making the cluster up", spent.wall, 0, 0)
	}
	return nil
}

// A bigCluster serves pages of lists. One pod in every unready is not ready.
type bigCluster struct {
	unready int
	// history is each node's.
	history history.Stored
}

func (c bigCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	page := func(total int, add func(i int)) (meta metav1.ListMeta) {
		for i := from; i < min(from+limit, total); i++ {
			add(i)
		}
		if from+limit < total {
			meta.Continue = strconv.Itoa(from + limit)
		}
		return meta
	}
	var list runtime.Object
	switch resource := path.Base(r.URL.Path); resource {
	case "nodes":
		nodes := &corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
		meta := page(bigNodes, func(i int) { nodes.Items = append(nodes.Items, bigNode(i)) })
		nodes.ListMeta, list = meta, nodes
	case "pods":
		pods := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
		meta := page(bigPods, func(i int) { pods.Items = append(pods.Items, c.pod(i)) })
		pods.ListMeta, list = meta, pods
	case "configmaps":
		maps := &corev1.ConfigMapList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
		meta := page(bigNodes, func(i int) { maps.Items = append(maps.Items, c.configMap(i)) })
		maps.ListMeta, list = meta, maps
	case "deployments", "replicasets":
		var items []string
		meta := page(bigWorkloads, func(i int) {
			items = append(items, fmt.Sprintf(`{"metadata": {"namespace": "kube-system", "name": "app-%d", "uid": "%[1]d", "ownerReferences": [{"uid": "%[1]d", "controller": true}]},
				"spec": {"replicas": 10, "template": {"metadata": {"annotations": {"bulk": %q}}}}, "status": {"availableReplicas": 10}}`, i, strings.Repeat("x", 2000)))
		})
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_, _ = fmt.Fprintf(w, `{"metadata": {"continue": %q}, "items": [%s]}`, meta.Continue, strings.Join(items, ","))
		return
	default:
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_, _ = fmt.Fprint(w, "{}")
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	_ = protobuf.NewSerializer(nil, nil).Encode(list, w)
}

func bigNode(i int) corev1.Node {
	return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("worker-", i, ".cluster.example")}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
		{Type: "Ready", Status: "True"}, {Type: "PodCgroupProblem", Status: "False", LastHeartbeatTime: metav1.Now()},
	}}}
}

func (c bigCluster) pod(i int) corev1.Pod {
	pod := lab.Pod(fmt.Sprintf("app-%d-5d8f7c9b6d-%05x", i%bigWorkloads, i))
	pod.Namespace, pod.UID, pod.Spec.NodeName = "kube-system", types.UID(fmt.Sprintf("%036d", i)), bigNode(i%bigNodes).Name
	pod.Annotations = map[string]string{"bulk": strings.Repeat("x", 5000)}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: fmt.Sprint("app-", i%bigWorkloads), Controller: new(true)}}
	if pod.Status.Phase = "Running"; i%c.unready != 0 {
		pod.Status.Conditions = []corev1.PodCondition{{Type: "Ready", Status: "True"}}
	}
	return *pod
}
