package podtoken

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/nodeagent/nodeagent/internal/kube"
)

// getNode makes one request with a pod's token, of a server that always gives this reply.
func getNode(t *testing.T, status int, reply string) error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write([]byte(reply))
	}))
	defer server.Close()
	config := &rest.Config{Host: server.URL}
	kubelet, err := kube.NewClient(config, "node")
	if err != nil {
		t.Fatal(err)
	}
	client, err := NewClient(config, kubelet, "nodeagent")
	if err != nil {
		t.Fatal(err)
	}
	_, err = client.GetNode(t.Context(), "other")
	return err
}

// An offline repair goes ahead if no API server answers, and a missing Lease is a free slot.
func TestNoTokenIsNotTakenForAnAnswerToTheRequest(t *testing.T) {
	for status, unreachable := range map[int]bool{http.StatusNotFound: false, http.StatusForbidden: false, http.StatusBadGateway: true} {
		err := getNode(t, status, "")
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || kube.Unreachable(err) != unreachable {
			t.Errorf("a %d gave %v, and unreachable is %t", status, err, kube.Unreachable(err))
		}
	}
}

func TestAPodThatIsStuckTerminatingIsNamed(t *testing.T) {
	err := getNode(t, http.StatusOK, `{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"old",
		"deletionTimestamp":"2020-01-01T00:00:00Z","ownerReferences":[{"kind":"DaemonSet","controller":true}]}}]}`)
	if err == nil || !strings.Contains(err.Error(), "nodeagent/old, which is stuck terminating") {
		t.Errorf("got %v", err)
	}
}
