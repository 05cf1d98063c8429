//go:build linux

package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/nodeagent/nodeagent/internal/reach"
)

// lock waits until no other agent, whether a pod or a host service, is active on the node. The
// kernel frees the lock however its holder dies.
func (a *Agent) lock(ctx context.Context) (release func(), locked bool) {
	path := filepath.Join(a.StateDir, a.NodeName+".lock")
	err := os.MkdirAll(a.StateDir, 0o700)
	var file *os.File
	if err == nil {
		// A read-only file can be locked, and opens even if the disk has been remounted read-only.
		file, err = os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	}
	for err == nil {
		if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			if a.standby.Swap(false) {
				a.Log.Info("taking over from the other agent")
			}
			return func() { _ = file.Close() }, true
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			_ = file.Close()
			break
		}
		if err = nil; !a.standby.Swap(true) {
			a.Log.Info("standing by: another agent on this node holds the lock", zap.String("lock", path))
		}
		if reach.Pause(ctx, time.Second); ctx.Err() != nil {
			_ = file.Close()
			return nil, false
		}
	}
	a.standby.Store(false)
	a.Log.Warn("cannot lock the state folder, so a second agent on this node would report too: mount /var/lib/nodeagent, writable", zap.Error(err))
	return func() {}, true
}
