package config

import (
	"fmt"
	"reflect"
	"strings"
)

// A Key is one of the config's.
type Key struct {
	// Path is as in quarantine.maxNodes, or pools[].name for a key of a list's items.
	Path, Default, Meaning string
}

// Keys returns them all, in the order of the file's schema.
func Keys() []Key { return keysOf("", reflect.ValueOf(defaultFile()), meanings()) }

func keysOf(prefix string, section reflect.Value, meanings map[string]string) (keys []Key) {
	for field, value := range section.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		key := Key{Path: prefix + name, Meaning: meanings[prefix+name]}
		switch {
		case value.Kind() == reflect.Struct:
			keys = append(keys, keysOf(key.Path+".", value, meanings)...)
			continue
		case !value.IsZero():
			key.Default = strings.ReplaceAll(fmt.Sprint(value), " ", ", ")
		}
		keys = append(keys, key)
		if value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct {
			keys = append(keys, keysOf(key.Path+"[].", reflect.Zero(value.Type().Elem()), meanings)...)
		}
	}
	return keys
}

func meanings() map[string]string {
	return map[string]string{
		"thresholds.owners":         "How many workloads must be stuck at one stage. Replicas count as one. An unknown cause that could lie in their specs takes one more.",
		"thresholds.admissionGrace": "How long pods may wait for the kubelet to admit them.",
		"thresholds.podCgroupGrace": "How long one admitted pod may wait for its cgroup. Four times this while other pods get theirs.",
		"thresholds.volumeGrace":    "How long pods may wait for their volumes. A third of it while no volume is being attached or gets mounted.",
		"thresholds.sandboxGrace":   "How long pods may keep failing on their way to start. A plugin that is starting gets as long.",
		"thresholds.startGrace":     "How long pods may wait for a sandbox or a container with no error. With no canary, how long their probes may fail.",
		"thresholds.canaryGrace":    "How long the canary may keep failing. With no error it is twice this, and four times for a pull or a stop.",
		"thresholds.pullGrace":      "How long pods may wait for images while no data arrives. Keep it well above 2m.",
		"thresholds.stopGrace":      "How long pods may stay Terminating past their own grace periods. With an error, a third of it.",
		"thresholds.systemdGrace":   "How long systemd or D-Bus may keep failing.",
		"thresholds.hostGrace":      "How long a filesystem or a network table may be full, a folder read-only, the runtime idle or a plugin gone.",
		"thresholds.logGrace":       "How long the kubelet may repeat an error about the whole node.",
		"thresholds.unknownGrace":   "How long a source may be unreadable before a False condition turns Unknown.",
		"thresholds.orphanGrace":    "How long a cgroup may outlive its pod.",
		"thresholds.rejectionAge":   "How long a pod that the kubelet rejected counts.",
		"thresholds.churnWindow":    "The time within which replacements are counted.",
		"thresholds.replacements":   "How many replacements of one system pod are churn.",
		"thresholds.podRestarts":    "How many restarts of a system pod are a crash loop, if it backs off for 40 s or restarts every two minutes.",
		"thresholds.kubeletCrashes": "How many crashes in five minutes are a crash loop.",
		"thresholds.maxUnits":       "How many loaded units systemd may have.",
		"thresholds.maxJobs":        "How many queued jobs systemd may have.",

		"disabledReasons":            "Reasons that are never reported or repaired. Their symptoms still are.",
		"systemPods.namespaces":      "The namespaces whose pods SystemPodProblem is about. * is any text.",
		"systemPods.priorityClasses": "The priority classes whose pods it is about too.",
		"systemPods.static":          "Whether it is about every static pod.",

		"rules":              "Your own patterns for the journal. They never lead to an action.",
		"rules[].reason":     "The rule's name, which must not be one of the agent's.",
		"rules[].condition":  "The condition that it sets. With none, it gives at most an event a minute.",
		"rules[].unit":       "The unit whose lines it reads. The default is the kubelet.",
		"rules[].identifier": "A syslog identifier, in place of a unit.",
		"rules[].kernel":     "Whether it reads the kernel's lines instead.",
		"rules[].pattern":    "An RE2 expression, found anywhere in the line.",
		"rules[].lines":      "How many of the latest lines the pattern sees.",
		"rules[].message":    "What it says. The default is the line.",
		"rules[].advice":     "What to do.",
		"rules[].clearAfter": "Replaces clearAfter for this rule.",
		"ruleFiles":          "node-problem-detector's journald and kmsg rule files, from the config's folder.",
		"clearAfter":         "How long no line must match before a rule's condition clears.",

		"repair.actions":                "The steps that a ladder may take: replace-system-pod, restart-runtime and restart-kubelet.",
		"repair.systemPods":             "The DaemonSets whose pods may be replaced. Install again when you change this or the actions.",
		"repair.systemPods[].namespace": "The DaemonSet's namespace.",
		"repair.systemPods[].daemonSet": "Its name.",
		"repair.alsoRepair":             "Reasons for which a restart of the kubelet counts as a known cure, and so is repeated.",
		"repair.cooldown":               "The wait after an attempt. It doubles with each in the window.",
		"repair.maxAttempts":            "How many attempts one node gets in the window. A whole ladder is one.",
		"repair.window":                 "How long an attempt counts.",
		"repair.slots":                  "How many nodes may be under repair at once. Give every agent the same number.",
		"repair.slotHold":               "How long a node that was not cured keeps its slot.",
		"repair.settle":                 "How long a cure must last, with nothing getting worse.",
		"repair.verifyTimeout":          "How long a step may take to show a cure.",
		"repair.stepGrace":              "How long the test may go on failing before the next step.",
		"repair.offlineDelay":           "The longest random wait before acting with no API server.",
		"repair.ignore":                 "Holds to pass over: NoInotify, ConfigChanged, DevicePods, ControlPlaneUnit, DependentUnits and LiveMounts.",

		"canary.period":    "Runs a canary when no pod has started, or no path has been tested, for this long.",
		"canary.timeout":   "How long a stuck canary stays. It must be more than twice canaryGrace.",
		"canary.fleetRate": "How many canaries a second the fleet runs when all of it restarts.",

		"quarantine.maxNodes":               "The fleet's cap on taints: a number or a percentage, up to 100 nodes. The default is 2%, from 1 to 10.",
		"quarantine.maxNodesPer":            "Further caps, one for each value of a label. The last open node of each value is never tainted.",
		"quarantine.maxNodesPer[].label":    "The label, such as topology.kubernetes.io/zone.",
		"quarantine.maxNodesPer[].maxNodes": "How many nodes with one value may be tainted.",
		"quarantine.probation":              "How long a first taint stays where no test can show a recovery. It doubles with each.",
		"quarantine.maxProbation":           "The longest wait for a probation or a release.",
		"quarantine.movesPerMinute":         "How many pods one node deletes in a minute.",

		"handOver.after":    "How long a tainted node must have had no remedy left.",
		"handOver.cooldown": "How long after a hand-over and a reboot there is no other.",

		"pools":              "Limits on the actions, by node. A node is in the first pool that picks it, and a node in none has the install's modes.",
		"pools[].name":       "The pool's name in events, metrics and history.",
		"pools[].selector":   "Its nodes, as for 'kubectl get nodes -l'. With none it takes all the rest.",
		"pools[].quarantine": "off, dry-run or on, as far as the install allows.",
		"pools[].movePods":   "The same for moves, which never exceed quarantine.",
		"pools[].repair":     "The same for the ladder.",
		"pools[].handOver":   "The same for the hand-over, which never exceeds quarantine.",
		"pools[].maxNodes":   "How many of its nodes may be tainted. With this, its last open node never is.",
	}
}
