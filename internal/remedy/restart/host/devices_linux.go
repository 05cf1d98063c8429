package host

import (
	"encoding/json"
	"errors"

	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// deviceCheckpoint does not move with --root-dir. See newManagerImpl in Kubernetes' pkg/kubelet/cm/devicemanager/manager.go.
const deviceCheckpoint = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"

// deviceHolders returns a resource for the UID of each pod that the kubelet has given a device.
// The kubelet writes its checkpoint whenever it gives one, so with no file it has given none.
func deviceHolders(files *systemd.Files) (map[string]string, error) {
	if found, err := files.Lstat(deviceCheckpoint); len(found) == 0 {
		return nil, err
	}
	content, err := files.ReadFile(deviceCheckpoint)
	if err != nil {
		return nil, err
	}
	var checkpoint struct {
		Data *struct {
			PodDeviceEntries []struct{ PodUID, ResourceName string }
		}
	}
	// The decoder's error could quote the file, which holds the variables that plugins give to containers.
	if json.Unmarshal([]byte(content), &checkpoint) != nil || checkpoint.Data == nil {
		return nil, errors.New(deviceCheckpoint + " is damaged, or in a form that this agent does not know")
	}
	holders := map[string]string{}
	for _, entry := range checkpoint.Data.PodDeviceEntries {
		holders[entry.PodUID] = entry.ResourceName
	}
	return holders, nil
}
