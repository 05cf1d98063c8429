package analyze

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logformat"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// These are lines from their severity on, with no stamp.
const (
	noNetwork      = `E kubelet.go:1] "Container runtime network not ready" networkReady="NetworkReady=false reason:NetworkPluginNotReady"`
	cannotRegister = `E kubelet_node_status.go:1] "Unable to register node with API server" err="Unauthorized" node="n1"`
	noLease        = `E controller.go:1] "Failed to ensure lease exists, will retry" err="dial tcp 10.0.0.1:6443: i/o timeout"`
	mustEvict      = `I eviction_manager.go:1] "Eviction manager: must evict pod(s) to reclaim" resourceName="ephemeral-storage"`
	death          = `E run.go:1] "command failed" err="failed to run Kubelet: the flux is reversed"`
	registered     = `I kubelet_node_status.go:1] "Successfully registered node" node="n1"`
	routine        = `I kubelet.go:1] "SyncLoop (PLEG): event for pod"`
)

func unheardOf(pod string) string {
	return `E pod_workers.go:1] "Error syncing pod, skipping" err="the flux of ` + pod + ` is reversed at 0x1f" pod="shop/` + pod + `"`
}

func logAt(offset time.Duration, line string) string {
	at := storeTime.Add(offset)
	return at.Format(time.Stamp) + " n1 kubelet[7]: " + line[:1] + at.Format("0102 15:04:05.000000") + " 7" + line[1:] + "\n"
}

func every(step, lasting time.Duration, lines ...string) (log string) {
	for offset := time.Duration(0); offset <= lasting; offset += step {
		for _, line := range lines {
			log += logAt(offset, line)
		}
	}
	return log
}

func outline(r Report) string {
	s := string(r.Verdict)
	for _, f := range slices.Concat(r.Findings, r.Notices) {
		s += " " + string(f.Reason)
	}
	return s
}

func TestTroubleWithNoKnownFaultIsNoAllClear(t *testing.T) {
	const step = 5 * time.Second
	later := logAt(time.Hour, routine)
	refused := `E log.go:1] "StartContainer from runtime service failed" err="OCI runtime create failed: the flux is reversed"`
	probe := `I prober.go:1] "Probe failed" output="Unable to register node with API server"`
	for name, c := range map[string]struct{ log, want string }{
		"no network for an hour":   {every(step, 54*time.Minute, noNetwork) + later, "problem NodeNotReady"},
		"no network to the end":    {every(step, 2*time.Minute, noNetwork), "problem NodeNotReady"},
		"a short log":              {every(step, 20*time.Second, noNetwork), "unknown NodeNotReady"},
		"a start":                  {every(step, time.Minute, noNetwork, cannotRegister, noLease) + later, "ok"},
		"a slow start":             {every(step, 3*time.Minute, noNetwork) + later, "ok NodeNotReady"},
		"registered at last":       {every(step, time.Minute, cannotRegister, noLease) + logAt(61*time.Second, registered), "ok"},
		"never registered":         {every(step, 9*time.Minute, cannotRegister, noLease, noNetwork), "problem NodeNotRegistered"},
		"cut off":                  {every(step, 9*time.Minute, noLease) + later, "problem APIServerUnreachable"},
		"under pressure":           {every(2*step, 9*time.Minute, mustEvict) + later, "problem NodeUnderPressure"},
		"one greedy pod":           {every(2*step, time.Minute, mustEvict) + later, "ok"},
		"a death at the end":       {logAt(-time.Hour, routine) + logAt(0, death), "unknown KubeletDied"},
		"a death, and a new start": {logAt(0, death) + later, "ok"},
		"death after death":        {every(2*step, time.Minute, death), "problem KubeletCrashLooping"},
		"a death with no header":   {"Jan 02 03:04:05 n1 kubelet: Error: failed to parse kubelet flag: unknown flag: --a\n", "unknown KubeletDied"},
		"a blip every few minutes": {every(3*time.Minute, 50*time.Minute, noLease, noLease) + later, "ok"},
		"a pod's words":            {every(step, 9*time.Minute, probe), "ok"},

		"known, but with no pod to name": {every(15*time.Second, 45*time.Second, refused), "unknown KubeletErrorsRecur"},
		"unknown and widespread":         {every(step, 4*time.Minute, unheardOf("web"), unheardOf("db"), unheardOf("mail")), "unknown UnknownErrors"},
		"unknown and brief":              {every(step, time.Minute, unheardOf("web"), unheardOf("db"), unheardOf("mail")), "ok"},
		"unknown in one workload":        {every(step, 20*time.Minute, unheardOf("web-0"), unheardOf("web-1"), unheardOf("web-2")), "ok"},
		"unknown in no pod":              {every(step, 20*time.Minute, `E kubelet.go:1] "The flux is reversed"`), "ok UnknownErrors"},
		"unknown beside a cause":         {every(step, 9*time.Minute, noLease, unheardOf("web"), unheardOf("db"), unheardOf("mail")), "problem APIServerUnreachable"},
	} {
		lines := slices.Collect(strings.Lines(c.log))
		for _, order := range []string{"oldest first", "newest first"} {
			if got := outline(analyse(t, strings.Join(lines, ""))); got != c.want {
				t.Errorf("%s, %s: got %q, want %q", name, order, got, c.want)
			}
			slices.Reverse(lines)
		}
	}
}

func TestALastingErrorThatNamesNoPodSaysWhatIsMissing(t *testing.T) {
	refused := `E log.go:1] "StopPodSandbox from runtime service failed" err="the flux is reversed" podSandboxID="12ab"`
	report := analyse(t, every(15*time.Second, time.Hour, refused))
	if report.Verdict != Unknown || !strings.HasSuffix(report.Summary, "recur on n1, but the log does not show whose pods they hit.") {
		t.Errorf("got %s: %s", report.Verdict, report.Summary)
	}
}

func TestAnUnknownErrorIsQuotedAmongManyOthers(t *testing.T) {
	var log string
	for i := range 1500 {
		log += logAt(0, unheardOf(fmt.Sprintf("job%d", i)))
	}
	report := analyse(t, log+every(10*time.Second, 4*time.Minute, unheardOf("web"), unheardOf("db"), unheardOf("mail")))
	if n := report.Notices; len(n) != 1 || fmt.Sprint(n[0].Pods) != "[shop/db shop/mail shop/web]" || !strings.Contains(n[0].Evidence[0], "the flux of") {
		t.Errorf("got %+v", n)
	}
}

func TestAnErrorThatARuleNamesIsNotUnknown(t *testing.T) {
	log := every(10*time.Second, 4*time.Minute, unheardOf("web"), unheardOf("db"), unheardOf("mail"))
	for condition, want := range map[evidence.Condition]string{"FluxProblem": "problem FluxReversed", "": "unknown UnknownErrors FluxReversed"} {
		settings := engine.DefaultSettings()
		settings.Rules = []logmatch.Rule{{ClearAfter: time.Minute, Reason: "FluxReversed", Condition: condition, Pattern: regexp.MustCompile("is reversed")}}
		a := New(settings, Options{})
		if err := a.Read(t.Context(), strings.NewReader(log), "-"); err != nil {
			t.Fatal(err)
		}
		if got := outline(a.Report()); got != want {
			t.Errorf("with the condition %q: got %s", condition, got)
		}
	}
}

func TestWithoutAKubeletsLinesItCannotTell(t *testing.T) {
	const empty = "-- No entries --\n"
	for want, files := range map[string]map[string]string{
		"holds no line of a kubelet's":    {"kubelet.log": empty, "messages": "Jan 02 03:04:05 n1 systemd[1]: kubelet.service: Main process exited, code=exited, status=1/FAILURE\n"},
		"the input holds no line":         {"containerd.log": `time="2024-01-02T03:04:05Z" level=info msg="serving..."` + "\n"},
		"no line from the kubelet of n2:": {"nodes/n1/n1_logs_kubelet": healthy, "nodes/n2/n2_logs_kubelet.gz": gzipped(empty)},
	} {
		if report := analysePaths(t, folder(t, files)); report.Verdict != Unknown || !strings.Contains(report.Summary, want) {
			t.Errorf("got %s, want %s", report.Summary, want)
		}
	}
}

func onHost(host, log string) string { return prefixed("Jan 02 03:04:05 "+host+" kubelet[7]: ", log) }

func TestNamesAndRepeats(t *testing.T) {
	const found = " DelegationMismatch [shop/web] "
	first, second := fault("03:04:05"), fault("03:04:17")
	for name, c := range map[string]struct {
		a, b, want string
		lines      int
	}{
		"a copy":                {onHost("n1", plainLog()), onHost("n1", plainLog()), "n1" + found + "2;", 3},
		"an overlap":            {onHost("n1", healthy+first), onHost("N1", first+second), "n1" + found + "2;", 3},
		"repeats in one file":   {onHost("n1", first+first+first), onHost("n1", first), "n1" + found + "3;", 3},
		"a short and long name": {onHost("n1", first), onHost("n1.example.org", first+second), "n1.example.org" + found + "2;", 2},
		"a log with no name":    {plainLog(), onHost("n1", first), "n1" + found + "2;", 3},
		"two domains":           {onHost("n1.a.org", first), onHost("n1.b.org", first), "n1.a.org" + found + "1;n1.b.org" + found + "1;", 2},
		"two addresses":         {onHost("10.0.0.1", first), onHost("10.0.0.2", first), "10.0.0.1" + found + "1;10.0.0.2" + found + "1;", 2},
		"a name that fits two": {
			onHost("n1", second), onHost("n1.a.org", first) + onHost("n1.b.org", healthy), "n1" + found + "1;n1.a.org" + found + "1;", 3,
		},
	} {
		dir := folder(t, map[string]string{"a": c.a, "b": c.b})
		a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
		for _, paths := range [][]string{{a, b}, {b, a}, {dir}, {dir, a}} {
			if report := analysePaths(t, paths...); !strings.EqualFold(summary(report), c.want) || report.KubeletLines != c.lines {
				t.Errorf("%s, %v: got %q from %d lines", name, paths, summary(report), report.KubeletLines)
			}
		}
	}
}

func TestOptions(t *testing.T) {
	log := "2024-01-02T03:04:05+01:00 n1.example.org kubelet[7]: " + fault("03:04:05") +
		"Jan 02 09:00:00 n2 kubelet[7]: " + fault("09:00:00") + "Dec 31 23:00:00 n3 kubelet[7]: " + healthy
	for _, c := range []struct{ since, until, nodes, want string }{
		{want: "problem n1.example.org n2"},
		{nodes: "N1", want: "problem n1.example.org"},
		{nodes: "n2.example.org n3", want: "problem n2"},
		{nodes: "n3", want: "ok"},
		{nodes: "n1.other.org", want: "unknown"},
		{nodes: "n3 n4", want: "unknown"},
		{since: "2024-01-02T02:04:05Z", want: "problem n1.example.org n2"},
		{since: "2024-01-02T02:04:06Z", want: "problem n2"},
		{since: "2024-01-02 03:04", until: "2024-01-02 03:04:05", want: "problem n1.example.org"},
		{since: "Jan 2 04:00", want: "problem n2"},
		{since: "Dec 31 22:00", until: "Jan 01 10:00:00", want: "ok"},
		{since: "2024-02-01", want: "unknown"},
		{since: "1h", nodes: "n1", want: "unknown"},
	} {
		options := Options{Nodes: strings.Fields(c.nodes)}
		for bound, value := range map[*Bound]string{&options.Since: c.since, &options.Until: c.until} {
			if value != "" && bound.Set(value) != nil {
				t.Fatal(value)
			}
		}
		report := analyseWith(t, options, log)
		got := string(report.Verdict)
		for _, f := range report.Findings {
			got += " " + f.Node
		}
		if got != c.want || options.Validate() != nil {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestTheJournalsHeadingTellsTheYear(t *testing.T) {
	heading := "-- Logs begin at Mon 2021-01-01 09:10:29 UTC, end at Tue 2021-01-02 10:13:48 UTC. --\n"
	if f := analyse(t, heading+onHost("n1", plainLog())).Findings; len(f) != 1 || f[0].span.first.Time.Year() != 2021 {
		t.Errorf("got %+v", f)
	}
}

const noAddress = `failed to setup network for sandbox \"1\": plugin type=\"bridge\" failed (add): no IP addresses available in range set`

func runtimeFailure(offset time.Duration, pod string) string {
	return fmt.Sprintf(`time=%q level=error msg="RunPodSandbox for &PodSandboxMetadata{Name:%s,Uid:u-%[2]s,Namespace:shop,Attempt:0,} failed, error" error="%s"`+"\n",
		storeTime.Add(offset).Format(time.RFC3339Nano), pod, noAddress)
}

func TestARuntimeThatKeepsDyingIsFoundInItsOwnLog(t *testing.T) {
	for _, words := range []string{`level=fatal msg="the flux is reversed"`, "panic: invalid freelist page", "containerd: failed to load TOML"} {
		for lasting, want := range map[time.Duration]string{0: "unknown", 5 * time.Minute: "problem RuntimeUnavailable"} {
			var log string
			for offset := time.Duration(0); offset <= lasting; offset += 5 * time.Second {
				log += storeTime.Add(offset).Format(time.Stamp) + " n1 containerd[5]: " + words + "\n"
			}
			if got := outline(analyse(t, log)); got != want {
				t.Errorf("%s, for %s: got %q, want %q", words, lasting, got, want)
			}
		}
	}
}

func TestARefusedNetworkPluginIsFoundWhereItFails(t *testing.T) {
	const refusal = "failed to destroy network for sandbox: error getting ClusterInformation: connection is unauthorized: Unauthorized"
	lines := []string{`E log.go:1] "StopPodSandbox from runtime service failed" err="` + refusal + `" podSandboxID="12ab"`}
	if got := outline(analyse(t, every(15*time.Second, 5*time.Minute, lines...))); got != "problem PodsNotStopping" {
		t.Errorf("with no pod to start: got %q", got)
	}
	for _, pod := range []string{"web", "db"} {
		const syncError = `E pod_workers.go:1] "Error syncing pod, skipping" err="failed to \"%s\" for \"u-%s\" with %[1]sError: %[3]s" ` +
			`pod="shop/%[2]s" podUID="u-%[2]s"`
		lines = append(lines, fmt.Sprintf(syncError, "CreatePodSandbox", pod, refusal), fmt.Sprintf(syncError, "KillPodSandbox", pod, refusal))
	}
	if got := outline(analyse(t, every(15*time.Second, 5*time.Minute, lines...))); got != "problem SandboxFailing" {
		t.Errorf("with pods that wait for their old sandboxes: got %q", got)
	}
}

func TestTheRuntimesLogAloneOrBesideTheKubelets(t *testing.T) {
	var runtime, named, kubelet, plain, inJSON string
	for offset := time.Duration(0); offset <= 4*time.Minute; offset += 15 * time.Second {
		for _, pod := range []string{"web", "db", "mail"} {
			line := logAt(offset, fmt.Sprintf(`E pod_workers.go:1] "Error syncing pod, skipping" `+
				`err="failed to \"CreatePodSandbox\" for \"%s_shop(u-%[1]s)\" with CreatePodSandboxError: %s" pod="shop/%[1]s" podUID="u-%[1]s"`, pod, noAddress))
			kubelet += line
			_, record, _ := strings.Cut(line, "]: ")
			plain += record
			runtime += runtimeFailure(offset, pod)
			inJSON += strings.NewReplacer(`time="`, `{"time":"`, ` level=error msg=`, `,"level":"error","msg":`, `" error="`, `","error":"`, "\n", "}\n").
				Replace(runtimeFailure(offset, pod))
			named += storeTime.Add(offset).Format(time.Stamp) + " n1 containerd[5]: " + runtimeFailure(offset, pod)
		}
	}
	const found = " SandboxFailing [shop/db shop/mail shop/web] "
	for name, c := range map[string]struct{ runtime, kubelet, want string }{
		"alone":            {runtime, "", found + "51;"},
		"alone, in JSON":   {inJSON, "", found + "51;"},
		"alone, by syslog": {named, "", "n1" + found + "51;"},
		"both by syslog":   {named, kubelet, "n1" + found + "102;"},
		"both plain":       {runtime, plain, found + "102;"},
		"one of each":      {runtime, kubelet, "n1" + found + "102;"},
	} {
		if got := summary(analysePaths(t, folder(t, map[string]string{"containerd.log": c.runtime, "kubelet.log": c.kubelet}))); got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
	// The runtime's log gives the year, and the kubelet's the earlier start.
	late := strings.Join(slices.Collect(strings.Lines(runtime))[24:], "")
	joined := analysePaths(t, folder(t, map[string]string{"containerd.log": late, "kubelet.log": plain})).Findings
	if len(joined) != 1 || joined[0].From != "2024-01-02T03:04:05Z" || len(joined[0].Quotes) < 2 {
		t.Errorf("got %+v", joined)
	}
}

func TestKernelLinesCountOnlyFromTheKernel(t *testing.T) {
	const line = "EXT4-fs (sda1): Remounting filesystem read-only\n"
	for file, want := range map[[2]string]int{
		{"messages", "Jan 02 03:04:05 n1 kernel: [ 12.345678] " + line}:                                              1,
		{"dmesg", "[   12.345678] " + line}:                                                                          1,
		{"messages", "Jan 02 03:04:05 n1 myapp[9]: " + line}:                                                         0,
		{"journal", `{"SYSLOG_IDENTIFIER":"kernel","_SYSTEMD_UNIT":"myapp.service","MESSAGE":` + quoted(line) + "}"}: 0,
	} {
		if report := analysePaths(t, folder(t, map[string]string{file[0]: file[1]})); len(report.Matches) != want {
			t.Errorf("%v: got %v", file, report.Matches)
		}
	}
}

func TestTheNumberOfCoresChangesNoReport(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var log strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&log, "I0102 03:00:%02d.%06d 7 kubelet.go:1] \"SyncLoop\" n=%[2]d\r\n", i%60, i)
		switch i % 500 {
		case 1:
			log.WriteString(fault(fmt.Sprintf("03:04:%02d", i/100)))
		case 2:
			log.WriteString("I0102 03:00:00.000000 7 prober.go:1] \"Probe failed\" output=<\n\t" + fault("04:00:00") + " >\n")
		case 3:
			log.WriteString(`{"ts":1704164645000,"caller":"kubelet/kubelet.go:1","msg":"Unheard of","err":"x"}` + "\n\x00\x00\n")
		}
	}
	const entry = "__CURSOR=1\n_SYSTEMD_UNIT=kubelet.service\nMESSAGE\n\x03\x00\x00\x00\x00\x00\x00\x00a\nb\n\n"
	files := map[string]string{
		"nodes/a/kubelet.log":    log.String(),
		"nodes/a/kubelet.log.gz": gzipped(log.String()),
		"nodes/b/journal":        prefixed("Jan 02 03:04:05 b kubelet[7]: ", log.String()[:60_000]) + strings.Repeat("x", 2*logformat.MaxLine),
		"nodes/c/kubelet.gz":     gzipped(log.String())[:9000],
		"nodes/d/kubelet.export": strings.Repeat(entry, 2000),
	}
	for name, content := range networkForms() {
		files[fmt.Sprint("objects/", name)] = content
	}
	for _, content := range []string{gzipped(tarred(files)), zipped(files)} {
		reports := map[int]string{}
		for _, cores := range []int{1, 4} {
			runtime.GOMAXPROCS(cores)
			report := analyse(t, content)
			printed, err := json.MarshalIndent(report, "", " ")
			if reports[cores] = string(printed); err != nil || len(report.Findings) < 3 || report.KubeletLines < 6000 {
				t.Fatal(report.Summary, err)
			}
		}
		if diff := cmp.Diff(reports[1], reports[4]); diff != "" {
			t.Error(diff)
		}
	}
}
