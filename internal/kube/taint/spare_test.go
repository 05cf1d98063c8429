package taint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
)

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
		client, err := kube.NewClient(&rest.Config{Host: "https://127.0.0.1", Transport: server, QPS: -1}, "sick")
		if err != nil {
			t.Fatal(err)
		}
		search := spareSearch{client: client, fits: takesOrdinaryPods}
		if err := search.find(t.Context(), nil); err == nil || errors.Is(err, quarantine.ErrLastNode) || server.served != 500 {
			t.Fatalf("the first try read %d nodes, and gave %v", server.served, err)
		}
		server.expired = true
		if err := search.find(t.Context(), nil); !errors.Is(err, want) || ready > 0 && server.served != 720 {
			t.Errorf("after the second it has read %d nodes, and gave %v", server.served, err)
		}
	}
}
