//go:build linux

package host

import (
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
)

const (
	// samplePeriod spares the kernel, which visits every TCP socket of the host for a sample.
	samplePeriod = 2 * time.Second
	// leastData is more than the pings of idle connections bring between two samples.
	leastData = 4 << 10
)

// A reception tracks when the runtime last received data, which tells a slow pull from one that hangs.
type reception struct {
	// The guard is its own, since a late sample must not make the host unreadable.
	guard   source.Guard[[]socket]
	sampled time.Time
	last    time.Time
	// received holds each socket's count at the last sample, by its cookie.
	received map[uint64]uint64
}

// measure returns the value of Host.RuntimeReceived.
func (r *reception) measure(e *evidence.Evidence, hostRoot string, now time.Time) time.Time {
	mayPull := func(pod evidence.Pod) bool { return pod.Active() && pod.Registry != "" }
	switch cgroup := e.Runtime.Cgroup; {
	case cgroup == "" || !slices.ContainsFunc(e.Pods.All, mayPull):
		r.last, r.received = time.Time{}, nil
	case now.Sub(r.sampled) >= samplePeriod:
		sockets, _ := r.guard.Do(func() []socket { return runtimeSockets(hostRoot, cgroup) }) // A late sample has none.
		r.add(now, sockets)
	}
	return r.last
}

// add takes a sample. containerd and CRI-O always listen for exec and attach, so a sample with no socket
// means that theirs cannot be seen, as before Linux 5.15 once net_cls has taken the place of a socket's cgroup.
func (r *reception) add(now time.Time, sockets []socket) {
	if r.sampled = now; len(sockets) == 0 {
		r.last, r.received = time.Time{}, nil
		return
	}
	served := map[uint16]bool{}
	for _, s := range sockets {
		if s.state == listening {
			served[s.localPort] = true
		}
	}
	received, arrived, connects := map[uint64]uint64{}, uint64(0), false
	for _, s := range sockets {
		// What comes to the runtime's own ports is an exec or a scrape, and no image.
		if !served[s.localPort] {
			received[s.cookie] = s.received
			arrived += s.received - min(s.received, r.received[s.cookie])
		}
		connects = connects || s.state == connecting
	}
	if r.received = received; r.last.IsZero() || connects || arrived >= leastData {
		r.last = now
	}
}

// runtimeSockets returns none if they cannot be listed. A cgroup's id is the inode of its folder.
func runtimeSockets(hostRoot, cgroup string) []socket {
	for _, mount := range []string{"sys/fs/cgroup", "sys/fs/cgroup/unified"} {
		folder := filepath.Join(hostRoot, mount, cgroup)
		var fs unix.Statfs_t
		var stat unix.Stat_t
		if unix.Statfs(folder, &fs) != nil || fs.Type != unix.CGROUP2_SUPER_MAGIC || unix.Stat(folder, &stat) != nil {
			continue
		}
		if sockets, err := socketsOf(stat.Ino); err == nil {
			return sockets
		}
	}
	return nil
}
