package diagnose

import "time"

// Thresholds say how bad, and for how long, a thing must be to be a problem.
type Thresholds struct {
	PodCgroupGrace time.Duration `yaml:"podCgroupGrace"`
	SystemdGrace   time.Duration `yaml:"systemdGrace"`
	LogGrace       time.Duration `yaml:"logGrace"`
	SandboxGrace   time.Duration `yaml:"sandboxGrace"`
	UnknownGrace   time.Duration `yaml:"unknownGrace"`
	OrphanGrace    time.Duration `yaml:"orphanGrace"`
	Owners         int           `yaml:"owners"`
	KubeletCrashes int           `yaml:"kubeletCrashes"`
	MaxUnits       int           `yaml:"maxUnits"`
	MaxJobs        int           `yaml:"maxJobs"`
}

// Settings are the user's part in a diagnosis.
type Settings struct {
	Thresholds
	Disabled []Reason
	Rules    []Rule
}

// DefaultSettings suit a node that nobody has tuned the agent for.
func DefaultSettings() Settings {
	return Settings{Thresholds: Thresholds{
		PodCgroupGrace: 40 * time.Second,
		SystemdGrace:   30 * time.Second,
		LogGrace:       30 * time.Second,
		SandboxGrace:   90 * time.Second,
		UnknownGrace:   30 * time.Second,
		OrphanGrace:    10 * time.Minute,
		Owners:         2,
		KubeletCrashes: 3,
		MaxUnits:       100_000, // systemd refuses more than 131,072 names.
		MaxJobs:        10_000,
	}}
}

const (
	// secondLook parts two looks that must agree.
	secondLook = 4 * time.Second
	// logQuiet ends a fault that the kubelet logs every few seconds.
	logQuiet = 25 * time.Second
	// retryQuiet ends a pod's failure, which is retried every 10 to 15 s.
	retryQuiet = 2 * time.Minute
	// backOffQuiet ends a container's failure, whose back-off grows to 5 minutes.
	backOffQuiet = 6 * time.Minute
	// settled is the age at which a kubelet has survived its start.
	settled = time.Minute
	// crashWindow is how far back the kubelet's crashes count.
	crashWindow = 5 * time.Minute
)
