package main

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/kube/records"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// incident began so long ago. Its steps come a minute apart, and it lasts a minute longer.
func incident(ago time.Duration, reason catalog.Reason, outcome history.Outcome, steps ...history.Step) history.Record {
	began := goldenTime.Add(-ago)
	r := history.Record{
		Version: 1, Pool: "main", Reason: reason, Basis: evidence.OnCanary, Outcome: outcome, Began: began, Found: began.Add(20 * time.Second),
		Seen: began.Add(time.Duration(len(steps)+1) * time.Minute), Steps: steps,
		Message: "A message with \x1b[31m in it.", Evidence: []string{"kubelet: a line"}, PodsHit: 3, Pods: []string{"shop/web"},
	}
	for i := range steps {
		steps[i].Time = began.Add(time.Duration(i+1) * time.Minute)
	}
	if outcome != history.Ongoing {
		r.Ended = r.Seen
	}
	return r
}

func TestGoldenHistory(t *testing.T) {
	const day = 24 * time.Hour
	s, restart := newTranscript(t, "history"), history.Step{Step: "RepairStarted", Action: catalog.RestartRuntime}
	dry := incident(3*day, catalog.SandboxFailing, history.Recovered, history.Step{Step: "Quarantined", DryRun: true}, history.Step{Step: "PodMoved", DryRun: true, Repeats: 1})
	shared := incident(2*day, catalog.ImagePullsStuck, history.Recovered, history.Step{Step: "QuarantineHeld", Hold: "SharedFault"})
	dry.Pool, shared.Shared = "trial", true
	var cluster clusterFixture
	for _, node := range []struct {
		name    string
		records []history.Record
	}{
		{"worker-1", []history.Record{
			incident(50*day, catalog.KubeletStalled, history.Cured), shared,
			incident(5*time.Hour, catalog.SandboxFailing, history.Cured, history.Step{Step: "CanaryFailed", Repeats: 2, Message: "The canary is stuck"},
				history.Step{Step: "QuarantineHeld", Hold: "CapReached"}, history.Step{Step: "Quarantined"}, restart, history.Step{Step: "RepairCured"}),
		}},
		{"worker-2", []history.Record{dry, incident(time.Hour, catalog.FilesystemFull, history.Ongoing, history.Step{Step: "Quarantined"})}},
		{"gone", []history.Record{incident(day, catalog.SandboxFailing, history.Ongoing, history.Step{Step: "Quarantined"}, restart, history.Step{Step: "HandedOver"})}},
	} {
		stored := history.Stored{}
		for _, r := range node.records {
			stored[r.Began.Format("20060102T150405Z")] = remedy.Encode(r)
		}
		if node.name == "gone" {
			stored[history.DroppedKey], stored["later"] = goldenTime.Add(-10*day).Format(time.RFC3339), `{"version":2}`
		} else {
			cluster.Objects = append(cluster.Objects, json.RawMessage(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"`+node.name+`"}}`))
		}
		object := records.Object(node.name, stored, goldenTime)
		object.APIVersion, object.Kind, object.Namespace = "v1", "ConfigMap", "nodeagent"
		cluster.Objects = append(cluster.Objects, json.RawMessage(remedy.Encode(object)))
	}
	server := httptest.NewServer(cluster)
	defer server.Close()
	flags := " --kubeconfig=" + os.DevNull + " --server=" + server.URL
	s.steady = func(output string) string { return strings.ReplaceAll(output, flags, "") }
	for _, arguments := range []string{"", " worker-1 --since=1d", " --since=2h -o json", " --since=yesterday", " --since=2999-01-01", " a/b", " --lease-namespace=other"} {
		s.run("history" + arguments + flags)
	}
}
