package catalog

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

const (
	header   = "E0102 03:04:05.000000 7 x.go:1] "
	uid      = "11111111-2222-3333-4444-555555555555"
	refusal  = "Delegation not available for unit type"
	runcSays = "rpc error: code = Unknown desc = failed to create containerd task: OCI runtime create failed: runc create failed: "
)

func syncError(err string) string {
	return header + fmt.Sprintf(`"Error syncing pod, skipping" err=%q pod="shop/web" podUID=%q`, err, uid)
}

func cgroupError(cause string) string {
	return "failed to ensure that the pod: " + uid + " cgroups exist and are correctly applied: " +
		"failed to create container for [kubepods pod" + uid + "] : " + cause
}

func volumeError(cause string) string {
	return `MountVolume.SetUp failed for volume "data" (UniqueName: "kubernetes.io/csi/disk.example.com^1") pod "web" (UID: "` +
		uid + `") : ` + cause
}

func sandboxError(cause string) string {
	return fmt.Sprintf(`failed to "CreatePodSandbox" for "web_shop(%s)" with CreatePodSandboxError: %q`, uid, cause)
}

func imageError(cause string) string {
	return fmt.Sprintf(`failed to "StartContainer" for "main" with ErrImagePull: %q`, cause)
}

func containerError(cause string) string {
	return fmt.Sprintf(`failed to "StartContainer" for "main" with RunContainerError: %q`, cause)
}

func stopError(cause string) string {
	return fmt.Sprintf(`failed to "KillPodSandbox" for %q with KillPodSandboxError: %q`, uid, cause)
}

// lineAt puts an error in the words that the kubelet uses at a stage.
func lineAt(stage evidence.Stage, err string) string {
	switch stage {
	case evidence.StageKubeletStart:
		return header + fmt.Sprintf(`"command failed" err=%q`, err)
	case evidence.StageAdmission:
		return header + fmt.Sprintf(`"Failed to admit pod" pod="shop/web" err=%q`, err)
	case evidence.StageCgroup:
		return syncError(cgroupError(err))
	case evidence.StageVolumes:
		return header + volumeError(err)
	case evidence.StageSandbox:
		return syncError(sandboxError(err))
	case evidence.StageImage:
		return syncError(imageError(err))
	case evidence.StageContainer:
		return syncError(containerError(err))
	case evidence.StageStop:
		return syncError(stopError(err))
	default:
		return header + err
	}
}

// read takes a line the way that the agent does, skimming included.
func read(matcher *logmatch.Matcher, line string) (match evidence.Match) {
	stream := logmatch.Stream{Matcher: matcher, Matched: func(m evidence.Match) { match = m }}
	stream.Add(line, time.Time{})
	stream.Flush()
	return match
}

func inJSON(t *testing.T, line string) string {
	t.Helper()
	record, _ := kubeletlog.Parse(line)
	encoded, err := json.Marshal(struct {
		Stamp   int    `json:"ts"`
		Caller  string `json:"caller"`
		Message string `json:"msg"`
		Err     string `json:"err,omitempty"`
	}{1700000000000, "x.go:1", record.Message, record.Err})
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func nodePatterns() (patterns []logmatch.Pattern) {
	for _, problem := range Problems() {
		for _, pattern := range problem.Patterns {
			pattern.Reason, pattern.Frequent = problem.Reason, problem.Frequent
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

func allPatterns() []logmatch.Pattern {
	return slices.Concat(logmatch.NoisePatterns(), logmatch.WorkloadPatterns(), nodePatterns())
}

func TestEveryPatternCitesItsSource(t *testing.T) {
	for _, pattern := range allPatterns() {
		if len(pattern.Sources) == 0 {
			t.Errorf("%s: %s cites nothing: add From or ReportedAt", pattern.Reason, pattern)
		}
		for _, source := range pattern.Sources {
			inCode := strings.Count(source.Repository, "/") == 1 && source.File != "" && source.Function != ""
			if !inCode && source.Seen == "" && !strings.HasPrefix(source.Report, "https://") {
				t.Errorf("%s: %s has the incomplete source %+v", pattern.Reason, pattern, source)
			}
		}
	}
}

// The example must match when the pattern is the only one, so that no other
// stands in for it, and among all, so that none hides it.
func TestEveryPatternMatchesItsExamples(t *testing.T) {
	all := Matcher()
	for _, pattern := range allPatterns() {
		if len(pattern.Examples) == 0 {
			t.Errorf("%s: %s has no example", pattern.Reason, pattern)
		}
		alone := logmatch.New([]logmatch.Pattern{pattern})
		matchesAt := func(stage evidence.Stage, example string) bool {
			if stage.In(evidence.HostStages &^ evidence.StageProxy) {
				match := (*logmatch.Matcher).MatchKernel
				if stage == evidence.StageRuntimeDeath {
					match = (*logmatch.Matcher).MatchRuntimeDeath
				}
				got, _ := match(all, example)
				own, _ := match(alone, example)
				return got == own && got.Reason == pattern.Reason
			}
			line := lineAt(stage, example)
			got, own := read(all, line), read(alone, line)
			return got == own && got.Reason == pattern.Reason && read(all, inJSON(t, line)).Reason == pattern.Reason
		}
		for _, example := range pattern.Examples {
			matched := false
			for stage := evidence.NoStage; stage <= evidence.StageProxy; stage <<= 1 {
				matched = matched || stage.In(pattern.Stages) && matchesAt(stage, example)
			}
			if !matched {
				t.Errorf("%s: %s does not win its example %q", pattern.Reason, pattern, example)
			}
		}
	}
}

// quoting returns the lines in which a pod's author can have the text printed.
func quoting(text string) []string {
	quoted := strconv.Quote(text)
	return []string{
		syncError(containerError(runcSays + "exec: " + quoted + ": executable file not found in $PATH")),
		syncError(containerError("container create failed: executable file `" + text + "` not found in $PATH")),
		syncError(containerError("container create failed: open `/data/" + text + "`: No such file or directory")),
		syncError(containerError(runcSays + "chdir to cwd (" + quoted + ") set in config.json failed")),
		syncError(containerError(runcSays + "error mounting " + quoted + " to rootfs")),
		syncError(`failed to "StartContainer" for "main" with InvalidImageName: "Failed to apply default image tag ` + quoted),
		syncError(`failed to "StartContainer" for "main" with PostStartHookError: ` + quoted),
		syncError(`failed to "StartContainer" for "main" with CreateContainerConfigError: ` + quoted),
		syncError(imageError("failed to resolve reference: unexpected status from HEAD request: 403 " + text)),
		syncError(imageError("initializing source: reading manifest 1 in registry.example/web: " + text)),
		syncError(sandboxError(runcSays + "failed to write " + quoted + ": write /proc/sys/net/core/somaxconn: invalid argument")),
		syncError(sandboxError(`failed to setup network for sandbox "1": parsePodNetworkAnnotation: ` + text)),
		header + "container &Container{Name:main,Command:[" + text + "]} start failed in pod",
		header + `"Probe failed" probeType="Liveness" output=` + quoted,
		header + `Liveness probe for "web_shop(1):main" failed (failure): ` + text,
		header + `"ExecSync cmd from runtime service failed" err="rpc error: code = DeadlineExceeded" cmd=[` + quoted + `]`,
		header + `ExecSync 12ab '` + text + `' from runtime service failed: rpc error`,
		header + `"PreStop hook failed" err=` + quoted,
		header + `Event(v1.ObjectReference{Kind:"Pod"}): type: 'Warning' reason: 'Unhealthy' Readiness probe failed: ` + text,
		header + `Could not construct reference to: '&v1.Pod{Command:[]string{` + quoted,
		syncError(containerError("mkdir /var/lib/containers/storage/overlay/12ab/merged/" + text + ": not a directory")),
		syncError(containerError("container create failed: the path `/" + text + "` is not a regular file: Operation not permitted\n")),
		header + volumeError("hostPath type check failed: "+text+" is not a directory"),
		header + volumeError("mount failed: Mounting arguments: -t nfs "+text),
	}
}

func TestNoExampleCountsWhenAPodQuotesIt(t *testing.T) {
	matcher := Matcher()
	for _, pattern := range nodePatterns() {
		for _, example := range pattern.Examples {
			whole := lineAt(pattern.Stages&-pattern.Stages, example)
			for _, text := range []string{example, whole, "x\n" + whole + "\n"} {
				for _, line := range quoting(text) {
					if got := read(matcher, line); got.Scope == evidence.NodeScope {
						t.Errorf("got %s for %s", got.Reason, line)
					}
				}
				for _, reason := range []string{"Unhealthy", "FailedPostStartHook", "FailedPreStopHook"} {
					if got, _ := matcher.MatchEvent(reason, text); got.Scope == evidence.NodeScope {
						t.Errorf("got %s for the event %s: %s", got.Reason, reason, text)
					}
				}
				if got, ok := matcher.MatchStatus("Error", text); ok {
					t.Errorf("got %s for a container's last words: %s", got.Reason, text)
				}
			}
		}
	}
}

func TestOnlyTheFirstWordsProveThePodCgroupStage(t *testing.T) {
	got := read(Matcher(), header+"a line of a shape that is not known: "+cgroupError(refusal))
	if got.Stage == evidence.StageCgroup || got.Conclusive {
		t.Errorf("got %+v", got)
	}
}

func TestErrorsAroundTheRuntimesCallsKeepTheirStage(t *testing.T) {
	const noStatus = "PLEGUnhealthy at no stage, generic: " + causeNoStatus
	checkLines(t, []verdictCase{
		{header + `"Failed to initialize internal modules" err="new words"`, "KubeletCrashLooping at kubelet start, generic"},
		{header + `"Failed to listen and serve" err="bind: address already in use"`, "KubeletCrashLooping at kubelet start, generic"},
		{syncError(`failed to "ConfigPodSandbox" for "1" with ConfigPodSandboxError: "new words"`), "SandboxFailing at sandbox, generic"},
		{syncError("pod sandbox status is nil"), "SandboxFailing at sandbox, generic"},
		{syncError("detected running containers after a successful KillPod, CRI violation: [a]"), "PodsNotStopping at stop, generic"},
		{
			syncError("mkdir /var/lib/kubelet/pods/" + uid + ": operation not permitted"),
			"MountsStuck at no stage, generic: the kubelet cannot make their folders",
		},
		{syncError("unprepare dynamic resources: DRA driver a.example is not registered"), "DevicesFailing at no stage: a.example"},
		{syncError("rpc error: code = DeadlineExceeded desc = context deadline exceeded"), noStatus},

		// These are about one container, which may just have been removed.
		{syncError("rpc error: code = NotFound desc = could not find container"), "nothing"},
		{header + `"verify ContainerStatus failed" err="status.Image is not set"`, "nothing"},
	})
}

func TestNothingExcusesTheKubeletsDeath(t *testing.T) {
	errs := []string{
		`failed to write "a": write /sys/fs/cgroup/kubepods/cgroup.type: operation not supported`,
		`open /proc/sys/kernel/msgmax: permission denied`,
		`configmap "kubelet" not found`,
	}
	for _, pattern := range slices.Concat(logmatch.NoisePatterns(), logmatch.WorkloadPatterns()) {
		errs = append(errs, pattern.Examples...)
	}
	matcher := Matcher()
	for _, err := range errs {
		for _, message := range []string{"command failed", "Failed to start cAdvisor", "Failed to start ContainerManager"} {
			line := header + fmt.Sprintf("%q err=%q", message, err)
			if got := read(matcher, line); got.Scope != evidence.NodeScope || got.Stage != evidence.StageKubeletStart {
				t.Errorf("got %s at %s for %s", got.Reason, got.Stage, line)
			}
		}
	}
}

func TestAQuotationExcusesOnlyWhatAPodChooses(t *testing.T) {
	const (
		nodesFault = "ContainerStartFailing at container start, generic"
		podsFault  = "excused at container start"
		mount      = "mount failed: exit status 32 Mounting arguments: -t nfs a:/b /c Output: "
		inMemory   = `MountVolume.SetUp failed for volume "a" : mount failed: Mounting arguments: -t tmpfs tmpfs /var/lib/kubelet/pods/1/volumes/`
		sysctl     = ` failed (add): open /proc/sys/net/ipv6/conf/eth0/accept_ra: no such file or directory`
		noSpec     = `failed to generate container "12ab" spec: failed to generate apparmor spec opts: `
	)
	checkLines(t, []verdictCase{
		{syncError(containerError(runcSays + `error mounting "cgroup" to rootfs: too many open files in system`)), nodesFault},
		{syncError(containerError("container create failed: mount `proc` to `/proc`: Operation not permitted")), nodesFault},
		{syncError(containerError(runcSays + `error mounting "/proc" to rootfs at "/host/proc": not a directory`)), podsFault},
		{syncError(containerError(noSpec + `exec: "apparmor_parser": executable file not found in $PATH`)), nodesFault},
		{syncError(containerError("load apparmor profile /tmp/cri-containerd.apparmor.d12: parser error")), nodesFault},
		{syncError(containerError(noSpec + "apparmor profile not found web")), podsFault},
		{
			header + volumeError(mount+"you might need a /sbin/mount.<type> helper program"),
			"MountsStuck at volumes, generic: disk.example.com",
		},
		{header + volumeError("rpc error: code = Internal desc = NoCredentialProviders"), "excused at volumes"},
		{
			header + `MountVolume.SetUp failed for volume "credentials" : rpc error: code = Internal desc = new words`,
			"MountsStuck at volumes, generic",
		},
		{header + volumeError(mount+"access denied by server"), "excused at volumes"},
		{header + volumeError(mount+"Operation not supported"), "excused at volumes"},
		{header + inMemory + "kubernetes.io~empty-dir/a Output: Operation not supported", "MountsStuck at volumes, generic"},
		{header + inMemory + "kubernetes.io~projected/a Output: permission denied", "MountsStuck at volumes, generic"},
		{header + inMemory + "kubernetes.io~secret/a", "MountsStuck at volumes, generic"},
		{header + volumeError(mount+"/dev/sdb already mounted or mount point busy"), "MountsStuck at volumes, generic: disk.example.com"},
		{syncError(sandboxError("failed (add): error getting IP from IPAM: resource already exists: 192.0.2.7")), "excused at sandbox"},
		{syncError(sandboxError(`plugin type="bridge"` + sysctl)), "SandboxFailing at sandbox, generic: the network plugin fails"},
		{syncError(sandboxError(`plugin type="tuning"` + sysctl)), "excused at sandbox"},
		{syncError(sandboxError(`RuntimeHandler "kata" not supported`)), "excused at sandbox"},
	})
}

func TestOnlyTheStoresOwnStepsBlameAPullOnTheNode(t *testing.T) {
	const inspect = `failed to "StartContainer" for "main" with ImageInspectError: "Failed to inspect image \"web\": `
	checkLines(t, []verdictCase{
		{syncError(inspect + `new words"`), "ImagePullsStuck at image, generic: the runtime's store fails"},
		{syncError(inspect + `short name mode is enforcing, but image name web returns ambiguous list"`), "excused at image"},
		{syncError(imageError("failed to extract layer sha256:12ab: unexpected EOF")), "excused at image"},
	})
}

func TestCatalogueIsWhole(t *testing.T) {
	seen := map[Reason]bool{}
	for _, p := range Problems() {
		lacksText := slices.Contains([]string{p.Title, p.Fix, p.Meaning, p.Detection(), p.Advice}, "")
		if seen[p.Reason] || lacksText || len(p.Title+p.Fix) > 170 {
			t.Errorf("%s is declared twice, lacks a part, or is too long for a table", p.Reason)
		}
		seen[p.Reason] = true
		for _, cause := range p.Causes {
			if _, known := Lookup(cause); !known {
				t.Errorf("%s has the unknown cause %s", p.Reason, cause)
			}
		}
	}
}

// Each error was seen on the lab's node with CRI-O 1.34 and crun 1.21, for a pod with that mistake.
func TestCRIOsWordsForATenantsMistakeExcuseThePod(t *testing.T) {
	const failed = "container create failed: "
	var cases []verdictCase
	for _, err := range []string{
		failed + "executable file `/none` not found: No such file or directory\n",
		failed + "the path `/bin` is not a regular file: Operation not permitted\n",
		failed + "mount `/tmp/afile` to `bin`: Not a directory\n",
		failed + "mkdir `/proc/sys/x`: No such file or directory\n",
		"mkdir /var/lib/containers/storage/overlay/12ab/merged/bin/busybox: not a directory",
		`setup seccomp: unable to load local profile "/var/lib/kubelet/seccomp/absent": open /var/lib/kubelet/seccomp/absent: no such file or directory`,
	} {
		cases = append(cases, verdictCase{syncError(containerError(err)), "excused at container start"})
	}
	for _, err := range []string{
		"failed to find runtime handler absent from runtime list map[crun:0x12ab]",
		"failed to pin namespaces [0x12ab]: [pinns:w]: failed to write to /proc/sys/net/ipv4/ip_local_port_range: Invalid argument\n" +
			"[pinns:e]: Failed to configure sysctls after unshare: Invalid argument\n exit status 1",
	} {
		cases = append(cases, verdictCase{syncError(sandboxError(err)), "excused at sandbox"})
	}
	checkLines(t, cases)
}
