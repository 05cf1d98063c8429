package analyze

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// everyMinute repeats journal lines for so many minutes. In each, %s stands for the kubelet's header.
func everyMinute(minutes int, lines ...string) (log string) {
	for minute := range minutes {
		for _, line := range lines {
			log += fmt.Sprintf("Jan 02 03:%02d:00 n1 ", minute) + strings.Replace(line, "%s", fmt.Sprintf("E0102 03:%02d:00.000000 7 x.go:1]", minute), 1) + "\n"
		}
	}
	return "Jan 02 03:00:00 n1 kubelet[7]: " + healthy + log
}

func probesOf(workloads int, form string) (lines []string) {
	for _, name := range []string{"web", "db", "mail"}[:workloads] {
		lines = append(lines, "kubelet[7]: %s "+strings.ReplaceAll(form, "NAME", name))
	}
	return lines
}

func TestWhatAJournalShowsOfRunningPods(t *testing.T) {
	failed := func(output string) string {
		return fmt.Sprintf(`"Probe failed" probeType="Readiness" pod="shop/NAME" output=%q`, output)
	}
	errored := func(err string) string {
		return fmt.Sprintf(`"Probe errored" err=%q pod="shop/NAME"`, "rpc error: code = Unknown desc = "+err)
	}
	crash := func(namespace, backOff string) []string {
		return probesOf(1, `"Error syncing pod, skipping" err="failed to \"StartContainer\" for \"c\" with CrashLoopBackOff: \"back-off `+
			backOff+` restarting failed container=c\"" pod="`+namespace+`/NAME"`)
	}
	const (
		dial      = `Get "http://10.0.1.2:80/": dial tcp 10.0.1.2:80: connect: `
		tableFull = "kernel: nf_conntrack: nf_conntrack: table full, dropping packet"
		noRules   = `kube-proxy[9]: %s "Failed to execute iptables-restore" err="exit status 2"`
	)
	noRoute, slow := failed(dial+"no route to host"), failed(`Get "http://10.0.1.2:80/": context deadline exceeded (Client.Timeout exceeded while awaiting headers)`)
	for name, c := range map[string]struct {
		minutes int
		lines   []string
		want    string
	}{
		"no route":                 {5, probesOf(2, noRoute), "PodsUnreachable"},
		"no route, for one":        {30, probesOf(1, noRoute), ""},
		"no route, for a moment":   {2, probesOf(3, noRoute), ""},
		"refused":                  {30, probesOf(3, failed(dial+"connection refused")), ""},
		"404":                      {30, probesOf(3, failed("HTTP probe failed with statuscode: 404")), ""},
		"a command that fails":     {30, probesOf(3, failed("wget: can't connect to remote host: No route to host")), ""},
		"two slow workloads":       {30, probesOf(2, slow), ""},
		"three":                    {5, probesOf(3, slow), "ProbesFailing"},
		"exec is broken":           {5, probesOf(2, errored("failed to exec in container: OCI runtime exec failed: unknown")), "ProbesFailing"},
		"a wrong command":          {30, probesOf(3, errored(`OCI runtime exec failed: exec: "/none": no such file or directory`)), ""},
		"containers that end":      {30, probesOf(3, errored("failed to exec in container: container is in CONTAINER_EXITED state")), ""},
		"a full table":             {5, append(probesOf(3, slow), tableFull), "NetworkTableFull ProbesFailing<NetworkTableFull"},
		"one burst":                {1, []string{tableFull}, ""},
		"too many neighbours":      {5, []string{"kernel: neighbour: arp_cache: neighbor table overflow!"}, "NetworkTableFull"},
		"a pod that says so":       {30, []string{"web[9]: nf_conntrack: table full, dropping packet"}, ""},
		"kube-proxy cannot write":  {5, []string{noRules}, "ServicesUnreachable"},
		"kube-proxy fails once":    {1, []string{noRules}, ""},
		"a system pod crashes":     {5, crash("kube-system", "5m0s"), "SystemPodCrashLooping"},
		"it restarts as it starts": {5, crash("kube-system", "10s"), ""},
		"a tenant's crashes":       {30, crash("shop", "5m0s"), ""},
		"no route, on kubelet 1.20": {5, append(
			probesOf(1, `Readiness probe for "web_shop(`+uid+`):c" failed (failure): `+dial+"no route to host"),
			probesOf(1, `Readiness probe for "db_shop(2`+uid[1:]+`):c" failed (failure): `+dial+"no route to host")...), "PodsUnreachable"},
	} {
		var got []string
		for _, f := range analyse(t, everyMinute(c.minutes, c.lines...)).Findings {
			if got = append(got, strings.TrimSuffix(string(f.Reason+"<"+f.Cause), "<")); f.Lines == 0 || len(f.Evidence) == 0 || f.Basis.Tested() {
				t.Errorf("%s: got %+v", name, f)
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAQuietLogDoesNotClearANodeThatKubernetesComplainsOf(t *testing.T) {
	const times = "   Tue, 01 Jan 2030 00:10:00 +0000   Tue, 01 Jan 2030 00:00:00 +0000   "
	for name, node := range map[string]string{
		"YAML":     listInYAML("Node", strings.Replace(savedNode("n1", 20), "conditions: [", `conditions: [{type: NetworkUnavailable, status: "True"}, `, 1)),
		"describe": "Name: n1\nRoles: <none>\nConditions:\n  NetworkUnavailable   True" + times + "NoRoute   No route\n  Ready   True" + times + "KubeletReady   ready\n",
	} {
		r := analysePaths(t, folder(t, map[string]string{"node.txt": node, "kubelet.log": everyMinute(0)}))
		if r.Verdict != Unknown || !slices.Contains(r.Doubts, "Kubernetes says that n1 has NetworkUnavailable") {
			t.Errorf("%s: it is %s, with the doubts %q", name, r.Verdict, r.Doubts)
		}
	}
}
