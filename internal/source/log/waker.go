//go:build linux

package log

import (
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/nodeagent/nodeagent/internal/source"
)

// A folderWaker signals when a file in some folders changes. On a node with no
// inotify to spare it cannot, and its user must poll.
type folderWaker struct {
	wake    chan struct{}
	watcher *fsnotify.Watcher
	done    chan struct{}
	failed  time.Time
}

// watch reports whether it began to watch any of the folders, and whether it
// now watches them all.
func (w *folderWaker) watch(folders []string) (fresh, all bool) {
	if len(folders) == 0 || time.Since(w.failed) < time.Minute {
		return false, false
	}
	if w.watcher == nil {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			w.failed = time.Now()
			return false, false
		}
		w.watcher, w.done = watcher, make(chan struct{})
		go w.forward()
	}
	watched := w.watcher.WatchList()
	for _, folder := range folders {
		if slices.Contains(watched, folder) {
			continue
		}
		if w.watcher.Add(folder) != nil {
			w.failed = time.Now()
			return false, false
		}
		fresh = true
	}
	return fresh, true
}

func (w *folderWaker) forward() {
	defer close(w.done)
	for open := true; open; source.Signal(w.wake) {
		select {
		case _, open = <-w.watcher.Events:
		case _, open = <-w.watcher.Errors:
		}
		time.Sleep(5 * time.Millisecond) // This bounds the wake-ups, since a log file can change at every line.
	}
}

func (w *folderWaker) close() {
	if w.watcher != nil {
		_ = w.watcher.Close()
		<-w.done
	}
}
