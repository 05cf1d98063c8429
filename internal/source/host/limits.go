//go:build linux

package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
)

// refusalLasts bridges the ticks between two refusals. The kernel logs at most ten in 5 s.
const refusalLasts = 15 * time.Second

// A use is how much of one of the kernel's limits is taken.
type use struct {
	sysctl     string
	used, most int
}

func (u use) near() bool      { return u.most > 0 && u.used >= u.most-u.most/10 }
func (u use) stillNear() bool { return u.most > 0 && u.used >= u.most-u.most/5 }
func (u use) usedUp() bool    { return u.most > 0 && source.NearlyAll(u.used, u.most) }
func (u use) String() string {
	return fmt.Sprintf("%s is %d, and %d are in use", u.sysctl, u.most, u.used)
}

// limits measures the kernel's limits. Those of the network are of the agent's own network namespace, which is the host's.
type limits struct {
	// proc is empty for /proc.
	proc string
	// refusals holds the kernel's last count for each table, and refused when that last rose.
	refusals map[string]uint64
	refused  map[string]time.Time
	// inotify is what the last try found, at inotifyTried.
	inotify      string
	inotifyTried time.Time
}

func (l *limits) read(host *evidence.Host, e *evidence.Evidence, threads int, now time.Time) error {
	proc, err := procfs.NewFS(cmp.Or(l.proc, procfs.DefaultMountPoint))
	if err != nil {
		return err
	}
	r := sysctls{proc: proc}
	pids := []use{r.limit("kernel.pid_max", threads), r.limit("kernel.threads-max", threads)}
	files := r.limit("fs.file-max", r.value("fs.file-nr"))
	tables, full := l.readTables(&r, e, now)
	if r.err != nil {
		return r.err
	}
	host.NoPIDs.Extend(now, cmp.Or(e.Cgroups.NoPIDs, describe(pids, use.usedUp)))
	host.NoFiles.Extend(now, describe([]use{files}, use.usedUp))
	host.TableFull.Extend(now, full)
	// Making a watch is not free, so it is tried seldom until the kubelet complains.
	complaint := slices.ContainsFunc(e.Log.Series, func(s evidence.Series) bool { return s.Reason == catalog.KernelLimitReached })
	if complaint || l.inotify != "" || now.Sub(l.inotifyTried) >= 5*time.Minute {
		l.inotify, l.inotifyTried = source.InotifyShortage(), now
	}
	host.NoInotify.Extend(now, l.inotify)
	all := slices.Concat(tables, pids, []use{files})
	near := describe(all, use.near)
	if near == "" && host.NearLimit.Ticks > 0 {
		near = describe(all, use.stillNear) // A use that hovers must not give an event at each rise.
	}
	host.NearLimit.Extend(now, strings.Trim(near+"; "+l.inotify, "; "))
	return nil
}

func describe(uses []use, holds func(use) bool) string {
	var lines []string
	for _, u := range uses {
		if holds(u) {
			lines = append(lines, u.String())
		}
	}
	return strings.Join(lines, "; ")
}

// readTables returns the use of the conntrack and neighbour tables, and describes one in which the kernel refuses entries.
func (l *limits) readTables(r *sysctls, e *evidence.Evidence, now time.Time) (tables []use, full string) {
	if l.refusals == nil {
		l.refusals, l.refused = map[string]uint64{}, map[string]time.Time{}
	}
	stats, err := r.proc.NetStat()
	r.note(err)
	entries := map[string]int{}
	for _, stat := range stats {
		// Each processor has a row, with its own counters and the whole table's size.
		var refusals uint64
		for _, count := range slices.Concat(stat.Stats["table_fulls"], stat.Stats["drop"]) {
			refusals += count
		}
		if before, known := l.refusals[stat.Filename]; known && refusals > before {
			l.refused[stat.Filename] = now
		}
		if l.refusals[stat.Filename] = refusals; len(stat.Stats["entries"]) > 0 {
			entries[stat.Filename] = int(stat.Stats["entries"][0])
		}
	}
	// Some kernels, such as Ubuntu's, have no counters for conntrack. The line alone could be about a pod's own table.
	for _, line := range e.Log.Series {
		if line.Cause == catalog.CauseConntrack && line.Time.After(l.refused["nf_conntrack"]) {
			l.refused["nf_conntrack"] = line.Time
		}
	}
	conntrack := r.limit("net.netfilter.nf_conntrack_max", r.value("net.netfilter.nf_conntrack_count"))
	// conntrack also counts a drop for a packet that loses a race, so that table must be nearly full too.
	if conntrack.near() && now.Sub(l.refused["nf_conntrack"]) < refusalLasts {
		full = conntrack.sysctl + " is used up"
	}
	tables = []use{conntrack}
	for _, t := range []struct{ file, family string }{{"arp_cache", "ipv4"}, {"ndisc_cache", "ipv6"}} {
		neighbours := r.limit("net."+t.family+".neigh.default.gc_thresh3", entries[t.file])
		if tables = append(tables, neighbours); now.Sub(l.refused[t.file]) < refusalLasts {
			full = cmp.Or(full, neighbours.sysctl+" is used up")
		}
	}
	return tables, full
}

// sysctls keeps the first error of many reads. A sysctl that is absent, as without its module, is no error.
type sysctls struct {
	proc procfs.FS
	err  error
}

func (s *sysctls) note(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		s.err = cmp.Or(s.err, err)
	}
}

// value returns the sysctl's first number.
func (s *sysctls) value(name string) int {
	values, err := s.proc.SysctlInts(name)
	if s.note(err); len(values) == 0 {
		return 0
	}
	return values[0]
}

func (s *sysctls) limit(name string, used int) use { return use{name, used, s.value(name)} }
