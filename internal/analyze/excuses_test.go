package analyze

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A failure is a pod's error, and the runtime's call that gave it, if one did.
type failure struct{ call, sync, err string }

func inSandbox(err string) failure {
	return failure{"RunPodSandbox", `failed to "CreatePodSandbox" for "web" with CreatePodSandboxError: %q`, err}
}

func inContainer(err string) failure {
	return failure{"CreateContainer in sandbox", `failed to "StartContainer" for "main" with CreateContainerError: %q`, err}
}

func inVolume(err string) failure {
	return failure{"", `MountVolume.SetUp failed for volume "data" : %s`, err}
}

// failingLog is five minutes in which a workload of its own namespace fails in each way.
func failingLog(failures ...failure) string {
	var log strings.Builder
	for at := time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC); at.Minute() < 5; at = at.Add(12 * time.Second) {
		header := at.Format("E0102 15:04:05.000000") + " 7 a.go:1] "
		for i, f := range failures {
			if f.call != "" {
				fmt.Fprintf(&log, "%s\"%s from runtime service failed\" err=%q\n", header, f.call, f.err)
			}
			fmt.Fprintf(&log, "%s\"Error syncing pod, skipping\" err=%q pod=\"team-%d/web\" podUID=\"%08d-0000-4000-8000-000000000000\"\n",
				header, fmt.Sprintf(f.sync, f.err), i, i)
		}
	}
	return log.String()
}

func TestALogInWhichOnlyWorkloadsFailIsNoProblem(t *testing.T) {
	thrice := func(f failure) []failure { return slices.Repeat([]failure{f}, 3) }
	for name, failures := range map[string][]failure{
		"one in words that are not known": {inSandbox("runc create failed: procReady not received"), inContainer(`exec: "nope": not found`)},
		"tiny limits":                     thrice(inSandbox("can't get final child's PID from pipe: EOF")),
		"a profile":                       thrice(inContainer("failed to generate apparmor spec opts: apparmor is not supported")),
		"a subPath on containerd":         thrice(inContainer(`ImageVolumeMountFailed: failed to ensure image subpath "a" in "/run/b": no such file`)),
		"a subPath on CRI-O":              thrice(inContainer(`ImageVolumeMountFailed: sub path "a" does not exist in image volume "b"`)),
		"a certificate":                   thrice(inVolume("credential bundle is not issued yet")),
		"a denied certificate":            thrice(inVolume(`PodCertificateRequest was permanently denied: message="read-only file system"`)),
		"a trust bundle":                  thrice(inVolume("combination of signerName and labelSelector matched zero ClusterTrustBundles")),
		"a claim":                         thrice(inSandbox("ResourceClaim gpu: not allocated")),
		"sixty missing Secrets":           slices.Repeat([]failure{inVolume(`secret "a" not found`)}, 60),
	} {
		if report := analyse(t, failingLog(failures...)); report.Verdict != OK || len(report.Notices) > 0 {
			t.Errorf("%s: %s %s", name, report.Summary, summary(report))
		}
	}
}

func TestAWordingThatManyWorkloadsShareIsNoAllClear(t *testing.T) {
	for want, f := range map[catalog.Reason]failure{
		catalog.SandboxFailing:        inSandbox("read init-p: connection reset by peer"),
		catalog.MountsStuck:           inVolume("failed to sync configmap cache: timed out waiting for the condition"),
		catalog.ContainerStartFailing: inContainer("ImageVolumeMountFailed: failed to mount image volume component"),
	} {
		report := analyse(t, failingLog(slices.Repeat([]failure{f}, 60)...))
		if len(report.Findings) != 1 {
			t.Fatalf("%s: %s", want, report.Summary)
		}
		got := report.Findings[0]
		if got.Reason != want || len(got.Pods) != 60 || len(got.Quotes) == 0 || got.Basis != evidence.OnLog || !strings.Contains(got.Message, "Untested") {
			t.Errorf("got %+v", got)
		}
	}
}
