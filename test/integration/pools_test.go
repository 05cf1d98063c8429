//go:build linux

package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/kube/slots"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/rollout"
	"github.com/nodeagent/nodeagent/test/lab"
)

// wants asks for a taint, in a fleet whose pool gpu may have two, and each zone one.
func (m *member) wants(api quarantine.Taints, limit int, want string) {
	t := m.fleet.t
	t.Helper()
	node, err := m.fleet.NodeNamed(m.name).GetNode(t.Context())
	m.fleet.check(err)
	pool := rollout.Pools{{Name: "gpu", Selector: "gpu", MaxNodes: 2}}.For(node.Labels, []quarantine.LabelCap{{Label: "zone", MaxNodes: 1}})
	err = api.Taint(t.Context(), quarantine.Command{Task: quarantine.Taint, Reason: "A", Cap: limit, Groups: pool.Groups})
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Fatalf("%s got %v, and should get %q", m.name, err, want)
	}
}

func TestPoolsAndZonesHaveCapsAndDryRunsCountEachOther(t *testing.T) {
	f := &smallFleet{site: newSite(t, "QUARANTINE=on", "REPAIR=on")}
	agents := map[string]*member{}
	for name, label := range map[string]string{"a1": "zone=a", "a2": "zone=a", "a3": "zone=a", "b1": "zone=b", "b2": "zone=b", "g1": "gpu=x", "g2": "gpu=x"} {
		f.addWorker(name)
		if f.kubectl("label", "node", name, label); label == "gpu=x" {
			f.kubectl("taint", "node", name, "gpu=x:NoSchedule")
		}
		agents[name] = f.startAgent(name)
	}
	real := func(name string, limit int, want string) { t.Helper(); agents[name].wants(agents[name], limit, want) }
	dry := func(name string, limit int, want string) {
		t.Helper()
		agents[name].wants(agents[name].DryRun(), limit, want)
	}

	real("a1", 10, "")
	real("a2", 10, "the cap of 1 node for zone=a is reached, by a1")
	real("g1", 10, "")
	real("g2", 10, "in the pool gpu, no other node can take")
	f.shows("a1 g1", "a1 g1")

	dry("a2", 10, "the cap of 1 node for zone=a is reached, by a1")
	dry("b1", 2, "the fleet's cap of 2 nodes is reached")
	agents["a1"].release()
	dry("b1", 2, "")
	dry("a2", 2, "the fleet's cap of 2 nodes is reached")
	dry("b2", 10, "the cap of 1 node for zone=b is reached, by b1")
	f.shows("g1", "b1 g1")
	real("a2", 2, "")
	f.check(agents["b1"].DryRun().Release(t.Context()))
	f.shows("a2 g1", "a2 g1")

	repair := func(name string) *slots.Repair {
		return slots.NewRepair(f.clientFor(name, f.tokenOn(name)), lab.AgentNamespace)
	}
	f.check(repair("a1").TakeDry(t.Context(), 1, false, time.Minute))
	if _, full := errors.AsType[*restart.NoSlotError](repair("a2").TakeDry(t.Context(), 1, false, time.Minute)); !full {
		t.Error("two dry runs have the one repair slot")
	}
	f.check(repair("a2").Take(t.Context(), 1, false))
	if _, full := errors.AsType[*restart.NoSlotError](repair("a3").TakeDry(t.Context(), 2, false, time.Minute)); !full {
		t.Error("a dry run does not count a real repair")
	}
	if printed := f.run(1, "status", "--output=json"); strings.Contains(printed, "dry-run") {
		t.Errorf("status shows a dry run's slot as a real one:\n%s", printed)
	}
}

func TestADryRunMayTakeOnlyItsOwnSlots(t *testing.T) {
	s := newBareCluster(t)
	s.check(s.Cluster.MakeDeploy(t.Context(), "QUARANTINE=dry-run", "CONFINEMENT=off"))
	agent := s.agentOnItsNode()
	slot := func(name string) string { return "{metadata: {name: " + name + "}, spec: {holderIdentity: node1}}" }
	agent.awaitReply("PUT", agentLeases+"/dry-run-quarantine-99", slot("dry-run-quarantine-99"), "201")
	agent.expect("PUT", agentLeases+"/quarantine-0", slot("quarantine-0"), "403")
	agent.expect("POST", agentLeases, slot("quarantine-0"), "403")
	agent.expect("PATCH", nodePath, "{spec: {unschedulable: true}}", "403")
	contains(t, s.run(0, "cleanup"), "Removed the lease dry-run-quarantine-99")
}

func TestTheAlertsLinkToYourOwnCopyOfTheRunbooks(t *testing.T) {
	const url = "https://git.example/ops/docs"
	fromMake, makeErr := makeWith(t, "manifests", "WITH=monitoring", "RUNBOOK_URL="+url+"/")
	fromHelm, helmErr := chartWith(t, "{monitoring: true, runbookURL: '"+url+"'}")
	if diff := diffManifests(t, fromMake, fromHelm); errors.Join(makeErr, helmErr) != nil || diff != "" || strings.Contains(fromMake, "github.com") {
		t.Error(makeErr, helmErr, diff)
	}
	contains(t, fromMake, url+"/alerts.md#nodehandedover")
}
