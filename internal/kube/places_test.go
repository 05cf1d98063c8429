package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

func TestWhenAPlaceCounts(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	hourAgo, justNow := metav1.NewTime(now.Add(-time.Hour)), metav1.NewTime(now.Add(-time.Minute))
	ours := corev1.Taint{Key: quarantine.TaintKey, Effect: corev1.TaintEffectNoSchedule}
	theirs := func(key string, added *metav1.Time) corev1.Taint {
		return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule, TimeAdded: added}
	}
	node := func(ready corev1.ConditionStatus, taints ...corev1.Taint) *corev1.Node {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "holder"}, Spec: corev1.NodeSpec{Taints: taints}}
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastTransitionTime: hourAgo}}
		return n
	}
	namesake := node("True", ours)
	namesake.UID = "another"
	for name, test := range map[string]struct {
		taken  metav1.Time
		holder *corev1.Node
		want   PlaceUse
	}{
		"tainted":                         {hourAgo, node("True", ours), PlaceTainted},
		"about to be":                     {justNow, node("True"), PlaceNew},
		"never tainted":                   {hourAgo, node("True"), PlaceUnused},
		"deleted":                         {hourAgo, nil, PlaceUnused},
		"a new node of the name":          {hourAgo, namesake, PlaceUnused},
		"unreachable":                     {hourAgo, node("Unknown", ours, theirs(corev1.TaintNodeUnreachable, &hourAgo)), PlaceSwitchedOff},
		"unreachable, with no stamp":      {hourAgo, node("Unknown", ours, theirs(corev1.TaintNodeUnreachable, nil)), PlaceSwitchedOff},
		"not ready":                       {hourAgo, node("False", ours, theirs(corev1.TaintNodeNotReady, &hourAgo)), PlaceSwitchedOff},
		"not ready, with a slow clock":    {hourAgo, node("False", ours, theirs(corev1.TaintNodeNotReady, &justNow)), PlaceTainted},
		"not ready, by its own time only": {hourAgo, node("False", ours, theirs(corev1.TaintNodeNotReady, nil)), PlaceTainted},
		"kept clear by another taint":     {hourAgo, node("Unknown", ours, theirs("gpu", &hourAgo)), PlaceTainted},
		"back, with the taint still on":   {hourAgo, node("True", ours, theirs(corev1.TaintNodeUnreachable, &hourAgo)), PlaceTainted},
	} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: test.taken, OwnerReferences: []metav1.OwnerReference{{UID: "holder"}}}}
		if got := UseOfPlace(lease, test.holder, now); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

// manyNodes serves a list that is too long to make on a real API server in a test. At most one of them is Ready.
type manyNodes struct {
	count, ready, served int
	// expired refuses the next token, as the API server does one that is minutes old.
	expired bool
}

func (m *manyNodes) RoundTrip(request *http.Request) (*http.Response, error) {
	query := request.URL.Query()
	from, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	reply := func(code int, body []byte, err error) (*http.Response, error) {
		return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body))}, err
	}
	if m.expired {
		m.expired = false
		const format = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410,"metadata":{"continue":"%d"}}`
		return reply(http.StatusGone, fmt.Appendf(nil, format, from), nil)
	}
	var page corev1.NodeList
	for i := from; i < min(from+limit, m.count); i++ {
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}}
		if m.served++; i == m.ready {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
		page.Items = append(page.Items, node)
	}
	if from+limit < m.count {
		page.Continue = strconv.Itoa(from + limit)
	}
	body, err := json.Marshal(page)
	return reply(http.StatusOK, body, err)
}

func TestTheSearchForASpareIsBoundedAndGoesOn(t *testing.T) {
	for ready, want := range map[int]error{710: nil, -1: quarantine.ErrLastNode} {
		server := &manyNodes{count: 900, ready: ready}
		client, err := NewClient(&rest.Config{Host: "https://127.0.0.1", Transport: server, QPS: -1}, "sick")
		if err != nil {
			t.Fatal(err)
		}
		q := NewQuarantine(client.NewView(func() {}), client, "nodeagent")
		if err := q.findSpare(t.Context(), nil); err == nil || errors.Is(err, quarantine.ErrLastNode) || server.served != 500 {
			t.Fatalf("the first try read %d nodes, and gave %v", server.served, err)
		}
		server.expired = true
		if err := q.findSpare(t.Context(), nil); !errors.Is(err, want) || ready > 0 && server.served != 720 {
			t.Errorf("after the second it has read %d nodes, and gave %v", server.served, err)
		}
	}
}
