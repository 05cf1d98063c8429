package restart

import (
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// A Task is a kind of intent. A repair is Ask, Prepare and Restart, with a new
// look at the node before each.
type Task int

// The tasks.
const (
	// Ask makes a Survey, and changes nothing.
	Ask Task = iota + 1
	// Prepare takes a slot for a minute, reads the log, and makes a Survey again.
	Prepare
	// Restart saves the evidence, marks the slot, and asks systemd once.
	Restart
	// DropSlot undoes Prepare, and FreeSlot gives up every slot that the node holds.
	DropSlot
	FreeSlot
)

// An Intent is one piece of work. The zero Intent asks for nothing.
type Intent struct {
	Task Task
	// Unit is the one to restart. Kubelet is the same, unless that is the runtime.
	Unit, Kubelet Unit
	Finding       engine.Finding
	// WithSlot is false with no API server.
	WithSlot     bool
	ControlPlane bool
	// Quit means that the kubelet is to be restarted by SIGQUIT, for its stacks.
	Quit bool
	// Announce is told just before systemd is asked.
	Announce remedy.Event
}

// A Result is what came of an intent.
type Result struct {
	Intent
	// Ended is on the clock of the evidence.
	Ended  time.Time
	Survey Survey
	// Hold is why a Restart stopped short of asking systemd.
	Hold *Hold
	// Err is why the task is known to have failed. NotSent adds that a Restart changed nothing.
	Err     error
	NotSent bool
}

// A Survey is what the host and the API server say when they are asked outright.
// The evidence may be seconds old, and a watch may lag.
type Survey struct {
	// Risks are those of the unit to restart. Kubelet is the same, unless that is the runtime.
	Risks, Kubelet Risks
	Cluster        remedy.Cluster
	// SlotErr is why the node can have no slot.
	SlotErr error
}

// Risks are signs on the host that a restart would go badly.
type Risks struct {
	SystemdSilent, Stopping bool
	// These two are about the unit.
	Inactive, JustStarted    bool
	NoInotify, ConfigChanged Sign
	// Devices is from the kubelet's own record, and stands in for the API server's pods.
	Devices struct {
		// Holders gives a resource for each pod's UID. It can name pods that have gone.
		Holders map[string]string
		Unknown string
	}

	// NoQuit is why SIGQUIT is no safe way to restart the kubelet.
	NoQuit string

	// The rest are about the runtime. Suspended means that someone ran 'systemctl freeze'.
	Suspended bool
	// StopsContainers is why containers may not outlive a restart.
	StopsContainers string
	// Dependents are the running services that systemd would restart with it.
	Dependents []string
}

// A Sign is the answer about one risk. The zero Sign means that the risk is absent.
type Sign struct {
	// Seen describes the risk, and Unknown says why it could not be checked.
	Seen, Unknown string
}

// NewSign takes the results of a check.
func NewSign(seen string, err error) Sign {
	if err != nil {
		return Sign{Unknown: err.Error()}
	}
	return Sign{Seen: seen}
}

// NoSlotError means that other nodes have the fleet's slots.
type NoSlotError struct{ Holders []string }

func (e *NoSlotError) Error() string {
	return "no repair slot is free: " + strings.Join(e.Holders, "; ")
}

// The steps. Each is the reason of an event.
const (
	StepHeld     remedy.Step = "RepairHeld"
	StepDryRun   remedy.Step = "RepairDryRun"
	StepStarted  remedy.Step = "RepairStarted"
	StepCured    remedy.Step = "RepairCured"
	StepUnproven remedy.Step = "RepairUnproven"
	StepFailed   remedy.Step = "RepairFailed"
)
