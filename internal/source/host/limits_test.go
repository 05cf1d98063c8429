//go:build linux

package host

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
)

// The real kernel's tables are filled by TestRunningPods. These are the cases that it cannot be made to give.
func TestALimitIsNearAtNineTenthsAndFullOnlyWhenTheKernelRefuses(t *testing.T) {
	const conntrack, arp = "sys/net/netfilter/nf_conntrack_count", "net/stat/arp_cache"
	drops := func(count int) string { return fmt.Sprintf("entries drop\n00000001 00000000\n00000001 %08x\n", count) }
	overflows := func(entries, count int) string {
		return fmt.Sprintf("entries table_fulls\n%08x %08x\n", entries, count)
	}
	for name, c := range map[string]struct {
		later                map[string]string
		logged               bool
		near, table, noFiles string
	}{
		"drops from before the agent": {},
		"a busy table":                {later: map[string]string{conntrack: "900"}, near: "nf_conntrack_max is 1000, and 900 are in use"},
		"packets that lose a race":    {later: map[string]string{"net/stat/nf_conntrack": drops(99)}},
		"a pod's own table":           {logged: true},
		"a full table":                {later: map[string]string{conntrack: "1000", "net/stat/nf_conntrack": drops(99)}, near: "conntrack", table: "nf_conntrack_max"},
		"a kernel with no counters":   {later: map[string]string{conntrack: "1000"}, logged: true, near: "conntrack", table: "nf_conntrack_max"},
		"many neighbours":             {later: map[string]string{arp: overflows(1000, 3)}, near: "gc_thresh3 is 1024, and 1000"},
		"too many":                    {later: map[string]string{arp: overflows(1024, 4)}, near: "gc_thresh3", table: "net.ipv4.neigh.default.gc_thresh3"},
		"few files left":              {later: map[string]string{"sys/fs/file-max": "2100"}, near: "fs.file-max is 2100"},
		"none":                        {later: map[string]string{"sys/fs/file-max": "2010"}, near: "file-max", noFiles: "fs.file-max is 2010"},
		"few process IDs left":        {later: map[string]string{"sys/kernel/pid_max": "105"}, near: "kernel.pid_max is 105"},
	} {
		now := time.Now()
		l, e, host := limits{proc: t.TempDir(), inotifyTried: now}, evidence.Evidence{}, evidence.Host{}
		read := func(files map[string]string) {
			for path, content := range files {
				write(t, l.proc, path, content)
			}
			if err := l.read(&host, &e, 100, now); err != nil {
				t.Fatal(err)
			}
		}
		// IPv6 is off, so its files are absent.
		read(map[string]string{
			conntrack: "10", "sys/net/netfilter/nf_conntrack_max": "1000", "net/stat/nf_conntrack": drops(7),
			arp: overflows(5, 3), "sys/net/ipv4/neigh/default/gc_thresh3": "1024", "sys/kernel/pid_max": "32768",
			"sys/fs/file-nr": "2000\t0\t9223372036854775807", "sys/fs/file-max": "9223372036854775807",
		})
		if c.logged {
			e.Log.Series = []evidence.Series{{Match: evidence.Match{Cause: catalog.CauseConntrack, Time: now}}}
		}
		read(c.later)
		for _, pair := range [][2]string{{host.NearLimit.Detail, c.near}, {host.TableFull.Detail, c.table}, {host.NoFiles.Detail, c.noFiles}} {
			if got, want := pair[0], pair[1]; !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
		now = now.Add(refusalLasts)
		if read(nil); host.TableFull.Ticks > 0 {
			t.Errorf("%s: it is still full with no new refusal", name)
		}
		if read(map[string]string{conntrack: "850"}); (host.NearLimit.Ticks > 0) != (c.near != "") {
			t.Errorf("%s: at 85%% it says %q", name, host.NearLimit.Detail)
		}
	}
}
