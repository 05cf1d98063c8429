package main

import (
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A wording is a row of testdata/golden/wordings.txt.
type wording struct{ name, stage, text string }

func readWordings(t *testing.T) (all []wording) {
	content, err := os.ReadFile("testdata/golden/wordings.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(content)) {
		if words := strings.Fields(line); len(words) > 2 && words[0] != "#" {
			all = append(all, wording{words[0], words[1], strings.Join(words[2:], " ")})
		}
	}
	return all
}

func uidOf(pod string) string {
	return fmt.Sprintf("%08x-2222-3333-4444-555555555555", crc32.ChecksumIEEE([]byte(pod)))
}

// line returns the log line in which a kubelet would report the wording for a pod.
func (w wording) line(at time.Time, pod string) string {
	header := at.Format("E0102 15:04:05.000000") + "       7 "
	uid := uidOf(w.name + pod)
	cause := strings.ReplaceAll(w.text, "$UID", uid)
	switch w.stage {
	case "cgroup":
		cause = "failed to ensure that the pod: " + uid + " cgroups exist and are correctly applied: " + cause
	case "sandbox":
		cause = fmt.Sprintf(`failed to "CreatePodSandbox" for "%s_%s(%s)" with CreatePodSandboxError: %q`, pod, w.name, uid, cause)
	case "container":
		cause = `failed to "StartContainer" for "main" with RunContainerError: ` + strconv.Quote(cause)
	case "line":
		return header + "kubelet.go:1] " + cause + "\n"
	}
	return fmt.Sprintf(`%spod_workers.go:1] "Error syncing pod, skipping" err=%q pod="%s/%s" podUID=%q`+"\n", header, cause, w.name, pod, uid)
}

// log returns a log that repeats the wording for each pod every 15 seconds, until end. With prefix, each line
// starts as journalctl prints it.
func (w wording) log(end time.Time, lasting time.Duration, prefix bool, pods ...string) string {
	var log strings.Builder
	for at := end.Add(-lasting); !at.After(end); at = at.Add(15 * time.Second) {
		for i, pod := range pods {
			stamp := at.Add(time.Duration(i) * time.Millisecond)
			if prefix {
				log.WriteString(stamp.Format(time.RFC3339) + " " + w.name + " kubelet[7]: ")
			}
			log.WriteString(w.line(stamp, pod))
		}
	}
	return log.String()
}

var nodeCoverage = regexp.MustCompile(`\n  \{"name":.*"runtimeLines":0\},?`)

var goldenTime = time.Date(2024, time.March, 5, 12, 0, 0, 0, time.UTC)

// TestGoldenWordings gives each wording a node of its own, named after it.
func TestGoldenWordings(t *testing.T) {
	for name, c := range map[string]struct {
		lasting time.Duration
		pods    []string
	}{
		"analyze-once":         {0, []string{"web"}},
		"analyze-one-workload": {4 * time.Minute, []string{"web"}},
		"analyze-widespread":   {4 * time.Minute, []string{"web", "db", "queue"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTranscript(t, name)
			s.steady = func(output string) string { return nodeCoverage.ReplaceAllString(output, "") }
			var log strings.Builder
			for _, w := range readWordings(t) {
				log.WriteString(w.log(goldenTime, c.lasting, true, c.pods...))
			}
			s.write("nodes.log", log.String())
			s.run("analyze nodes.log -o json")
			if c.lasting == 0 {
				s.run("analyze nodes.log")
			}
		})
	}
}
