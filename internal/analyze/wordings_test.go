package analyze

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeagent/nodeagent/internal/catalog"
)

// forPods fills a format with a minute, a pod's name and its UID, for three unrelated pods.
func forPods(format string, minute int) (text string) {
	for i, name := range []string{"web", "db", "mail"} {
		text += fmt.Sprintf(format, minute, name, fmt.Sprintf("0000000%d-0000-0000-0000-000000000000", i))
	}
	return text
}

func tells(r Report, reason catalog.Reason) bool {
	return slices.ContainsFunc(slices.Concat(r.Findings, r.Notices), func(f Finding) bool { return f.Reason == reason })
}

func TestAPluginsRefusalsAreCountedAcrossPods(t *testing.T) {
	const refusal = "Allocate failed due to device plugin GetPreferredAllocation rpc failed with err: the card is lost"
	for name, format := range map[string]string{
		"log": `I0102 03:%02d:00.000000 7 kubelet.go:1] "Pod admission denied" pod="shop/%s" podUID=%q message="` + refusal + "\"\n",
		"events": "---\napiVersion: v1\nkind: Event\nlastTimestamp: 2030-01-02T03:%02d:00Z\nmetadata: {name: %s, namespace: shop}\n" +
			"involvedObject: {kind: Pod, namespace: shop, name: %[2]s, uid: %[3]q}\nsource: {component: kubelet, host: n1}\n" +
			"type: Warning\nreason: UnexpectedAdmissionError\nmessage: '" + refusal + "'\n",
	} {
		if r := analyse(t, forPods(format, 4)); !tells(r, catalog.DevicesFailing) || tells(r, catalog.PodRejected) {
			t.Errorf("%s: got %s", name, summary(r))
		}
	}
}

func TestAMountsErrorReadsTheSameOnOneLineAndOnSeveral(t *testing.T) {
	const opening = `E0102 03:%02d:00.000000 7 nestedpendingoperations.go:1] MountVolume.SetUp failed for volume "data" ` +
		`(UniqueName: "a") pod %q (UID: %q) : mount failed: exit status 32`
	for output, stuck := range map[string]bool{
		"":                                    true,
		" the helper has crashed":             true,
		" mount.nfs: Connection timed out":    false,
		" mount.nfs: access denied by server": false,
		` Failed to resolve "files.example"`:  false,
	} {
		for _, between := range []string{" ", "\n"} {
			parts := []string{opening, "Mounting command: mount", "Mounting arguments: -t nfs a:/b /c", "Output:" + output + "\n"}
			var log string
			for minute := range 8 {
				log += forPods(strings.Join(parts, between), minute)
			}
			if r := analyse(t, log); tells(r, catalog.MountsStuck) != stuck {
				t.Errorf("%q, joined by %q: got %s", output, between, summary(r))
			}
		}
	}
}

func TestOneSlowTryAtStoppingTheCanaryIsNoProblem(t *testing.T) {
	const (
		pod       = ` pod="nodeagent-canary/n1" podUID="00000001-0000-0000-0000-000000000000"` + "\n"
		cause     = `rpc error: code = Unknown desc = failed to kill container 12ab: ttrpc: closed: unknown`
		notKilled = `E0102 03:04:%02d.000000 7 kuberuntime_container.go:1] "Kill container failed" err="` + cause + `"` + pod
		notSynced = `E0102 03:04:%02d.000000 7 pod_workers.go:1] "Error syncing pod, skipping" ` +
			`err="failed to \"KillContainer\" for \"canary\" with KillContainerError: \"` + cause + `\""` + pod
	)
	log := fmt.Sprintf(notKilled+notSynced, 0, 13)
	if r := analyse(t, log); tells(r, catalog.PodsNotStopping) {
		t.Errorf("one try: got %s", summary(r))
	}
	r := analyse(t, log+fmt.Sprintf(notKilled+notSynced, 24, 37))
	if !tells(r, catalog.PodsNotStopping) || !strings.Contains(r.Findings[0].Message, "The canary cannot stop") {
		t.Errorf("two tries: got %+v", r.Findings)
	}
}
