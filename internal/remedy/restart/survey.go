package restart

import (
	"strings"

	"github.com/nodeagent/nodeagent/internal/remedy"
)

// A Survey is what the host and the API server say when they are asked directly.
// The evidence may be seconds old, and a watch may lag.
type Survey struct {
	// Risks are those of the unit to restart, if there is one.
	Risks, Kubelet Risks
	Pod            PodSurvey
	RuntimeHangs   bool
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
