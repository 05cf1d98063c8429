package analyze

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// churnLog is an hour in which each pod of one node fails ten times, 12 s apart.
func churnLog(pods int) []string {
	var lines []string
	for pod := range pods {
		began := time.Hour * time.Duration(pod) / time.Duration(pods)
		for try := range 10 {
			lines = append(lines, logAt(began+time.Duration(try)*12*time.Second, fmt.Sprintf(`E pod_workers.go:1] "Error syncing pod, skipping" `+
				`err="failed to \"CreatePodSandbox\" for \"job\" with CreatePodSandboxError: %s" pod="team-%d/job%dx" podUID="u-%[3]d"`, noAddress, pod%50, pod)))
		}
	}
	// A line's prefix has whole seconds, and its own stamp the rest.
	slices.Sort(lines)
	return lines
}

// Every Step allocates for each series that it is given, so the bytes allocated count the work on any machine.
func TestTenTimesThePodsTakeAtMostTwelveTimesTheWork(t *testing.T) {
	work := func(pods int) float64 {
		log := strings.Join(churnLog(pods), "")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		found := analyse(t, log).Findings
		runtime.ReadMemStats(&after)
		if len(found) != 1 || found[0].Lines != 10*pods {
			t.Fatalf("%d pods: got %+v", pods, found)
		}
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	work(10) // The first run also compiles the patterns.
	ratio := work(10_000) / work(1000)
	if t.Logf("the ratio is %.1f", ratio); ratio > 12 {
		t.Fail()
	}
}

func TestAFloodIsOneEpisodeInAnyOrder(t *testing.T) {
	const pods = 1500
	lines := churnLog(pods)
	// An outage that lasts to the end of the log is judged last, even where it is read first.
	for offset := 63 * time.Minute; offset <= 66*time.Minute; offset += 10 * time.Second {
		lines = append(lines, logAt(offset, noLease))
	}
	half := len(lines) / 2
	// Neither half of the log has enough of this one.
	for offset := 28 * time.Minute; offset <= 34*time.Minute; offset += 10 * time.Second {
		lines = append(lines, logAt(offset, mustEvict))
	}
	slices.Sort(lines)
	reversed := slices.Clone(lines)
	slices.Reverse(reversed)
	for order, log := range map[string][]string{"oldest first": lines, "newest first": reversed, "rotated": slices.Concat(lines[half:], lines[:half])} {
		report := analyse(t, strings.Join(log, ""))
		if outline(report) != "problem SandboxFailing NodeUnderPressure APIServerUnreachable" || report.Findings[0].Lines != 10*pods {
			t.Errorf("%s: got %s, with %s", order, outline(report), report.Findings[0].When())
		}
	}
}

func TestALongLogOfPodsThatFailByTheirOwnFaultIsNoProblemInEitherOrder(t *testing.T) {
	const own = `exec: \"nope\": executable file not found in $PATH`
	var lines []string
	for i := range 2400 {
		at, pod := time.Duration(i)*6*time.Second, i/4
		lines = append(lines, logAt(at, `E log.go:1] "StartContainer from runtime service failed" err="OCI runtime create failed: exit status 1"`),
			logAt(at, fmt.Sprintf(`E pod_workers.go:1] "Error syncing pod, skipping" `+
				`err="failed to \"StartContainer\" for \"c\" with RunContainerError: %s" pod="shop/job%dx" podUID="u-%[2]d"`, own, pod)))
	}
	for _, order := range []string{"oldest first", "newest first"} {
		if got := outline(analyse(t, strings.Join(lines, ""))); got != "ok" {
			t.Errorf("%s: got %s", order, got)
		}
		slices.Reverse(lines)
	}
}
