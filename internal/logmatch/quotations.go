package logmatch

import (
	"strings"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// A quotation is text from a pod's spec, its output or its registry. Nothing
// from its opening phrase on counts against the node.
type quotation struct {
	phrases string
	// reason is that of a line in which no pattern matches before the quotation.
	// If it is empty, such a line is no match.
	reason evidence.Reason
	// stage is the one at which the line excuses its pod. If it is zero, that is
	// the line's own stage.
	stage evidence.Stage
	// needs is as in evidence.Match. It is zero where the words repeat what the spec says.
	needs evidence.Feature
	// notAt are the stages at which the quotation does not explain the failure.
	notAt evidence.Stage
	// fromRegistry means that the phrases open a quotation only in a pull's error.
	fromRegistry bool
	// nodesOwn, if set, finds the quotations that are about something which no pod's spec can
	// choose. They excuse no pod, though their words are still not trusted.
	nodesOwn func(trusted, quoted string) bool
}

// excuses reports whether the quotation, if there is one, explains a failure at the stage.
func (q *quotation) excuses(stage evidence.Stage, trusted, quoted string) bool {
	return q != nil && !stage.In(q.notAt) && (q.nodesOwn == nil || !q.nodesOwn(trusted, quoted))
}

func (q *quotation) stageFor(stage evidence.Stage) evidence.Stage {
	if q.stage != 0 {
		return q.stage
	}
	return stage
}

func quotations() []quotation {
	// A sandbox's image and command are the node's own, as are the programs that mount and stop.
	const nodesOwnPrograms = evidence.StageSandbox | evidence.StageVolumes | evidence.StageStop
	return []quotation{{
		// A back-off follows any failure, the node's too, so it excuses no stage.
		reason: ContainerCrashing, stage: evidence.NoStage,
		phrases: "CrashLoopBackOff|Back-off restarting failed|restarting failed container",
	}, {
		reason: imageUnavailable, stage: evidence.StageImage,
		phrases: "ErrImageNeverPull|is not present with pull policy|InvalidImageName|Failed to apply default image tag|" +
			"couldn't parse image|SignatureValidationFailed|Source image rejected",
	}, {
		reason: imageUnavailable, stage: evidence.StageImage, notAt: evidence.StageSandbox, fromRegistry: true,
		phrases: "unexpected status|server message:|unexpected HTTP status|invalid status code|error parsing HTTP|malformed HTTP|" +
			"pull access denied|unauthorized: |denied: |unknown: |manifest unknown|toomanyrequests|reading manifest |" +
			"certificate is valid for|media type|mediatype",
	}, {
		// A container's command, working directory, user, environment and image volumes.
		reason: badContainerSpec, stage: evidence.StageContainer, notAt: nodesOwnPrograms,
		phrases: ` exec: "|"exec: "|executable file|chdir to cwd|mkdir to cwd|open executable|unable to find user|unable to find group|` +
			"no users found|invalid environment variable|no command specified|No command specified|runAsNonRoot|" +
			"failed to ensure image subpath|ImageVolumeMountFailed: sub path |: the path `",
	}, {
		// Its program, mounts and profiles, in words that a broken node can bring about too.
		reason: badContainerSpec, stage: evidence.StageContainer, notAt: nodesOwnPrograms, needs: evidence.LocalProfile,
		phrases: "exec user process caused|exec container process|exec format error|: exec /|" +
			"error mounting|rootfs_linux.go|error while creating mount source path|failed to generate spec|" +
			"failed to generate container|failed to mkdir|" +
			"cannot load seccomp profile|unable to load local profile|apparmor profile|AppArmor profile|apparmor is not supported|" +
			"not a shared mount|not a shared or slave mount|" + containerRoot + "|" + crunPhrases,
		nodesOwn: startsWith(
			// The runtime gives these to every container. The source of a pod's own mount is a path.
			`(error mounting |rootfs_linux\.go:\d+: mounting |: mount )[\\"\x60]+`+
				`(proc|sysfs|cgroup2?|mqueue|devpts|/run/\S+/sandboxes/\w+/shm)[\\"\x60]`,
			// containerd loads its default profile with this program.
			`failed to generate container \S+ spec: failed to generate apparmor spec opts: .*apparmor_parser`,
			`apparmor profile /\S*cri-containerd\.apparmor\.d\d+: `,
		),
	}, {
		reason: badContainerSpec, stage: evidence.StageContainer,
		phrases: "PostStartHook|postStart hook|PostStart hook",
	}, {
		reason: badContainerSpec, stage: evidence.StageStop,
		phrases: "PreStopHook|preStop hook|PreStop hook",
	}, {
		reason: badContainerSpec, stage: evidence.NoStage,
		phrases: "lifecycle hook",
	}, {
		// The runtime sets some sysctls for every pod.
		reason: badSandboxSpec, nodesOwn: pluginsSysctl, needs: evidence.Sysctls,
		phrases: `failed to write "|write sysctl|/proc/sys/net|/proc/sys/kernel/s|/proc/sys/kernel/m|the sysctl `,
	}, {
		// The runtime's default handler can be missing too.
		reason: badSandboxSpec, needs: evidence.RuntimeClass,
		phrases: `no runtime for "|failed to find runtime handler`,
	}, {
		reason: badSandboxSpec,
		phrases: `forbidden sysctl|RuntimeClass "|RuntimeHandler "|cannot open hostport|` +
			"network-attachment-definition|NetworkAttachmentDefinition|parsePodNetwork|" +
			"failed to construct FQDN|Failed to construct FQDN|sethostname",
	}, {
		// An event has only the message of a CreateContainerConfigError.
		reason: missingConfig, stage: evidence.StageContainer,
		phrases: "CreateContainerConfigError|couldn't find key|failed to prepare subPath|failed to create subPath|cannot find volume|" +
			"Error: stat /|Error: lstat /|Error: missing value for|Error: error SubPath|unable to provision SubPath|" +
			"Error: error DevicePath|breaks non-root policy|couldn't parse env file|environment variable key|" +
			"environment variable value for key|referenced by FileKeyRef|recursive read-only",
	}, {
		reason: missingConfig,
		phrases: `secret "|secrets "|configmap "|configmaps "|Couldn't get secret|Couldn't get configMap|references non-existent|` +
			`persistentvolumeclaim "|hostPath type check`,
	}, {
		// A signer's answer can hold any text. Kubernetes prints these in pkg/kubelet/podcertificate and pkg/kubelet/clustertrustbundle.
		reason: controlPlaneWait, stage: evidence.StageVolumes,
		phrases: "credential bundle is not issued yet|PodCertificateRequest was permanently|matched zero ClusterTrustBundles|" +
			"while getting ClusterTrustBundle",
	}, {
		// The pod runs on with its old limits.
		reason: badLimits, stage: evidence.NoStage,
		phrases: "ResizePodInPlace|UpdateContainerResources|updateContainerResources|Failed to resize",
	}, {
		reason: ProbeFailing, stage: evidence.NoStage,
		phrases: `ExecSync |Probe failed|probe failed|probe errored|Probe errored|probe warning|Probe terminated|probe for "|` +
			"Non-running container probed|Exec-Probe|HTTP-Probe",
	}, {
		reason: volumeFailing, phrases: mountArguments, nodesOwn: mountUnexplained,
	}, {
		// Dumps of objects.
		phrases: "Container{Name:|Container {Name:|v1.Pod{|&Pod{ObjectMeta|PodSandboxConfig{|v1.Event{|PodStatus{|" +
			"Patch status|Failed to update status|failed to patch status",
	}, {
		// Successes that name an image.
		phrases: `Pulling image|pulled image|Container image "`, notAt: evidence.StageSandbox,
	}}
}

// containerRoot is where CRI-O mounts a container's files. The rest of such a path is the pod's choice, as its working directory is.
const containerRoot = "/merged/"

// crunPhrases open crun's errors about a path, which is the pod's unless it is a cgroup's.
const crunPhrases = ": mount `|: cannot stat `|: chdir `|: chdir to `|: mkdir `|: mkdirat `|: creating `|: open `|: openat `|: openat2 `|" +
	": open_tree `|: move mount `|: create directory `|: cannot resolve `"

var cgroupPath = lazyRegexp("^: [^`]+`(/sys/fs/cgroup[^` ]*|(cpu|cpuset|memory|pids|hugetlb|io|cgroup|devices)\\.[\\w.]+)`")

// rawPhrases open the lines in which old kubelets put a pod's text as it is.
const rawPhrases = `Container{Name:|Container {Name:|probe for "|Readiness probe failed|Liveness probe failed|Startup probe failed|` +
	"-Probe Pod|Probe response|ExecSync |lifecycle hook|reStop hook|ostStart hook|" + mountArguments

// opensQuote reports whether a phrase does open a quotation, since the node's own errors have some of the same words.
func opensQuote(text string) bool {
	if value, ok := strings.CutPrefix(text, "failed to write "); ok {
		// A sysctl's value is any text, and a cgroup's is numbers and controllers.
		value = strings.TrimLeft(value, `\"`)
		value = value[:max(0, strings.IndexAny(value, `\"`))]
		forCgroup := strings.Trim(value, "0123456789 ,:+-") == "" || strings.HasPrefix(value, "+")
		return !forCgroup || len(value) > 60
	}
	if strings.HasPrefix(text, ": ") {
		return !cgroupPath().MatchString(text)
	}
	// Only the old form goes on with the probe's command.
	return !strings.HasPrefix(text, "ExecSync cmd from")
}

// startsWith finds the quotations that start with one of the expressions.
func startsWith(expressions ...string) func(trusted, quoted string) bool {
	// One anchor for all keeps the search from trying each position in the text.
	start := lazyRegexp(`^(?:` + strings.Join(expressions, "|") + `)`)
	return func(_, quoted string) bool { return start().MatchString(quoted) }
}

// pluginsSysctl finds a sysctl that a network plugin sets of its own accord.
func pluginsSysctl(trusted, quoted string) bool {
	return strings.HasPrefix(quoted, "/proc/sys/net") && strings.Contains(trusted, "failed (add)") && !strings.Contains(trusted, "tuning")
}
