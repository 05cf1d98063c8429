package catalog

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// verdict gives the parts of a match that the engine goes by.
func verdict(m evidence.Match) string {
	if m.Reason == "" {
		return "nothing"
	}
	if m.Scope == evidence.NoiseScope {
		return "noise"
	}
	stage := cmp.Or(m.Stage.String(), "no stage")
	text := fmt.Sprintf("%s at %s", m.Reason, stage)
	if m.Scope == evidence.WorkloadScope {
		return "excused at " + stage
	}
	if m.Generic {
		text += ", generic"
	}
	if m.Conclusive {
		text += ", conclusive"
	}
	if m.Cause != "" {
		text += ": " + m.Cause
	}
	return text
}

type verdictCase struct{ line, want string }

func checkLines(t *testing.T, cases []verdictCase) {
	t.Helper()
	matcher := Matcher()
	for _, c := range cases {
		if got := verdict(read(matcher, c.line)); got != c.want {
			t.Errorf("got %q, want %q, for %s", got, c.want, c.line)
		}
	}
}

func TestUnknownErrorsKeepTheirStage(t *testing.T) {
	const unknown = "words that exist nowhere"
	checkLines(t, []verdictCase{
		{lineAt(evidence.StageKubeletStart, unknown), "KubeletCrashLooping at kubelet start, generic"},
		{lineAt(evidence.StageCgroup, unknown), "PodCgroupMissing at cgroup, generic"},
		{lineAt(evidence.StageVolumes, unknown), "MountsStuck at volumes, generic: disk.example.com"},
		{lineAt(evidence.StageSandbox, unknown), "SandboxFailing at sandbox, generic"},
		{lineAt(evidence.StageImage, unknown), "excused at image"},
		{lineAt(evidence.StageContainer, unknown), "ContainerStartFailing at container start, generic"},
		{lineAt(evidence.StageStop, unknown), "PodsNotStopping at stop, generic"},
	})
}

func TestCausesNameWhatToLookAt(t *testing.T) {
	const snapshot = "/data/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/7/fs"
	checkLines(t, []verdictCase{
		{syncError("mkdir /var/lib/kubelet/pods/1: read-only file system"), "FilesystemReadOnly at no stage, conclusive: /var/lib/kubelet"},
		{
			syncError(sandboxError("write /run/containerd/a/options.json: no space left on device")),
			"FilesystemFull at sandbox, conclusive: /run/containerd",
		},
		{
			syncError(containerError("failed to stat parent: stat " + snapshot + ": no such file or directory")),
			"ImageStoreDamaged at container start, conclusive: " + snapshot,
		},
		{
			header + volumeError("driver name nfs.example.com not found in the list of registered CSI drivers"),
			"VolumeDriverMissing at volumes: nfs.example.com",
		},
		{
			header + volumeError("dial unix /var/lib/kubelet/csi-plugins/nfs.example.com/csi.sock: connect: connection refused"),
			"VolumeDriverMissing at volumes: nfs.example.com",
		},
		{
			header + `UnmountVolume.TearDown failed for volume "data" : rpc error: code = NotFound desc = no such volume`,
			"PodsNotStopping at stop, generic: their volumes do not unmount",
		},
		{
			header + volumeError("rpc error: code = Internal desc = bad attribute: too many open files in system"),
			"KernelLimitReached at volumes: file handles",
		},
		// One registry has several hosts, which must not count as several registries.
		{
			syncError(imageError(`failed to pull and unpack image "docker.io/library/a:1": Get "https://auth.docker.io/token": dial tcp`)),
			"RegistryUnreachable at image: docker.io",
		},
		{
			syncError(imageError(`Get "https://quay.io/v2/": dial tcp: lookup quay.io on 192.0.2.53:53: no such host`)),
			"RegistryUnreachable at image: quay.io",
		},
		{
			syncError(sandboxError("failed to assign an IP address to container")),
			"SandboxFailing at sandbox: the pod network has no free address",
		},
		{
			lineAt(evidence.StageKubeletStart, "failed to load kubelet config file, path: /a, error: yaml"),
			"KubeletCrashLooping at kubelet start, conclusive: its config or its flags are bad",
		},
	})
}

func TestACauseIsBounded(t *testing.T) {
	got := read(Matcher(), header+volumeError("driver name "+strings.Repeat("a", 5000)+" not found in the list of registered CSI drivers"))
	if got.Reason != VolumeDriverMissing || len(got.Cause) != 200 {
		t.Errorf("got %s with a cause of %d bytes", got.Reason, len(got.Cause))
	}
}

func TestAPodIsExcusedAtItsOwnStage(t *testing.T) {
	checkLines(t, []verdictCase{
		{syncError(cgroupError(`failed to write "99": write /sys/fs/cgroup/cpu/a/cpu.cfs_quota_us: invalid argument`)), "excused at cgroup"},
		{header + volumeError(`secret "db" not found`), "excused at volumes"},
		{header + volumeError("hostPath type check failed: /data is not a directory"), "excused at volumes"},
		{header + volumeError("mkdir /opt/cni: read-only file system"), "excused at volumes"},
		{header + volumeError("failed to fetch token: connection refused"), "excused at volumes"},
		{syncError("unmounted volumes=[a], unattached volumes=[], failed to process volumes=[a]: timed out"), "excused at volumes"},
		{syncError(sandboxError(runcSays + "write /proc/sys/net/ipv4/ip_local_port_range: invalid argument")), "excused at sandbox"},
		{syncError(sandboxError(`failed to get sandbox runtime: no runtime for "gvisor" is configured`)), "excused at sandbox"},
		{syncError(imageError("pull access denied, repository does not exist")), "excused at image"},
		{syncError(containerError(runcSays + `exec: "/nope": stat /nope: no such file or directory`)), "excused at container start"},
		{syncError(containerError(`failed to generate spec: failed to mkdir "/run/containerd/a": read-only file system`)), "excused at container start"},
		{syncError(containerError("container create failed: mkdir `/etc/app`: Read-only file system")), "excused at container start"},
		{header + `"PreStop hook failed" err="command exited with 1" pod="shop/web"`, "excused at stop"},

		// These follow the node's failures too, so they must excuse no stage.
		{syncError(`failed to "StartContainer" for "main" with CrashLoopBackOff: "back-off 10s"`), "excused at no stage"},
		{syncError(`failed to "StartContainer" for "main" with ImagePullBackOff: "Back-off pulling image \"a\""`), "excused at no stage"},
		{syncError(`failed to "ResizePodInPlace" for "web" with ResizePodInPlaceError: "memory.max: invalid argument"`), "excused at no stage"},
	})
}

func TestSuccessesAreNoMatches(t *testing.T) {
	checkLines(t, []verdictCase{
		{header + `"MountVolume.SetUp succeeded for volume \"error-pages\" (UniqueName: \"a\") pod \"web\"" pod="shop/web"`, "nothing"},
		{header + `"operationExecutor.MountVolume started for volume \"data\"" pod="shop/web"`, "nothing"},
		{header + `UnmountVolume.TearDown succeeded for volume "data"`, "nothing"},
		{header + `"Event occurred" object="shop/web" kind="Pod" reason="Pulling" message="Pulling image \"web:OutOfcpu\""`, "nothing"},
		{header + `"Event occurred" object="shop/web" kind="Pod" message="Container image \"web\" already present on machine"`, "nothing"},
		{header + `"[RemoteRuntimeService] StartContainer" containerID="12ab"`, "nothing"},
		{header + `The Cgroup [kubepods besteffort pod1] has some missing paths: [/sys/fs/cgroup/pids/a]`, "nothing"},
		{header + `"SyncLoop (PLEG): event for pod" pod="shop/web"`, "nothing"},
	})
}

func TestThePodIsFoundInTheText(t *testing.T) {
	matcher := Matcher()
	for line, want := range map[string]kubeletlog.Pod{
		volumeError("a cause"): {Name: "web", UID: uid},
		"container main start failed in pod web_shop(" + uid + "): RunContainerError: a cause":     {Namespace: "shop", Name: "web", UID: uid},
		`UnmountVolume.TearDown failed for volume "a" pod "` + uid + `" (UID: "` + uid + `") : no`: {UID: uid},
	} {
		if got := read(matcher, header+line).Pod; got != want {
			t.Errorf("got %+v, want %+v, for %s", got, want, line)
		}
	}
}

func TestEventsAndStatuses(t *testing.T) {
	matcher := Matcher()
	for _, c := range []struct {
		match                 func(reason, message string) (evidence.Match, bool)
		reason, message, want string
	}{
		{matcher.MatchEvent, "Failed", "Error: words that exist nowhere", "ContainerStartFailing at container start, generic"},
		{matcher.MatchEvent, "Failed", "(combined from similar events): Error: new words", "ContainerStartFailing at container start, generic"},
		{matcher.MatchEvent, "Failed", `Error: secret "db" not found`, "excused at container start"},
		{matcher.MatchEvent, "Failed", `Error: failed to prepare subPath for volumeMount "a"`, "excused at container start"},
		{matcher.MatchEvent, "Failed", `Failed to pull image "web:typo": not found`, "excused at image"},
		{matcher.MatchEvent, "Failed", "Error: ErrImagePull", "excused at no stage"},
		{matcher.MatchEvent, "FailedAttachVolume", `Multi-Attach error for volume "a"`, "excused at volumes"},
		{matcher.MatchEvent, "FailedKillPod", "error killing pod: new words", "PodsNotStopping at stop, generic"},
		{matcher.MatchEvent, "FailedCreatePodContainer", "unable to ensure pod container exists: " + refusal, "DelegationMismatch at cgroup, conclusive"},
		{matcher.MatchEvent, "Pulled", `Container image "web" already present on machine`, "nothing"},
		{matcher.MatchStatus, "StartError", "words that exist nowhere", "ContainerStartFailing at container start, generic"},
		{matcher.MatchStatus, "StartError", runcSays + `exec: "/nope": no such file`, "excused at container start"},
		{matcher.MatchStatus, "CreateContainerConfigError", "anything", "excused at container start"},
		{matcher.MatchStatus, "ErrImagePull", "pinging container registry a.example:5000: dial tcp", "RegistryUnreachable at image: a.example:5000"},
		{matcher.MatchStatus, "ContainerCreating", "", "nothing"},
	} {
		if got, _ := c.match(c.reason, c.message); verdict(got) != c.want {
			t.Errorf("got %q, want %q, for %s: %s", verdict(got), c.want, c.reason, c.message)
		}
	}
}

func TestKernelLines(t *testing.T) {
	matcher := Matcher()
	for _, c := range []verdictCase{
		{"[  812.100] blk_update_request: I/O error, dev nvme0n1, sector 8", "DiskFailing at kernel, conclusive: nvme0n1"},
		{"INFO: task jbd2/sda1-8:311 blocked for more than 120 seconds.", "KernelTaskHung at kernel, conclusive: jbd2/sda1-8"},
		{"I/O error, dev fd0, sector 0", "nothing"},
		{"Memory cgroup out of memory: Killed process 9 (EXT4-fs error) total-vm:1kB", "nothing"},
		{refusal, "nothing"},
	} {
		if got, _ := matcher.MatchKernel(c.line); verdict(got) != c.want {
			t.Errorf("got %q, want %q, for %s", verdict(got), c.want, c.line)
		}
	}
}

func readRuntime(t *testing.T, log *logmatch.RuntimeLog, lines ...string) (matches []string) {
	t.Helper()
	for _, text := range lines {
		line, ok := logmatch.ParseRuntimeLine(text)
		if !ok {
			t.Fatalf("not a runtime's line: %s", text)
		}
		if m, ok := log.Match(line); ok {
			matches = append(matches, fmt.Sprintf("%s/%s: %s", m.Pod.Namespace, m.Pod.Name, verdict(m)))
		}
	}
	return matches
}

func TestRuntimeErrorsLeadToTheirPods(t *testing.T) {
	const (
		info    = `time="2026-01-02T03:04:05.1Z" level=info msg=`
		failure = `time="2026-01-02 03:04:05.1Z" level=error msg=`
		create  = " name=/runtime.v1.RuntimeService/CreateContainer"
	)
	got := readRuntime(t, &logmatch.RuntimeLog{Matcher: Matcher()},
		info+`"RunPodSandbox for &PodSandboxMetadata{Name:web,Uid:1,Namespace:shop,Attempt:0,} returns sandbox id \"s1\""`,
		info+`"RunPodSandbox for name:\"db\"  uid:\"2\"  namespace:\"bank\" returns sandbox id \"s2\""`,
		info+`"CreateContainer within sandbox \"s1\" for &ContainerMetadata{Name:main,Attempt:0,} returns container id \"c1\""`,
		info+`"StartContainer for \"c1\""`,
		failure+`"copy shim log" error="read /proc/self/fd/9: file already closed"`,
		failure+`"StartContainer for \"c1\" failed" error="new words"`,
		`{"level":"error","msg":"StopPodSandbox for \"s2\" failed","error":"new words"}`,
		failure+`"StopContainer for \"c1\" failed" error="rpc error: code = NotFound"`,

		info+`"Creating container: shop/cart/main" id=r1`+create,
		info+`"Creating container: bank/api/main" id=r2`+create,
		failure+`"Container creation error: new words" id=r1`+create,
		failure+`"Unable to cleanup: new words" id=r1`+create,
		failure+"\"Container creation error: executable file `nope` not found\" id=r2"+create,
		info+`"Creating container: shop/cart/main" id=r3`+create,
		info+`"Creation of container k8s_main_cart_shop_1_0 not yet finished. Currently at stage container runtime creation." id=r3`+create,
		info+`"Creation of container k8s_main_api_bank_2_0 not yet finished. Currently at stage container volume configuration." id=r2`+create,
	)
	want := []string{
		"shop/web: ContainerStartFailing at container start, generic",
		"bank/db: PodsNotStopping at stop, generic",
		"shop/web: noise",
		"shop/cart: ContainerStartFailing at container start, generic",
		"bank/api: excused at container start",
		"shop/cart: ContainerNameReserved at container start",
		"bank/api: excused at container start",
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestARuntimeLogForgetsOldIDs(t *testing.T) {
	const sandboxes = 20000
	log := &logmatch.RuntimeLog{Matcher: Matcher()}
	for i := range sandboxes {
		readRuntime(t, log, fmt.Sprintf(`level=info msg="RunPodSandbox for {Name:web,Uid:1,Namespace:shop,} returns sandbox id \"%d\""`, i))
	}
	for id, want := range map[int]string{0: "/: ", sandboxes - 8000: "shop/web: "} {
		got := readRuntime(t, log, fmt.Sprintf(`level=error msg="StopPodSandbox for \"%d\" failed" error=no`, id))
		if len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("got %q for sandbox %d, want %q first", got, id, want)
		}
	}
}
