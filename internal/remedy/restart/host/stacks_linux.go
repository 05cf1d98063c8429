package host

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeagent/nodeagent/internal/journal"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	"github.com/nodeagent/nodeagent/internal/text"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

const (
	// signalPatience is how long a process gets to act on a signal. One whose cgroup is frozen never does.
	signalPatience = 5 * time.Second
	// longestRevival is the longest RestartSec worth waiting out. kubeadm's and OpenShift's is 10 s.
	longestRevival = 15 * time.Second
	// maxStackBytes is how much of a dump is saved. Its start has the oldest goroutines, the main loops among them.
	maxStackBytes = 2 << 20

	// Go's runtime prints the first on SIGQUIT. The others are from dumpStacks in containerd's cmd/containerd/command/main.go.
	quitDumpStart       = "SIGQUIT: quit"
	containerdDumpStart = "=== BEGIN goroutine stack dump ==="
	containerdDumpEnd   = "=== END goroutine stack dump ==="
)

// whyNotQuit returns "" if systemd would answer the kubelet's death with a prompt restart, and with nothing else.
func (h *Host) whyNotQuit(ctx context.Context, client *systemd.Client, unit string) string {
	switch revival, err := client.Revival(ctx, unit); {
	case h.options.KubeletLog != "":
		return "the kubelet does not log to the journal"
	case err != nil:
		return "systemd does not tell whether it would start the kubelet again"
	case revival.Exceptions, revival.Restart != "always" && (revival.Restart != "on-failure" || revival.CrashIsSuccess):
		return unit + " may not be restarted when it exits with status 2"
	case revival.Delay > longestRevival:
		return unit + " has a RestartSec over " + text.Age(longestRevival)
	case revival.SideEffects:
		return "a failure of " + unit + " sets off other units or actions"
	}
	return ""
}

// Quit restarts the kubelet by SIGQUIT, on which it logs its stacks and exits. systemd then
// starts the next one, unless someone is stopping the unit.
func (h *Host) Quit(ctx context.Context, unit string) error {
	client := h.systemd(0)
	defer client.Close()
	before, err := activeService(ctx, client, unit)
	if err != nil {
		return err
	}
	if err := client.SignalMain(ctx, unit, syscall.SIGQUIT); errors.Is(err, systemd.ErrNotSent) {
		return h.Restart(ctx, unit)
	} else if err != nil {
		return err
	}
	var now systemd.Service
	ended := func() bool {
		now, err = client.Service(ctx, unit)
		return err != nil || now.State != "active" || now.Started != before.Started
	}
	// A dump of many goroutines into a busy journal takes some seconds.
	if poll(ctx, 2*signalPatience, ended) {
		poll(ctx, longestRevival+signalPatience, func() bool { return ended() && now.State != "activating" && now.State != "deactivating" })
		return nil
	}
	// The signal had no effect. It is still pending, so no error from here on can say that nothing was sent.
	if err = h.Restart(ctx, unit); errors.Is(err, systemd.ErrNotSent) {
		return errors.New(err.Error())
	}
	return err
}

// DumpStacks has the runtime write out its stacks, which it survives.
func (h *Host) DumpStacks(ctx context.Context, unit restart.Unit) (stacks, whyNone string) {
	client := h.systemd(0)
	defer client.Close()
	// SIGUSR1 would end a wrapper script, and a shim.
	definition, err := client.Definition(ctx, unit.Name)
	if err != nil || len(definition.Command) == 0 || path.Base(definition.Command[0])+".service" != unit.Name {
		return "", "the unit's main process is not known to be the runtime itself"
	}
	asked := time.Now()
	if err := client.SignalMain(ctx, unit.Name, syscall.SIGUSR1); err != nil {
		return "", fmt.Sprintf("it could not be sent SIGUSR1 (%s)", text.Quote(err.Error()))
	}
	// A stopped process keeps SIGUSR1 pending. The restart would wake it too, but with SIGTERM also pending
	// (kill_and_sigcont in systemd). Its threads then take the two in either order, and containerd
	// exits without a dump if SIGTERM comes first (handleSignals in its cmd/containerd/command/main_unix.go).
	_ = client.SignalMain(ctx, unit.Name, syscall.SIGCONT) // This does nothing to a process that runs.
	if unit.Name == crioUnit {
		// See writeCrioGoroutineStacks in CRI-O's cmd/crio/main.go. The agent cannot see that file.
		poll(ctx, signalPatience/2, func() bool { return false })
		return "", "CRI-O writes them to /tmp/crio-goroutine-stacks-*.log on the node"
	}
	if stacks = h.LoggedStacks(ctx, unit, asked); stacks == "" {
		return "", "it logged none within " + text.Age(signalPatience) + " of SIGUSR1, as when its cgroup is frozen"
	}
	return stacks, ""
}

// LoggedStacks returns the first dump that the unit has logged since then. journald writes
// some time after the program does, so this waits until the dump is whole.
func (h *Host) LoggedStacks(ctx context.Context, unit restart.Unit, since time.Time) (stacks string) {
	poll(ctx, signalPatience, func() bool {
		before := stacks
		if stacks = h.readStacks(ctx, unit, since); unit.Runtime {
			return strings.Contains(stacks, containerdDumpEnd)
		}
		return stacks != "" && stacks == before // A kubelet's dump has no last line to look for.
	})
	return stacks
}

func (h *Host) readStacks(ctx context.Context, unit restart.Unit, since time.Time) string {
	start := quitDumpStart
	if unit.Runtime {
		start = containerdDumpStart
	}
	var dump strings.Builder
	var pid string
	ended := false
	h.readJournal(ctx, unit.Name, time.Since(since), func(e journal.Entry) {
		if dump.Len() == 0 && strings.Contains(e.Message, start) {
			pid = e.PID
		}
		if pid == "" || e.PID != pid || ended || dump.Len() >= maxStackBytes {
			return
		}
		dump.WriteString(e.Message[:min(len(e.Message), maxStackBytes-dump.Len())])
		if !e.Split {
			dump.WriteByte('\n')
			ended = unit.Runtime
		}
	})
	if unit.Runtime {
		// containerd quotes the whole dump as one line.
		return strings.NewReplacer(`\n`, "\n", `\t`, "\t").Replace(dump.String())
	}
	return dump.String()
}

// poll reports whether done came true in time.
func poll(ctx context.Context, limit time.Duration, done func() bool) bool {
	condition := func(context.Context) (bool, error) { return done(), nil }
	return wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, limit, true, condition) == nil
}
