package detect

import (
	"path"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// Thresholds say how bad, and for how long, a thing must be to be a problem.
type Thresholds struct {
	AdmissionGrace time.Duration `yaml:"admissionGrace"`
	PodCgroupGrace time.Duration `yaml:"podCgroupGrace"`
	VolumeGrace    time.Duration `yaml:"volumeGrace"`
	SandboxGrace   time.Duration `yaml:"sandboxGrace"`
	StartGrace     time.Duration `yaml:"startGrace"`
	CanaryGrace    time.Duration `yaml:"canaryGrace"`
	PullGrace      time.Duration `yaml:"pullGrace"`
	StopGrace      time.Duration `yaml:"stopGrace"`
	SystemdGrace   time.Duration `yaml:"systemdGrace"`
	HostGrace      time.Duration `yaml:"hostGrace"`
	LogGrace       time.Duration `yaml:"logGrace"`
	UnknownGrace   time.Duration `yaml:"unknownGrace"`
	OrphanGrace    time.Duration `yaml:"orphanGrace"`
	RejectionAge   time.Duration `yaml:"rejectionAge"`
	ChurnWindow    time.Duration `yaml:"churnWindow"`
	Replacements   int           `yaml:"replacements"`
	PodRestarts    int           `yaml:"podRestarts"`
	Owners         int           `yaml:"owners"`
	KubeletCrashes int           `yaml:"kubeletCrashes"`
	MaxUnits       int           `yaml:"maxUnits"`
	MaxJobs        int           `yaml:"maxJobs"`
}

// DefaultThresholds suit a node that nobody has tuned the agent for.
func DefaultThresholds() Thresholds {
	return Thresholds{
		AdmissionGrace: 45 * time.Second,
		PodCgroupGrace: 40 * time.Second,
		VolumeGrace:    150 * time.Second, // The kubelet says which volumes it waits for after 123 s.
		SandboxGrace:   90 * time.Second,
		StartGrace:     3 * time.Minute,
		CanaryGrace:    45 * time.Second,
		PullGrace:      210 * time.Second, // A slow pull may show on the disk only every two minutes.
		StopGrace:      2 * time.Minute,
		SystemdGrace:   30 * time.Second,
		HostGrace:      30 * time.Second,
		LogGrace:       30 * time.Second,
		UnknownGrace:   30 * time.Second,
		OrphanGrace:    10 * time.Minute,
		RejectionAge:   time.Hour,
		ChurnWindow:    10 * time.Minute,
		Replacements:   3,
		PodRestarts:    3,
		Owners:         2,
		KubeletCrashes: 3,
		MaxUnits:       100_000, // systemd refuses more than 131,072 names.
		MaxJobs:        10_000,
	}
}

// A Delay is how long a thing must last. The runbook shows its name.
type Delay struct {
	name string
	of   func(*Thresholds) time.Duration
}

func (d Delay) phrase() string {
	if d.name == "" {
		return ""
	}
	return " for " + d.name
}

// The delays that a problem can be declared with.
var (
	NoDelay        = Delay{"", func(*Thresholds) time.Duration { return 0 }}
	TwoLooks       = Delay{"two looks", func(*Thresholds) time.Duration { return secondLook }}
	AdmissionGrace = Delay{"admissionGrace", func(t *Thresholds) time.Duration { return t.AdmissionGrace }}
	PodCgroupGrace = Delay{"podCgroupGrace", func(t *Thresholds) time.Duration { return t.PodCgroupGrace }}
	VolumeGrace    = Delay{"volumeGrace", func(t *Thresholds) time.Duration { return t.VolumeGrace }}
	SandboxGrace   = Delay{"sandboxGrace", func(t *Thresholds) time.Duration { return t.SandboxGrace }}
	StartGrace     = Delay{"startGrace", func(t *Thresholds) time.Duration { return t.StartGrace }}
	PullGrace      = Delay{"pullGrace", func(t *Thresholds) time.Duration { return t.PullGrace }}
	StopGrace      = Delay{"stopGrace", func(t *Thresholds) time.Duration { return t.StopGrace }}
	SystemdGrace   = Delay{"systemdGrace", func(t *Thresholds) time.Duration { return t.SystemdGrace }}
	LogGrace       = Delay{"logGrace", func(t *Thresholds) time.Duration { return t.LogGrace }}
	HostGrace      = Delay{"hostGrace", func(t *Thresholds) time.Duration { return t.HostGrace }}
)

const (
	// secondLook parts two looks that must agree.
	secondLook = 4 * time.Second
	// enoughTries keeps one slow probe, or a blip, from being a fault.
	enoughTries = 3
	// settled is the age at which a kubelet has survived its start.
	settled = time.Minute
	// crashWindow is how far back the kubelet's crashes count.
	crashWindow = 5 * time.Minute
)

// SystemPods says which pods the cluster itself depends on.
type SystemPods struct {
	// Namespaces may hold a * for any text.
	Namespaces      []string `yaml:"namespaces"`
	PriorityClasses []string `yaml:"priorityClasses"`
	Static          bool     `yaml:"static"`
}

// Includes reports whether the pod is a system pod.
func (s SystemPods) Includes(pod evidence.Pod) bool {
	if s.Static && pod.Static || slices.Contains(s.PriorityClasses, pod.PriorityClass) {
		return true
	}
	return slices.ContainsFunc(s.Namespaces, func(pattern string) bool {
		matches, _ := path.Match(pattern, pod.Namespace) // The config's loader refuses a bad one.
		return matches
	})
}
