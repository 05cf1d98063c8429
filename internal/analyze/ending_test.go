package analyze

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func lineAt(second int, severity, body string) string {
	stamp := time.Date(2026, 1, 2, 10, 0, second, 0, time.UTC)
	return stamp.Format("Jan 02 15:04:05 w1 kubelet[7]: ") + severity + stamp.Format("0102 15:04:05.000000 7 kubelet.go:1] ") + body + "\n"
}

// sandboxesFail gives five minutes of three workloads' errors.
func sandboxesFail(from int, cause string) (log string) {
	for second := from; second <= from+300; second += 60 {
		for i, name := range []string{"web", "db", "cart"} {
			log += lineAt(second, "E", fmt.Sprintf(`"Error syncing pod, skipping" err="failed to \"CreatePodSandbox\" with CreatePodSandboxError: `+
				`failed to setup network for sandbox: %s" pod="shop/%s-x7k2p" podUID="%d%s"`, cause, name, i, uid[1:]))
		}
	}
	return log
}

func podsStart(second int, pods ...string) (log string) {
	for _, pod := range pods {
		log += lineAt(second, "I", `"Observed pod startup duration" pod="`+pod+`" podStartSLOduration=2.1`)
	}
	return log
}

const tokenRefused = "error getting ClusterInformation: connection is unauthorized: Unauthorized"

func TestAnEpisodeHasEndedOnlyIfTheLogShowsARecovery(t *testing.T) {
	failing, later := sandboxesFail(0, tokenRefused), lineAt(3600, "I", `"SyncLoop UPDATE"`)
	recovered := podsStart(330, "shop/web-x7k2p", "shop/db-x7k2p", "shop/cart-x7k2p")
	var runtimeDown, chatter string
	for second := 0; second <= 300; second += 5 {
		runtimeDown += lineAt(second, "E", `"Skipping pod synchronization" err="container runtime is down"`)
	}
	for second := 400; second < 20_000; second += 2 {
		chatter += podsStart(second, fmt.Sprint("jobs/job", second%500, "a"))
	}
	for name, c := range map[string]struct{ log, want string }{
		"the stuck pods start":        {failing + recovered, "10:05:30"},
		"their replacements start":    {failing + podsStart(340, "shop/web-b2b2b", "shop/db-b2b2b", "shop/cart-b2b2b"), "10:05:40"},
		"one starts, and errors stop": {failing + podsStart(330, "shop/web-x7k2p") + later, "10:05:30"},
		"one starts as the log ends":  {failing + podsStart(330, "shop/web-x7k2p"), ""},
		"the errors only stop":        {failing + later + lineAt(7200, "I", `"SyncLoop UPDATE"`), ""},
		"another workload starts":     {failing + podsStart(330, "kube-system/calico-node-x7k2p") + later, ""},
		"they had started before":     {podsStart(-60, "shop/web-x7k2p", "shop/db-x7k2p", "shop/cart-x7k2p") + failing + later, ""},
		"it comes again":              {failing + recovered + sandboxesFail(1200, tokenRefused), "10:05:30,"},
		"thousands of other starts":   {failing + chatter + strings.ReplaceAll(recovered, "10:05:30", "16:00:00"), "16:00:00"},
		"a frequent line stops":       {runtimeDown + lineAt(400, "I", `"SyncLoop UPDATE"`) + later, "10:06:40"},
		"and the kubelet does too":    {runtimeDown + later, ""},
		"an old kubelet's pod starts": {
			lineAt(0, "E", strings.SplitN(strings.TrimSpace(fault("10:00:00")), "] ", 2)[1]) +
				lineAt(20, "I", `SyncLoop (PLEG): "web_shop(`+uid+`)", event: &pleg.PodLifecycleEvent{Type:"ContainerStarted"}`) + later, "10:00:20",
		},
	} {
		newestFirst := slices.Collect(strings.Lines(c.log))
		slices.Reverse(newestFirst)
		for _, log := range []string{c.log, strings.Join(newestFirst, "")} {
			r := analyse(t, log)
			var ends []string
			for _, f := range r.Findings {
				ends = append(ends, strings.TrimPrefix(f.EndedBy, "Jan 02 "))
				if f.Ended != (f.EndedBy != "") || f.Ended != strings.Contains(f.Message, "It has ended") || f.Ended == strings.Contains(f.When(), "not seen to end") {
					t.Errorf("%s: its parts disagree: %+v", name, f)
				}
			}
			if got := strings.Join(ends, ","); got != c.want || r.Verdict != Problem {
				t.Errorf("%s: got %q and %q, want %q", name, got, r.Summary, c.want)
			}
		}
	}
}

func TestAnEndedEpisodeIsToldInThePastWithTheAdviceForItsCause(t *testing.T) {
	r := analyse(t, sandboxesFail(0, tokenRefused)+podsStart(330, "shop/web-x7k2p", "shop/db-x7k2p", "shop/cart-x7k2p")+
		sandboxesFail(1200, "no IP addresses available in range set"))
	if len(r.Findings) != 2 || !strings.HasSuffix(r.Summary, " 1 of them has ended.") {
		t.Fatalf("got %s %s", r.Summary, summary(r))
	}
	for i, want := range []struct{ message, advice string }{
		{"The runtime could not make pod sandboxes: the API server refused the network plugin. Stuck then:", "Replace the network plugin's pod"},
		{"The runtime cannot make pod sandboxes: the pod network has no free address. Stuck:", "Look for leaked addresses"},
	} {
		if f := r.Findings[i]; !strings.HasPrefix(f.Message, want.message) || !strings.HasPrefix(f.Advice, want.advice) {
			t.Errorf("got %q and %q, want %+v", f.Message, f.Advice, want)
		}
	}
}
