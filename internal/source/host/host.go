//go:build linux

// Package host is the source for what all pods share: the kernel's limits, and
// the filesystems that the kubelet and the runtime write to.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/source"
)

// A Source fills Evidence.Host. It reads Evidence.Systemd, Kubelet, Runtime, Log, Cgroups and Pods.
type Source struct {
	hostRoot string
	// ownRoot is the agent's own root, which in a pod is not the host's.
	ownRoot   string
	statfs    func(string, *unix.Statfs_t) error
	load      func() (load, error)
	guard     source.Guard[evidence.Host]
	reception reception

	// Only the read under way uses these.
	last       evidence.Host
	limits     limits
	folders    []folder
	mountsRead time.Time
	runtimeDir string
	// images holds the growth of each folder, by its name.
	images map[string]growth
}

// New returns a Source that holds nothing open.
func New(options source.Options) *Source {
	return &Source{hostRoot: cmp.Or(options.HostRoot, "/"), ownRoot: "/", statfs: unix.Statfs, load: readLoad}
}

// Run has nothing to do, since Fill measures the host itself.
func (s *Source) Run(context.Context) {}

// Ready is true from the start.
func (s *Source) Ready() bool { return true }

// Fill sets e.Host.
func (s *Source) Fill(e *evidence.Evidence) {
	earlier := *e // A read that hangs outlives this call.
	// The load is read outside the guard, since overload is what can make the other reads late.
	load, loadErr := s.load()
	host, ok := s.guard.Do(func() evidence.Host { return s.read(earlier, load.threads, loadErr, time.Now()) })
	if !ok {
		host.Unreadable = source.Unreadable(evidence.HostUnreadable,
			"Measuring the kubelet's folder, the runtime's or /run hangs. See the kernel's log for a disk that does not answer")
	}
	host.Overloaded = load.overloads(runtime.NumCPU())
	host.RuntimeReceived = s.reception.measure(e, s.hostRoot, time.Now())
	e.Host = host
}

func (s *Source) read(e evidence.Evidence, threads int, loadErr error, now time.Time) evidence.Host {
	host := &s.last
	limitsErr := s.limits.read(host, &e, threads, now)
	host.Known, host.Unreadable = true, nil
	err := cmp.Or(s.readFilesystems(e, now), loadErr, limitsErr)
	// With no file handle left the agent can open nothing, and that is the measurement.
	if errors.Is(err, unix.ENFILE) {
		host.NoFiles.Extend(now, "fs.file-max is used up")
	} else if err != nil {
		host.Unreadable = source.Unreadable(evidence.HostUnreadable, "Cannot measure the host: %v. Check the agent's mounts, and the kernel's log", err)
	}
	return *host
}

func (s *Source) readFilesystems(e evidence.Evidence, now time.Time) (problem error) {
	host := &s.last
	runtimeDir := source.RuntimeDir(e.Kubelet.Unit, e.Runtime.Unit)
	// The mount table is read less often, since a host can have a thousand mounts.
	troubled := host.ReadOnly.Ticks > 0 || host.Full.Ticks > 0
	if troubled || runtimeDir != s.runtimeDir || now.Sub(s.mountsRead) >= source.SlowPeriod {
		folders, err := s.findFolders(e, runtimeDir)
		if err != nil {
			return err
		}
		s.folders, s.runtimeDir, s.mountsRead = folders, runtimeDir, now
	}
	var readOnly, full []string
	host.ImagesGrew = time.Time{}
	images := map[string]growth{}
	for _, folder := range s.folders {
		if folder.readOnly != "" && !folder.onlyImages {
			readOnly = append(readOnly, fmt.Sprintf("%s is read-only (%s)", folder.name, folder.readOnly))
		}
		var fs unix.Statfs_t
		if err := s.statfs(folder.path, &fs); err != nil {
			problem, s.mountsRead = fmt.Errorf("%s: %w", folder.name, err), time.Time{}
			continue
		}
		if shortage := shortage(fs); shortage != "" && !folder.onlyImages {
			full = append(full, folder.name+" "+shortage)
		}
		if folder.images {
			g := s.images[folder.name]
			if grew := g.add(now, (fs.Blocks-fs.Bfree)*blockSize(fs)); grew.After(host.ImagesGrew) {
				host.ImagesGrew = grew
			}
			images[folder.name] = g
		}
	}
	s.images = images
	if mount := e.Systemd.ReadOnlyMount; mount != "" && readOnly == nil {
		readOnly = append(readOnly, mount+" is read-only (the host has it mounted ro)")
	}
	host.ReadOnly.Extend(now, strings.Join(readOnly, "; "))
	host.Full.Extend(now, strings.Join(full, "; "))
	return problem
}
