package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	anyAge  = regexp.MustCompile(`\b(for|in|since) \d+[smh]\b|\b\d+[smh] ago`)
	anyTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	digits  = regexp.MustCompile(`\d+`)
)

// TestGoldenCheck runs check on a fake host, which has cgroups and a log but no systemd.
func TestGoldenCheck(t *testing.T) {
	s := newTranscript(t, "check")
	s.steady = func(output string) string {
		output = anyTime.ReplaceAllString(strings.ReplaceAll(output, s.dir, "."), "TIME")
		return anyAge.ReplaceAllStringFunc(output, func(age string) string { return digits.ReplaceAllString(age, "N") })
	}
	s.write("bare/empty", "")
	s.runBoth("check --host-root bare --wait 0s")
	s.run("check --host-root bare --kubelet-log /kubelet.log --wait 0s")

	s.write("host/run/systemd/empty", "")
	for _, cgroup := range []string{"", "kubepods.slice/"} {
		s.write("host/sys/fs/cgroup/"+cgroup+"cgroup.controllers", "cpuset cpu io memory hugetlb pids\n")
		s.write("host/sys/fs/cgroup/"+cgroup+"cgroup.subtree_control", "cpuset cpu io memory hugetlb pids\n")
	}
	names := []string{"delegation", "stale-bus", "driver", "no-address", "pleg", "runtime", "checkpoint", "bad-command", "first-pleg"}
	for _, w := range readWordings(t) {
		if slices.Contains(names, w.name) {
			s.write("host/"+w.name+".log", w.log(time.Now().UTC(), 4*time.Minute, false, "web", "db", "queue"))
			s.runBoth("check --host-root host --kubelet-log /" + w.name + ".log --wait 0s")
		}
	}
}
