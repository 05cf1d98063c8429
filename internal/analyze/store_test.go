package analyze

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/logformat"
)

// A storeRecord is a line of node n1's kubelet, with the time that a store gave it.
type storeRecord struct {
	at   time.Time
	line string
}

var storeTime = time.Date(2024, time.January, 2, 3, 4, 5, 0, time.UTC)

func storeRecords(log string) (records []storeRecord) {
	for line := range strings.Lines(log) {
		records = append(records, storeRecord{storeTime.Add(time.Duration(len(records)) * time.Millisecond), strings.TrimSuffix(line, "\n")})
	}
	return records
}

func quoted(s string) string {
	encoded, _ := json.Marshal(s)
	return string(encoded)
}

func pretty(compact string) string {
	indented, _ := json.MarshalIndent(json.RawMessage(compact), "", "  ")
	return string(indented) + "\n"
}

func row(separator rune, cells ...string) string {
	var line strings.Builder
	w := csv.NewWriter(&line)
	w.Comma = separator
	_ = w.WriteAll([][]string{cells})
	return line.String()
}

// exports gives the records in each store's form.
func exports(records []storeRecord) map[string]string {
	each := func(separator string, form func(storeRecord) string) string {
		var parts []string
		for _, r := range records {
			parts = append(parts, form(r))
		}
		return strings.Join(parts, separator)
	}
	lines := func(form func(storeRecord) string) string { return each("\n", form) + "\n" }
	iso := func(r storeRecord) string { return r.at.Format(time.RFC3339Nano) }
	spaced := func(r storeRecord) string { return r.at.Format("2006-01-02 15:04:05.000") }
	syslog := func(r storeRecord) string { return r.at.Format(time.Stamp) + " n1 kubelet[7]: " + r.line }
	journal := func(r storeRecord) string {
		return fmt.Sprintf(`{"__CURSOR":"s=1","MESSAGE":%s,"__REALTIME_TIMESTAMP":"%d","_HOSTNAME":"n1","_SYSTEMD_UNIT":"kubelet.service","UNIT":"a.service"}`,
			quoted(r.line), r.at.UnixMicro())
	}
	viaq := func(r storeRecord) string {
		return fmt.Sprintf(`{"@timestamp":%q,"hostname":"n1","log_type":"infrastructure","message":%s,`+
			`"systemd":{"t":{"SYSTEMD_UNIT":"kubelet.service"},"u":{"SYSLOG_IDENTIFIER":"kubenswrapper"}}}`, iso(r), quoted(r.line))
	}
	insights := func(r storeRecord) string {
		return fmt.Sprintf(`{"hostname":"n1","systemd_unit":"kubelet.service","message":%s,"az":"a"}`, quoted(r.line))
	}
	const labels, stream = `{"hostname":"n1","unit":"kubelet.service"}`, "n1-dataplane.systemd.kubelet.service"
	loki := func(labels string, line func(storeRecord) string) string {
		values := each(",", func(r storeRecord) string { return fmt.Sprintf(`["%d",%s]`, r.at.UnixNano(), quoted(line(r))) })
		return `{"status":"success","data":{"resultType":"streams","result":[{"stream":` + labels + `,"values":[` + values + `]}],"stats":{}}}`
	}
	cloudWatch := func(r storeRecord) string {
		return fmt.Sprintf(`{"logStreamName":%q,"timestamp":%d,"message":%s,"eventId":"1"}`, stream, r.at.UnixMilli(), quoted(insights(r)))
	}
	splunk := func(r storeRecord) string {
		return fmt.Sprintf(`{"_raw":%s,"_time":%q,"host":"forwarder","pod":"shop/web"}`, quoted(syslog(r)), iso(r))
	}
	splunkCSV := func(separator rune) string {
		return row(separator, "_raw", "_si", "_time", "host", "message") + each("", func(r storeRecord) string {
			return row(separator, syslog(r), "a\nb", r.at.Format("2006-01-02T15:04:05.000-0700"), "forwarder", "a lifted field")
		})
	}
	return map[string]string{
		"journal":            lines(journal),
		"journal, pretty":    each("", func(r storeRecord) string { return pretty(journal(r)) }),
		"journal, json-seq":  prefixed("\x1e", lines(journal)),
		"journal, json-sse":  prefixed("data: ", lines(journal)),
		"journal, array":     "[" + each(",", journal) + "]",
		"journal, by jq":     pretty("[" + each(",", journal) + "]"),
		"journal, in a note": "Here it is:\n```json\n" + pretty("["+each(",", journal)+"]") + "```\n",
		"journal, run on":    each("", journal),
		"Loki":               loki(labels, func(r storeRecord) string { return r.line }),
		"Loki, labels last": strings.NewReplacer(`"stream":`+labels+",", "", `]}],"stats"`, `],"stream":`+labels+`}],"stats"`).
			Replace(loki(labels, func(r storeRecord) string { return r.line })),
		"Loki, pretty": pretty(loki(`{"job":"syslog"}`, syslog)),
		"LokiStack":    loki(`{"kubernetes_host":"n1","log_type":"infrastructure"}`, viaq),
		"logcli": lines(func(r storeRecord) string {
			return iso(r) + ` {hostname="n1", unit="kubelet"}    ` + strings.TrimSpace(r.line)
		}),
		"logcli, no labels": lines(func(r storeRecord) string { return iso(r) + " {} " + journal(r) }),
		"logcli, jsonl": lines(func(r storeRecord) string {
			return fmt.Sprintf(`{"labels":%s,"line":%s,"timestamp":%q}`, labels, quoted(r.line), iso(r))
		}),
		"Grafana": "[" + each(",", func(r storeRecord) string {
			return fmt.Sprintf(`{"line":%s,"timestamp":"%d","fields":%s}`, quoted(r.line), r.at.UnixNano(), labels)
		}) + "]",
		"Grafana, text": "Line limit: 1000\n\n\n" + lines(func(r storeRecord) string { return spaced(r) + "\t" + viaq(r) }),
		"Grafana, CSV":  "\ufeff" + row(',', "labels", "Time", "Line") + each("", func(r storeRecord) string { return row(',', labels, spaced(r), r.line) }),
		"CloudWatch":    pretty(`{"events":[` + each(",", cloudWatch) + `],"searchedLogStreams":[]}`),
		"CloudWatch Insights": pretty(`{"results":[` + each(",", func(r storeRecord) string {
			return fmt.Sprintf(`[{"field":"@timestamp","value":%q},{"field":"@message","value":%s},{"field":"@logStream","value":%q}]`,
				spaced(r), quoted(r.line), stream)
		}) + `],"status":"Complete"}`),
		"CloudWatch, CSV": row(',', "@timestamp", "@message") + each("", func(r storeRecord) string { return row(',', spaced(r), insights(r)) }),
		"aws logs tail":   lines(func(r storeRecord) string { return iso(r) + " " + stream + " " + insights(r) }),
		"tail, syslog":    lines(func(r storeRecord) string { return iso(r) + " i-0abc " + syslog(r) }),
		"OpenShift":       lines(viaq),
		"Elasticsearch":   `{"hits":{"hits":[` + each(",", func(r storeRecord) string { return `{"_id":"1","_source":` + viaq(r) + "}" }) + "]}}",
		"Splunk, JSON":    `{"preview":false,"messages":[{"type":"INFO","text":"done"}],"results":[` + each(",", splunk) + "]}",
		"Splunk, export":  lines(func(r storeRecord) string { return `{"preview":false,"result":` + splunk(r) + "}" }),
		"Splunk, CSV":     splunkCSV(','),
		"Splunk, saved":   "Search results\n\n" + strings.ReplaceAll(splunkCSV(';'), "\n", "\r\n"),
		"Splunk, fenced":  "```\n" + splunkCSV(',') + "```\n",
		"Splunk, tabs":    splunkCSV('\t'),
	}
}

func TestExportsKeepTheirNodeTimeAndLine(t *testing.T) {
	for name, export := range exports(storeRecords(plainLog())) {
		report := analyse(t, export)
		if got := summary(report); got != "n1 DelegationMismatch [shop/web] 2;" || report.KubeletLines != 3 || report.Incomplete {
			t.Errorf("%s: got %q from %d lines, with %v", name, got, report.KubeletLines, report.Warnings)
			continue
		}
		f := report.Findings[0]
		line, _ := strconv.Atoi(strings.TrimPrefix(f.Quotes[0].Place, "standard input:"))
		if f.From != "2024-01-02T03:04:05Z" || line == 0 || !strings.Contains(strings.Split(export, "\n")[line-1], "E0102 03:04:05") {
			t.Errorf("%s: got %s, at %s", name, f.From, f.Quotes[0].Place)
		}
	}
}

func TestColourCodesInsideARecordAreIgnored(t *testing.T) {
	records := storeRecords(plainLog())
	for i := range records {
		records[i].line = "\x1b[31m" + records[i].line + "\x1b[0m"
	}
	for name, export := range exports(records) {
		if got := summary(analyse(t, export)); got != "n1 DelegationMismatch [shop/web] 2;" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestARecordOfSeveralLinesIsWholeInEitherOrder(t *testing.T) {
	own := "E0102 03:04:05.000000 7 pod_workers.go:1] \"Error syncing pod, skipping\" err=<\n" +
		"\tfailed to ensure that the pod: " + uid + " cgroups exist and are correctly applied:\n\t" + refusal + "\n > pod=\"shop/web\"\n"
	probe := "I0102 03:04:05.000000 7 prober.go:1] \"Probe failed\" output=<\n\t" + fault("03:04:05") + " >\n"
	for log, want := range map[string]string{own: "n1 DelegationMismatch [shop/web] 1;", probe: ""} {
		records := storeRecords(healthy + log)
		for _, order := range []string{"oldest first", "newest first"} {
			for _, name := range []string{"Loki", "Splunk, CSV", "CloudWatch Insights", "OpenShift", "journal"} {
				if got := summary(analyse(t, exports(records)[name])); got != want {
					t.Errorf("%s, %s: got %q, want %q", name, order, got, want)
				}
			}
			slices.Reverse(records)
		}
	}
}

func TestAPodsLinesInAStoreAreNotBelieved(t *testing.T) {
	line := quoted(fault("03:04:05"))
	forged := `{"MESSAGE":` + line + `,"_SYSTEMD_UNIT":"kubelet.service"}`
	for _, record := range []string{
		`{"@timestamp":"2024-01-02T03:04:05Z","message":` + line + `,"kubernetes":{"labels":{"unit":"kubelet"},"pod_name":"web"}}`,
		`{"@timestamp":"2024-01-02T03:04:05Z","structured":` + forged + `,"kubernetes":{"pod_name":"web"}}`,
		`{"stream":{"pod":"web"},"values":[["1704164645000000000",` + quoted(forged) + `]]}`,
		`{"logStreamName":"n1-application.var.log.containers.web.log","timestamp":1704164645000,"message":` + line + `}`,
		`{"_SYSTEMD_UNIT":"myapp.service","MESSAGE":` + quoted(forged) + `}`,
		`2024-01-02T03:04:05Z {pod="web"} ` + fault("03:04:05"),
		"I0102 03:04:05.000000 7 prober.go:1] \"Probe failed\" output=<\n\t" + forged + "\n >",
		"==== START logs for container c of pod shop/web ====\n" + fault("03:04:05") + "==== END logs for container c of pod shop/web ====",
	} {
		if report := analyse(t, healthy+record+"\n"); report.Verdict != OK {
			t.Errorf("got %s for %s", report.Summary, record)
		}
	}
}

func TestADamagedExportGivesWhatItCanAndSaysSo(t *testing.T) {
	all := exports(storeRecords(plainLog()))
	cutAt := func(name, words string) string { return all[name][:strings.LastIndex(all[name], words)] }
	for name, export := range map[string]string{
		"an array":      cutAt("journal, by jq", "03:04:17"),
		"one line":      cutAt("Loki", "03:04:17"),
		"a table":       cutAt("Splunk, CSV", "03:04:17"),
		"in the middle": `{"_HOSTNAME":"n1","MESSAGE":"lost",` + "\n" + cutAt("journal", "\n{") + "\n",
		"a huge value":  `{"MESSAGE":"` + strings.Repeat("x", 2*logformat.MaxValue) + "\"}\n" + cutAt("journal", "\n{") + "\n",
	} {
		report := analyse(t, export)
		if got := summary(report); got != "n1 DelegationMismatch [shop/web] 1;" || !strings.Contains(fmt.Sprint(report.Coverage.Unread), "first at line") {
			t.Errorf("%s: got %q, with %v", name, got, report.Warnings)
		}
	}
}

func TestAnExportThatIsCutAnywhereBlamesNoOtherFault(t *testing.T) {
	for name, export := range exports(storeRecords(plainLog())) {
		for end := 0; end < len(export); end += 23 {
			for _, f := range analyse(t, export[:end]).Findings {
				if f.Reason != catalog.DelegationMismatch {
					t.Errorf("%s, cut at byte %d: got %s", name, end, f.Reason)
				}
			}
		}
	}
}

func TestATimeThatCannotBeReadIsNamed(t *testing.T) {
	for _, name := range []string{"CloudWatch, CSV", "CloudWatch Insights"} {
		report := analyse(t, strings.ReplaceAll(exports(storeRecords(plainLog()))[name], "2024-01-02 ", "01/02/2024 "))
		named := strings.Contains(fmt.Sprint(report.Warnings), `"01/02/2024 03:04:05.000" on line`)
		if summary(report) != "n1 DelegationMismatch [shop/web] 2;" || report.Findings[0].From != "Jan 02 03:04:05" || !named {
			t.Errorf("%s: got %q, with %v", name, summary(report), report.Warnings)
		}
	}
}

func TestAnExportOnOneLineMayBeOfAnyLength(t *testing.T) {
	const routine = 60_000
	more := strings.Repeat(`["1704164645000000000",`+quoted(healthy)+`],`, routine)
	export := strings.Replace(exports(storeRecords(plainLog()))["Loki"], `"values":[`, `"values":[`+more, 1)
	if report := analyse(t, export); len(export) < logformat.MaxValue || report.KubeletLines != routine+3 || len(report.Warnings) > 0 {
		t.Errorf("got %d lines of %d bytes, with %v", report.KubeletLines, len(export), report.Warnings)
	}
}

func TestTheKubeletsOwnJSONInAnArray(t *testing.T) {
	record := `{"ts":1704164645000.5,"caller":"kubelet/pod_workers.go:1","msg":"Error syncing pod, skipping","pod":{"name":"web","namespace":"shop"},` +
		`"err":"failed to ensure that the pod: u cgroups exist and are correctly applied: ` + refusal + `"}`
	for _, export := range []string{record + "\n", pretty(record), "[" + record + "]", "[" + quoted(record) + "]"} {
		if report := analyse(t, export); summary(report) != " DelegationMismatch [shop/web] 1;" || report.Findings[0].From != "2024-01-02T03:04:05Z" {
			t.Errorf("got %+v for %s", report.Findings, export)
		}
	}
}
