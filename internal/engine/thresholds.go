package engine

import (
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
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
		CanaryGrace:    12 * time.Second,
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

// duration gives the length of a delay that the catalogue names.
func (t *Thresholds) duration(d catalog.Delay) time.Duration {
	//exhaustive:enforce
	switch d {
	case catalog.TwoTicks:
		return twoTicks
	case catalog.TwiceCanaryGrace:
		return 2 * t.CanaryGrace
	case catalog.FourCanaryGraces:
		return 4 * t.CanaryGrace
	case catalog.ThirdOfVolumeGrace:
		return t.VolumeGrace / 3
	case catalog.ThirdOfStopGrace:
		return t.StopGrace / 3
	case catalog.AdmissionGrace:
		return t.AdmissionGrace
	case catalog.PodCgroupGrace:
		return t.PodCgroupGrace
	case catalog.VolumeGrace:
		return t.VolumeGrace
	case catalog.SandboxGrace:
		return t.SandboxGrace
	case catalog.StartGrace:
		return t.StartGrace
	case catalog.CanaryGrace:
		return t.CanaryGrace
	case catalog.PullGrace:
		return t.PullGrace
	case catalog.StopGrace:
		return t.StopGrace
	case catalog.SystemdGrace:
		return t.SystemdGrace
	case catalog.HostGrace:
		return t.HostGrace
	case catalog.LogGrace:
		return t.LogGrace
	}
	return 0
}

const (
	// twoTicks is the time between two quick ticks that must agree.
	twoTicks = 4 * time.Second
	// enoughTries keeps one slow probe, or a blip, from being a fault.
	enoughTries = 3
	// settled is the age at which a kubelet has survived its start.
	settled = time.Minute
	// crashWindow is how far back the kubelet's crashes count.
	crashWindow = 5 * time.Minute
)
