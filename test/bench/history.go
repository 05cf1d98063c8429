//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/kube/records"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/remedy/witness"
)

// history reads a made-up cluster in which every node has had one incident, and one in which every node's history is full.
func (b *bench) history(ctx context.Context) error {
	for _, incidents := range []int{1, history.MostRecords} {
		stored := madeUpHistory(incidents)
		server, err := b.Serve(ctx, bigCluster{history: stored})
		if err != nil {
			return err
		}
		for _, output := range []string{"text", "wide", "json"} {
			spent, err := b.spend(ctx, "sh", "-c", `exec "$0" history --kubeconfig=/dev/null --server="$1" --output="$2" >/dev/null`, b.agentPath, server, output)
			if err != nil {
				return err
			}
			compare(fmt.Sprintf("history of %d incidents, %s: peak MB", bigNodes*len(stored.Keys()), output), spent.peakMB, 0, 0)
			compare("  s, with making the cluster up", spent.wall, 0, 0)
		}
	}
	return nil
}

func madeUpHistory(incidents int) (stored history.Stored) {
	var journal history.Journal
	words := strings.Repeat("words ", 30)
	f := engine.Finding{
		Reason: catalog.SandboxFailing, Condition: catalog.KubeletSyncProblem, Basis: evidence.OnCanary,
		Message: words + words, Evidence: []string{words + "1", words + "2"}, Pods: []string{"shop/web-5d8f7c9b6d-abcde", "shop/db-0"},
	}
	for i := incidents; i > 0; i-- {
		now := time.Now().Add(-time.Duration(i) * 12 * time.Hour)
		journal.Observe(&evidence.Evidence{Now: now}, &engine.Diagnosis{Findings: []engine.Finding{f}}, history.Node{Pool: "workers"})
		for _, e := range []remedy.Event{
			{Step: canary.StepFailed}, {Step: witness.StepPassed}, {Step: quarantine.StepTainted}, {Step: quarantine.StepMoved},
			{Step: restart.StepStarted, Action: catalog.RestartRuntime}, {Step: restart.StepCured}, {Step: quarantine.StepLifted},
		} {
			e.Reason, e.Time, e.Message = f.Reason, now, words
			journal.Note(e)
		}
		journal.Observe(&evidence.Evidence{Now: now.Add(2 * time.Minute)}, &engine.Diagnosis{}, history.Node{})
		stored = journal.Merge(stored, now)
	}
	return stored
}

func (c bigCluster) configMap(i int) corev1.ConfigMap {
	return *records.Object(bigNode(i).Name, c.history, time.Now())
}
