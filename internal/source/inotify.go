//go:build linux

package source

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// InotifyShortage is TryInotify for a caller that reports only a limit that is known to be used up.
func InotifyShortage() string {
	shortage, _ := TryInotify()
	return shortage
}

// TryInotify tries to make one more watch, and says which limit stops it. The limits are
// per user, and the agent is root as the kubelet is. After an error they are not known.
func TryInotify() (shortage string, _ error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if errors.Is(err, unix.EMFILE) {
		return "fs.inotify.max_user_instances is used up", nil
	} else if err != nil {
		return "", os.NewSyscallError("inotify_init1", err)
	}
	defer unix.Close(fd)
	if _, err = unix.InotifyAddWatch(fd, "/", unix.IN_DELETE_SELF); errors.Is(err, unix.ENOSPC) {
		return "fs.inotify.max_user_watches is used up", nil
	}
	return "", os.NewSyscallError("inotify_add_watch", err)
}
