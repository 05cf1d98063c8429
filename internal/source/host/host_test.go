//go:build linux

package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

func blocks(size int64, all, free, available uint64) unix.Statfs_t {
	return unix.Statfs_t{Frsize: size, Blocks: all, Bfree: free, Bavail: available}
}

// The figures for ext4 are from loop devices, filled first as a user could and then as root.
func TestShortage(t *testing.T) {
	for name, test := range map[string]struct {
		fs   unix.Statfs_t
		want string
	}{
		"ext4 with root's reserve left":       {blocks(4096, 498138, 30309, 0), ""},
		"ext4 that root has filled":           {blocks(4096, 498138, 4100, 0), "has no space left (16 KiB of 1945 MiB are free)"},
		"small ext4 with root's reserve left": {blocks(1024, 56037, 4585, 0), ""},
		"small ext4 that root has filled":     {blocks(1024, 56037, 1385, 0), "has no space left (265 KiB of 54 MiB are free)"},
		"tmpfs with 2 MiB left":               {blocks(4096, 76404, 512, 512), ""},
		"full tmpfs":                          {blocks(4096, 76404, 0, 0), "has no space left (0 KiB of 298 MiB are free)"},
		"tiny and empty":                      {blocks(4096, 64, 64, 64), ""},
		"no count of blocks or inodes":        {blocks(4096, 0, 0, 0), ""},
		"few inodes":                          {unix.Statfs_t{Files: 65536, Ffree: 100}, ""},
		"no inodes":                           {unix.Statfs_t{Files: 65536, Ffree: 2}, "has no inodes left (2 of 65536 are free)"},
	} {
		if got := shortage(test.fs); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestGrowth(t *testing.T) {
	began := time.Now()
	for name, test := range map[string]struct {
		// used gives KiB at a second. want is the last second at which it grew.
		used func(second uint64) uint64
		want time.Duration
	}{
		"idle":                    {func(uint64) uint64 { return 5000 }, 0},
		"logs at 4 KiB a second":  {func(s uint64) uint64 { return 4 * s }, 0},
		"pull at 11 KiB a second": {func(s uint64) uint64 { return 11 * s }, 600},
		"journald's steps":        {func(s uint64) uint64 { return s + 8192*(s/200) }, 0},
		"a step as pods go":       {func(s uint64) uint64 { return 5000 - s + 8192*(s/200) }, 0},
		"pull at journald's pace": {func(s uint64) uint64 { return 8192 * (min(s, 100) / 10) }, 100},
		"pull just under it":      {func(s uint64) uint64 { return 8000 * (min(s, 100) / 10) }, 100},
		"a lone layer of 6 MiB":   {func(s uint64) uint64 { return 6144 * min(s/200, 1) }, 200},
		"pull that stops":         {func(s uint64) uint64 { return 1024 * min(s, 50) }, 50},
		"pull after a clean-up":   {func(s uint64) uint64 { return 900_000*(1-min(s/100, 1)) + 1024*min(s, 200) }, 200},
	} {
		var g growth
		for second := uint64(0); second <= 600; second += 10 {
			g.add(began.Add(time.Duration(second)*time.Second), test.used(second)<<10)
		}
		if got := g.grew.Sub(began); got != test.want*time.Second {
			t.Errorf("%s: it last grew at %s, want %d s", name, got, test.want)
		}
	}
}

// The mounts that matter, as a pod with a read-only root has them.
const (
	containerdPod = `1 0 0:83 / / ro - overlay overlay rw,lowerdir=/x,upperdir=/data/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/9/fs
2 1 8:1 /var/lib/kubelet/pods/uid/etc-hosts /etc/hosts rw - ext4 /dev/sda1 rw,errors=remount-ro
3 1 8:16 /containerd/io.containerd.grpc.v1.cri/sandboxes/id/hostname /etc/hostname ro - ext4 /dev/sdb rw,discard
4 1 0:22 /systemd /host/run/systemd ro - tmpfs tmpfs rw,mode=755
`
	coreOSPod = `1 0 0:83 / / ro - overlay overlay rw,lowerdir=/x,upperdir=/var/lib/containers/storage/overlay/id/diff,workdir=/y
2 1 8:4 /ostree/deploy/rhcos/var/lib/kubelet/pods/uid/etc-hosts /etc/hosts rw - xfs /dev/sda4 rw,prjquota
3 1 0:22 /containers/storage/overlay-containers/id/userdata/hostname /etc/hostname ro - tmpfs tmpfs rw
4 1 0:22 /systemd /host/run/systemd ro - tmpfs tmpfs rw,mode=755
`
	// The root is read-only through and through, and /var is another disk.
	immutableHost = `1 0 253:0 / / ro - erofs /dev/root ro
2 1 8:2 /var /var rw - xfs /dev/sda2 rw,noquota
3 1 0:22 / /run rw - tmpfs tmpfs rw
4 1 8:3 / /data rw - ext4 /dev/sdb rw,discard
`
)

func write(t *testing.T, root, name, content string) {
	t.Helper()
	path := filepath.Join(root, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func inPod(t *testing.T, mounts string, statfs func(string, *unix.Statfs_t) error) *Source {
	root := t.TempDir()
	write(t, root, "proc/self/mountinfo", mounts)
	return &Source{hostRoot: "/host", ownRoot: root, statfs: statfs, load: readLoad}
}

func tick(s *Source) evidence.Host {
	e := evidence.Evidence{Runtime: evidence.Runtime{Unit: "containerd.service"}}
	s.Fill(&e)
	return e.Host
}

func roomy(_ string, fs *unix.Statfs_t) error {
	*fs = blocks(4096, 1<<20, 1<<19, 1<<19)
	return nil
}

func full(_ string, fs *unix.Statfs_t) error {
	*fs = blocks(4096, 1<<20, 0, 0)
	return nil
}

func TestReadOnlyAsAPodSeesIt(t *testing.T) {
	const pods = "/var/lib/kubelet/pods on /dev/sda1 is read-only "
	for _, test := range []struct{ mounts, from, to, want string }{
		{containerdPod, "", "", ""},
		{coreOSPod, "", "", ""},
		{containerdPod, "/etc/hosts rw", "/etc/hosts ro", ""},
		{containerdPod, "overlay rw", "overlay ro", ""},
		{containerdPod, "sda1 rw", "sda1 ro", pods + "(its ext4 filesystem has the option ro)"},
		{containerdPod, "remount-ro", "remount-ro,emergency_ro", pods + "(its ext4 filesystem has the option emergency_ro)"},
		{containerdPod, "sdb rw", "sdb ro", "/data/containerd is read-only (its ext4 filesystem has the option ro)"},
		{coreOSPod, "rw,mode", "ro,mode", "/run is read-only (its tmpfs filesystem has the option ro)"},
	} {
		got := tick(inPod(t, strings.Replace(test.mounts, test.from, test.to, 1), roomy))
		if got.ReadOnly.Detail != test.want || got.Unreadable != nil || got.Full.Ticks > 0 || got.ImagesGrew.IsZero() {
			t.Errorf("with %q got %+v, want %q", test.to, got, test.want)
		}
	}
}

func TestAPodNamesTheHostsPaths(t *testing.T) {
	root := func(path string) string { return strings.Replace(containerdPod, "/var/lib/kubelet/pods", path, 1) }
	for mounts, want := range map[string]string{
		coreOSPod:                 "/var/lib/kubelet/pods on /dev/sda4; /var/lib/containers/storage; /run",
		root("/lib/kubelet/pods"): "/var/lib/kubelet/pods on /dev/sda1; /data/containerd; /run",
		root(""):                  "/var/lib/kubelet/pods on /dev/sda1; /data/containerd; /run",
		root("/srv/k8s/pods"):     "the kubelet's folder /srv/k8s/pods on /dev/sda1; /data/containerd; /run",
		// With no upper layer, the root's figures are those of a read-only image.
		strings.Replace(coreOSPod, "upperdir", "other", 1): "/var/lib/kubelet/pods on /dev/sda4; /run",
	} {
		got := tick(inPod(t, mounts, full)).Full.Detail
		if got = strings.ReplaceAll(got, " has no space left (0 KiB of 4096 MiB are free)", ""); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAHostWithAReadOnlyRootAndALinkOutOfIt(t *testing.T) {
	for from, want := range map[string]string{
		"nothing": "",
		"sda2 rw": "/var/lib/containerd is read-only (its xfs filesystem has the option ro)",
		"sdb rw":  "/var/lib/kubelet/pods is read-only (its ext4 filesystem has the option ro)",
	} {
		root := t.TempDir()
		write(t, root, "proc/1/comm", "systemd\n")
		write(t, root, "proc/1/mountinfo", strings.Replace(immutableHost, from, strings.Replace(from, "rw", "ro", 1), 1))
		for _, file := range []string{"data/kubelet/pods/a", "run/systemd/a", "var/lib/containerd/io.containerd.content.v1.content/a"} {
			write(t, root, file, "")
		}
		if err := os.Symlink("/data/kubelet", root+"/var/lib/kubelet"); err != nil {
			t.Fatal(err)
		}
		if got := tick(&Source{hostRoot: root, statfs: roomy, load: readLoad}); got.ReadOnly.Detail != want || got.Unreadable != nil {
			t.Errorf("with %q read-only got %+v, want %q", from, got, want)
		}
	}
}

func TestADiskThatFailsOrHangsIsNotHealthy(t *testing.T) {
	failing := tick(inPod(t, coreOSPod, func(string, *unix.Statfs_t) error { return unix.EIO }))
	if failing.Unreadable == nil || !strings.Contains(failing.Unreadable.Message, "input/output error") {
		t.Errorf("got %+v", failing)
	}
	synctest.Test(t, func(t *testing.T) {
		release := make(chan bool)
		s := inPod(t, coreOSPod, func(path string, fs *unix.Statfs_t) error {
			<-release
			return roomy(path, fs)
		})
		if got := tick(s); got.Known || got.Unreadable == nil || got.Unreadable.Reason != evidence.HostUnreadable {
			t.Errorf("while it hangs got %+v", got)
		}
		close(release)
		synctest.Wait()
		if got := tick(s); !got.Known || got.Unreadable != nil {
			t.Errorf("afterwards got %+v", got)
		}
	})
}

func TestOverloadIsSeenWhileOtherReadsAreLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan bool)
		defer close(release)
		s := inPod(t, coreOSPod, func(path string, fs *unix.Statfs_t) error {
			<-release
			return roomy(path, fs)
		})
		s.load = func() (load, error) { return load{lastMinute: 9999, runnable: 9999}, nil }
		if got := tick(s); !got.Overloaded || got.Unreadable == nil {
			t.Errorf("got %+v", got)
		}
	})
}

func TestTheKernelsLimitOnThreadsIsSeenAndSoIsItsEnd(t *testing.T) {
	s := inPod(t, "", roomy)
	for _, threads := range []int{1 << 30, 100} {
		s.load = func() (load, error) { return load{threads: threads}, nil }
		if got := tick(s).NoPIDs; strings.HasPrefix(got.Detail, "kernel.pid_max is ") != (threads > 100) {
			t.Errorf("%d threads give %+v", threads, got)
		}
	}
}

// CRI-O downloads a layer to /var/tmp, and writes to its store only when that is whole.
func TestAnImageIsSeenToArriveWhereCRIODownloadsIt(t *testing.T) {
	hostRoot := t.TempDir()
	write(t, hostRoot, "proc/1/comm", "systemd\n")
	write(t, hostRoot, "proc/1/mountinfo", immutableHost)
	for _, file := range []string{"var/tmp/a", "var/lib/containers/storage/overlay-images/a"} {
		write(t, hostRoot, file, "")
	}
	for name, test := range map[string]struct {
		source  *Source
		unit    string
		apart   bool
		growing string
		want    string
	}{
		"a pod":                        {inPod(t, coreOSPod, nil), "crio.service", false, "/var/log", "grew"},
		"a pod, with nothing arriving": {inPod(t, coreOSPod, nil), "crio.service", false, "/none", "still"},
		"a pod that cannot see it":     {inPod(t, coreOSPod, nil), "crio.service", true, "/none", "unknown"},
		"containerd":                   {inPod(t, containerdPod, nil), "containerd.service", false, "/var/log", "still"},
		"the host service":             {&Source{hostRoot: hostRoot}, "crio.service", true, "/var/tmp", "grew"},
	} {
		began := time.Now()
		e := evidence.Evidence{Runtime: evidence.Runtime{Unit: test.unit}, Systemd: evidence.Systemd{DownloadsApart: test.apart}}
		var got evidence.Host
		// The download fills its filesystem, which fails that pull and no other pod.
		for i, free := range []uint64{1 << 19, 0} {
			test.source.statfs = func(path string, fs *unix.Statfs_t) error {
				if *fs = blocks(4096, 1<<20, 1<<19, 1<<19); strings.HasSuffix(path, test.growing) {
					*fs = blocks(4096, 1<<20, free, free)
				}
				return nil
			}
			got = test.source.read(e, 1, nil, began.Add(time.Duration(i)*time.Minute))
		}
		want := map[string]time.Time{"grew": began.Add(time.Minute), "still": began, "unknown": {}}[test.want]
		if !got.ImagesGrew.Equal(want) || got.Full.Ticks > 0 || got.Unreadable != nil {
			t.Errorf("%s: got %+v, want %s", name, got, test.want)
		}
	}
}
