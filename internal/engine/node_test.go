package engine_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

var start = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

// A node stands for the sources. It begins healthy, and a script does things to it.
type node struct {
	t *testing.T
	evidence.Evidence
	settings engine.Settings
	state    engine.State
	history  logmatch.History
	// skew is how far the clock that stamps the pods has been stepped.
	skew time.Duration
	// faults holds what each measurement finds wrong, and repeats the lines that are still to come.
	faults  map[string]string
	repeats []repeat
	pulling bool
	// healthy holds when each condition that is False became so.
	healthy map[catalog.Condition]time.Time
}

type repeat struct {
	next, until time.Time
	every       time.Duration
	say         func()
}

func newNode(t *testing.T) *node {
	booted := start.Add(-time.Hour)
	n := &node{t: t, settings: engine.DefaultSettings(), faults: map[string]string{}, Evidence: evidence.Evidence{
		Now:     start,
		Systemd: evidence.Systemd{Known: true, Answered: true, SliceDelegate: "unsupported"},
		Kubelet: evidence.Kubelet{Unit: "kubelet.service", State: "active", Started: booted},
		Runtime: evidence.Runtime{Unit: "crio.service", State: "active", Started: booted},
		Cgroups: evidence.Cgroups{
			Known: true, Systemd: true, HadTree: true, Present: map[string]bool{}, Sandboxed: map[string]bool{}, Mounted: map[string]bool{},
		},
		Host: evidence.Host{Known: true, ImagesGrew: booted},
		Log:  evidence.Log{Known: true, Hits: map[string]evidence.Hit{}},
		Pods: evidence.Pods{Known: true, ReadySince: booted, WatchedSince: booted},
	}}
	n.history.Enter("first", booted)
	return n
}

func (n *node) elapsed() time.Duration { return n.Now.Sub(start) }
func (n *node) pass(d time.Duration)   { n.Now = n.Now.Add(d) }
func (n *node) stamp() time.Time       { return n.Now.Add(n.skew) }

func (n *node) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		n.t.Fatal(err)
	}
	return d
}

func (n *node) streaks() map[string]*evidence.Streak {
	return map[string]*evidence.Streak{
		"silent": &n.Systemd.Silent, "slice-fails": &n.Systemd.SliceFails, "scope-refused": &n.Systemd.ScopeRefused,
		"no-kubepods": &n.Cgroups.NoTree, "no-controller": &n.Cgroups.Incomplete, "cgroups-full": &n.Cgroups.Full,
		"no-pids": &n.Host.NoPIDs, "no-inotify": &n.Host.NoInotify, "read-only": &n.Host.ReadOnly, "full": &n.Host.Full,
		"runtime-frozen": &n.Runtime.Frozen,
	}
}

// tick does what the sources would, and runs the engine.
func (n *node) tick() engine.Diagnosis {
	for i := range n.repeats {
		if r := &n.repeats[i]; !n.Now.Before(r.next) && !n.Now.After(r.until) {
			r.next = r.next.Add(r.every)
			r.say()
		}
	}
	for name, streak := range n.streaks() {
		streak.Extend(n.Now, n.faults[name])
	}
	n.Systemd.Asked = n.Now
	if n.pulling {
		n.Host.ImagesGrew = n.Now
	}
	missing := map[string]evidence.Streak{}
	for _, pod := range n.Pods.All {
		due := pod.Active() && !pod.Admitted.IsZero() && (pod.HostNetwork || !n.Pods.ReadySince.IsZero())
		if streak := n.Cgroups.Missing[pod.UID]; due && !n.Cgroups.Present[pod.UID] {
			streak.Extend(n.Now, "absent")
			missing[pod.UID] = streak
		}
	}
	n.Cgroups.Missing = missing
	n.history.Fill(&n.Log, n.Now)
	e := n.Evidence
	if !e.Pods.Known {
		e.Pods, e.Cgroups.Missing = evidence.Pods{Unreadable: e.Pods.Unreadable}, nil
	}
	var d engine.Diagnosis
	n.state, d = engine.Step(n.state, e, n.settings)
	healthy := map[catalog.Condition]time.Time{}
	for _, verdict := range d.Verdicts {
		if verdict.Status == engine.False {
			healthy[verdict.Condition] = cmp.Or(n.healthy[verdict.Condition], n.Now)
		}
	}
	n.healthy = healthy
	return d
}

// do runs "VERB WORDS...[: TEXT]".
func (n *node) do(command string) {
	head, text, _ := strings.Cut(command, ": ")
	words := strings.Fields(head)
	switch verb, args := words[0], words[1:]; verb {
	case "end":
	case "pod":
		for name := range strings.SplitSeq(args[0], ",") {
			n.changePod(name, args[1:], text)
		}
	case "fail":
		n.schedule(args[2:], func() {
			for name := range strings.SplitSeq(args[0], ",") {
				n.say(syncError(name, args[1], text), slices.Contains(args, "quoted"))
			}
		})
	case "log":
		n.schedule(args, func() { n.say(kubeletlog.ParseFragment(text), false) })
	case "canaries":
		n.passCanaries(args[0], args[1:])
	case "measure":
		if n.streaks()[args[0]] == nil {
			n.t.Fatalf("there is no measurement %q", args[0])
		}
		n.faults[args[0]] = text
	case "kubelet":
		n.changeKubelet(args[0])
	case "runtime":
		n.runtimeDies(args[0], args[1])
	case "agent":
		n.restartAgent(slices.Contains(args, "rereading"))
	case "unreadable", "readable":
		n.changeSource(evidence.Source(args[0]), verb == "readable")
	case "config":
		n.configure(text)
	case "set":
		n.set(args[0], text)
	default:
		n.t.Fatalf("there is no command %q", verb)
	}
}

// passCanaries replaces the canary at each tick with one that runs, so many times, and then removes the last.
func (n *node) passCanaries(count string, changes []string) {
	left, _ := strconv.Atoi(count)
	n.repeats = append(n.repeats, repeat{n.Now, n.Now.Add(time.Duration(left) * tickEvery), tickEvery, func() {
		if at := slices.IndexFunc(n.Pods.All, func(pod evidence.Pod) bool { return pod.Canary }); at >= 0 {
			n.changePod(n.Pods.All[at].Name, []string{"gone"}, "")
		}
		if left--; left >= 0 {
			n.changePod(fmt.Sprint("canary-at-", n.elapsed().Seconds()), append([]string{"running"}, changes...), "")
		}
	}})
}

// schedule says a thing now, or with "every D for D" again and again.
func (n *node) schedule(args []string, say func()) {
	if len(args) < 4 {
		say()
		return
	}
	n.repeats = append(n.repeats, repeat{n.Now, n.Now.Add(n.duration(args[3])), n.duration(args[1]), say})
}

func (n *node) say(record kubeletlog.Record, maybeQuoted bool) {
	record.Severity = 'E'
	for _, rule := range n.settings.Rules {
		if rule.Pattern.MatchString(record.Message) {
			n.Log.Hits[rule.Key()] = evidence.Hit{Time: n.Now, Text: record.Message}
		}
	}
	if m, ok := catalog.Matcher().Match(record); ok {
		m.Time, m.MaybeQuoted = n.Now, maybeQuoted
		n.history.Add(m)
	}
}

// uidOf gives a pod whose name starts with "static" the form of a static pod's UID.
func uidOf(name string) string {
	if strings.HasPrefix(name, "static") {
		return fmt.Sprintf("%032x", len(name))
	}
	return "uid-" + name
}

// syncError wraps an error as the kubelet does at a stage.
func syncError(name, stage, err string) kubeletlog.Record {
	wrapped := map[string]string{
		"cgroup":    "failed to ensure that the pod: U cgroups exist and are correctly applied: failed to create container for [kubepods podU] : " + err,
		"volumes":   `MountVolume.SetUp failed for volume "data" : ` + err,
		"sandbox":   `failed to "CreatePodSandbox" for "` + name + `" with CreatePodSandboxError: ` + strconv.Quote(err),
		"image":     `failed to "StartContainer" for "main" with ErrImagePull: ` + strconv.Quote(err),
		"container": `failed to "StartContainer" for "main" with RunContainerError: ` + strconv.Quote(err),
		"stop":      `failed to "KillPodSandbox" for "` + name + `" with KillPodSandboxError: ` + strconv.Quote(err),
		"sync":      err,
	}[stage]
	return kubeletlog.Record{Message: kubeletlog.SyncMessage, Err: wrapped, Pod: kubeletlog.Pod{Namespace: "shop", Name: name, UID: uidOf(name)}}
}

func (n *node) changePod(name string, changes []string, text string) {
	uid := uidOf(name)
	at := slices.IndexFunc(n.Pods.All, func(pod evidence.Pod) bool { return pod.UID == uid })
	if at < 0 {
		at = len(n.Pods.All)
		n.Pods.All = append(n.Pods.All, evidence.Pod{
			Namespace: "shop", Name: name, UID: uid, Owner: evidence.OwnerByName("shop", name), Phase: "Pending", Created: n.stamp(),
			Canary: strings.HasPrefix(name, "canary"),
		})
	}
	for _, change := range changes {
		change, value, _ := strings.Cut(change, "=")
		pod := &n.Pods.All[at]
		if n.advance(pod, change) {
			continue
		}
		switch change {
		case "no-cgroup":
			delete(n.Cgroups.Present, uid)
		case "sandbox-cgroup":
			n.Cgroups.Sandboxed[uid] = true
		case "mounted":
			n.Cgroups.Mounted[uid] = true
		case "host-network":
			pod.HostNetwork = true
		case "succeeded":
			n.advance(pod, "running")
			pod.Phase, pod.Running, pod.Ready = "Succeeded", false, false
		case "namespace":
			pod.Namespace = value
		case "odd-limits":
			pod.OddLimits = true
		case "volume":
			pod.Volume = "the claim " + value
		case "registry":
			pod.Registry = value
		case "always":
			pod.AlwaysPulls = true
		case "pulled":
			pod.Pulled, pod.FirstRegistry = true, value
		case "driver":
			pod.Controller, pod.Plugin.Driver = "DaemonSet/csi", value
		case "unready":
			pod.Ready = false
		case "device":
			pod.Devices = value
		case "system":
			pod.PriorityClass, pod.Controller, pod.Template = "system-node-critical", cmp.Or(value, "DaemonSet/dns"), text
		case "start-error":
			pod.Waiting, pod.WaitingReason, pod.WaitingMessage = evidence.StageContainer, "StartError", text
		case "pull-error":
			pod.Waiting, pod.WaitingReason, pod.WaitingMessage = evidence.StageImage, "ErrImagePull", text
		case "failed":
			pod.Phase, pod.Rejection, pod.RejectionMessage = "Failed", value, text
		case "crashing":
			pod.Phase, pod.Crash = "Running", evidence.Crash{Container: "main", ExitCode: 1, Restarts: 3, Ran: time.Second, Looping: true}
		case "restarted":
			pod.Crash = evidence.Crash{Container: "main", ExitCode: 255, Restarts: 3, Ran: n.duration(value), UpSince: n.stamp()}
		case "deleting":
			pod.Terminating, pod.Left, pod.StopGrace = true, n.stamp(), n.duration(value)
		case "gone", "forced":
			pod.Left = n.stamp()
			n.Cgroups.Present[uid] = n.Cgroups.Present[uid] && change == "forced"
			n.Pods.Departed = append(n.Pods.Departed, *pod)
			n.Pods.All = slices.Delete(n.Pods.All, at, at+1)
		default:
			n.t.Fatalf("a pod cannot be %q", change)
		}
	}
}

// advance takes a pod through each step up to the one named, if that is a step.
func (n *node) advance(pod *evidence.Pod, to string) bool {
	steps := slices.Index([]string{"admitted", "cgroup", "sandbox", "running"}, to) + 1
	if steps >= 1 && pod.Admitted.IsZero() {
		pod.Admitted = n.stamp()
	}
	if steps >= 2 && !n.Cgroups.Present[pod.UID] {
		n.Cgroups.Present[pod.UID] = true
		n.Cgroups.BornAfter, n.Cgroups.BornBefore = n.Now.Add(-tickEvery), n.Now
	}
	pod.HasSandbox = pod.HasSandbox || steps >= 3
	if steps == 4 {
		pod.Phase, pod.Running, pod.Ready, pod.Started = "Running", true, true, n.stamp()
		pod.Waiting, pod.WaitingReason = 0, ""
	}
	return steps > 0
}

func (n *node) changeKubelet(change string) {
	if change != "restart" && change != "crash" {
		n.Kubelet.State = change
		return
	}
	n.Kubelet.State, n.Kubelet.Started = "active", n.Now
	n.history.Enter(n.Now.String(), n.Now)
	n.Kubelet.Restarts++
	if change == "restart" {
		n.Kubelet.Restarts = 0
	}
}

// runtimeDies has systemd log that result for the unit, and start it again.
func (n *node) runtimeDies(unit, result string) {
	if m, ok := catalog.Matcher().MatchRuntimeDeath(unit + ".service: Failed with result '" + result + "'."); ok {
		m.Time = n.Now
		n.history.Add(m)
	}
	if n.Runtime.Unit == unit+".service" {
		n.Runtime.Restarts++
	}
}

// restartAgent keeps only what the node would, and unless it rereads the log loses that, as in a flood.
func (n *node) restartAgent(rereads bool) {
	var records []evidence.Record
	saved, err := json.Marshal(n.state.Records())
	if err = cmp.Or(err, json.Unmarshal(saved, &records)); err != nil {
		n.t.Fatal(err)
	}
	n.state = engine.State{}.Restore(records, n.healthy, n.Now)
	if !rereads {
		n.history = logmatch.History{}
	}
	n.Cgroups.BornAfter, n.Cgroups.BornBefore, n.Cgroups.Missing = time.Time{}, time.Time{}, nil
	n.Pods.Departed, n.Pods.WatchedSince = nil, n.Now
	clear(n.Log.Hits)
	for _, streak := range n.streaks() {
		*streak = evidence.Streak{}
	}
}

func (n *node) changeSource(source evidence.Source, readable bool) {
	set := func(field **evidence.Unreadable, reason evidence.Reason) {
		if *field = nil; !readable {
			*field = &evidence.Unreadable{Reason: reason}
		}
	}
	switch source {
	case evidence.SystemdSource:
		set(&n.Systemd.Unreadable, evidence.SystemdUnreachable)
	case evidence.CgroupsSource:
		set(&n.Cgroups.Unreadable, evidence.CgroupsUnreadable)
	case evidence.HostSource:
		set(&n.Host.Unreadable, evidence.HostUnreadable)
	case evidence.LogSource:
		set(&n.Log.Unreadable, evidence.LogUnreadable)
	case evidence.PodsSource:
		set(&n.Pods.Unreadable, evidence.PodsUnreadable)
		n.Pods.Known = readable
	}
}

func (n *node) configure(yaml string) {
	path := filepath.Join(n.t.TempDir(), "config.yaml")
	err := os.WriteFile(path, []byte(yaml), 0o600)
	loaded, loadErr := config.Load(path)
	if err = cmp.Or(err, loadErr); err != nil {
		n.t.Fatal(err)
	}
	n.settings = loaded.Diagnosis
}

func (n *node) set(name, value string) {
	switch name {
	case "no-api-server":
		n.Pods.Known = false
	case "not-ready":
		n.Pods.ReadySince = time.Time{}
	case "ready":
		n.Pods.ReadySince = n.stamp()
	case "cordoned":
		n.Pods.Cordoned = n.Now
	case "answers-privately":
		n.Systemd.AnswersPrivately = true
	case "slice-delegate":
		n.Systemd.SliceDelegate = value
	case "driver-clash":
		n.Cgroups.DriverClash = value
	case "units":
		n.Systemd.Units, _ = strconv.Atoi(value)
	case "overloaded":
		n.Host.Overloaded = value != "no"
	case "last-canary":
		n.Canary = evidence.Canary{On: true, Last: evidence.CanaryRun{Result: evidence.CanaryResult(value)}}
	case "runtime-state":
		n.Runtime.State = value
	case "runtime-restarts":
		n.Runtime.Restarts, _ = strconv.Atoi(value)
	case "drivers":
		n.Pods.Plugins = evidence.Plugins{Known: true, Drivers: strings.Fields(value)}
	case "attaching":
		n.Pods.Plugins.Attaching = true
	case "no-devices":
		n.Pods.Plugins.NoDevices = strings.Fields(value)
	case "received":
		n.Host.RuntimeReceived = n.Now
	case "pulling":
		n.pulling = true
	case "clock":
		n.skew += n.duration(value)
	default:
		n.t.Fatalf("there is no setting %q", name)
	}
}
