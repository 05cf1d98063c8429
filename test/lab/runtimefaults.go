//go:build linux

package lab

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
)

// RefusalText is the error of RefuseContainers. No real runtime says it.
const RefusalText = "the quillon ledger declines vessel 7"

//go:embed refuse-containers.sh
var refuseContainersScript string

// FreezeRuntime stops the runtime's main process. The shims or conmon, and the containers, run on.
//
// systemd kills a CRI-O that has not pinged its watchdog for 60 s, and it pings every 30 s.
// So this waits for a ping, which makes it 60 s each time.
func (n *Node) FreezeRuntime(ctx context.Context) (Fix, error) {
	const awaitPing = `pinged() { systemctl show --property WatchdogTimestampMonotonic crio; }
		last=$(pinged); while [ "$(pinged)" = "$last" ]; do sleep 1; done; `
	signal := "systemctl kill --kill-whom main " + n.RuntimeUnit() + " --signal "
	freeze := signal + "STOP"
	if n.Kind == CRIO {
		freeze = awaitPing + freeze
	}
	return n.breakWith(ctx, freeze, signal+"CONT")
}

// FreezeCRIOAgain has CRI-O's watchdog kill that many in a row. Each is frozen just before it would ping,
// so that the watchdog acts in 32 s, which is sooner than the agent can.
func (n *Node) FreezeCRIOAgain(ctx context.Context, times int) (Fix, error) {
	loop := fmt.Sprintf(`for time in $(seq %d); do
		until systemctl --quiet is-active crio; do sleep 2; done
		pid=$(systemctl show --value --property MainPID crio)
		pinged=$(($(systemctl show --value --property WatchdogTimestampMonotonic crio) / 1000000))
		sleep $(((58 + pinged - $(cut -d . -f 1 /proc/uptime)) %% 30))
		kill -STOP $pid
		while [ -e /proc/$pid ]; do sleep 2; done
	done`, times)
	return n.breakWith(ctx, writeScript("/var/lib/lab/freezer", loop)+"systemd-run --quiet --collect --unit freezer sh /var/lib/lab/freezer",
		"systemctl stop freezer || true; pkill -CONT -x crio || true")
}

// RefuseContainers makes the OCI runtime refuse to create anything but a sandbox.
func (n *Node) RefuseContainers(ctx context.Context) (Fix, error) {
	const staged = "/var/lib/lab/refuse-containers"
	find := "program=$(command -v " + n.system.oci + ")\n"
	replace := writeScript(staged, "#!/bin/sh\nrefusal="+quote(RefusalText)+"\n"+refuseContainersScript) +
		"chmod +x " + staged + "; ln $program $program.real; mv " + staged + " $program"
	return n.breakWith(ctx, find+replace, find+"mv $program.real $program")
}

// refusalLasts is there while RefuseSandboxes is to last.
const refusalLasts = "/var/lib/lab/refusal"

// RefuseSandboxesUntilRestart has containerd refuse every sandbox, for as long as its present process lives.
func (n *Node) RefuseSandboxesUntilRestart(ctx context.Context) (Fix, error) {
	pid, err := n.Sh(ctx, "systemctl show --value --property MainPID "+n.RuntimeUnit())
	if err != nil {
		return nil, err
	}
	return n.refuseSandboxes(ctx, "[ -e /proc/"+strings.TrimSpace(pid)+" ]")
}

// RefuseSandboxes has containerd refuse every sandbox that has a network of its own, whatever is restarted. The agent's has none.
func (n *Node) RefuseSandboxes(ctx context.Context) (Fix, error) {
	if err := n.Do(ctx, "rm -f "+refusalLasts+"; touch "+refusalLasts); err != nil {
		return nil, err
	}
	return n.refuseSandboxes(ctx, "[ -e "+refusalLasts+` ] && grep -q '"type":"network"' "$bundle/config.json"`)
}

// EndRefusalAtReboot makes RefuseSandboxes a fault that a reboot cures.
func (n *Node) EndRefusalAtReboot(ctx context.Context) error {
	return n.Do(ctx, "touch /run/refusal; ln -sf /run/refusal "+refusalLasts+"; sync")
}

// refuseSandboxes puts its error in the OCI runtime's log, where containerd looks for one.
func (n *Node) refuseSandboxes(ctx context.Context, while string) (Fix, error) {
	return n.wrapOCI(ctx, `for word; do case $previous in --log) log=$word ;; --bundle) bundle=$word ;; esac; previous=$word; done
		if [ -n "$bundle" ] && `+while+` && grep -q 'container-type":"sandbox"' "$bundle/config.json"; then
			echo '{"level":"error","msg":"`+RefusalText+`"}' >>"$log"; exit 1
		fi`)
}

// HoldContainerNames makes CRI-O hang on a file as it creates each container, as on a stalled disk. It has reserved the
// container's name by then, and does not list it yet. So when the kubelet gives up after two minutes, it asks for the same name.
func (n *Node) HoldContainerNames(ctx context.Context) (Fix, error) {
	const file = "/etc/containers/mounts.conf"
	// A writer that comes and goes gives every reader the end of the file.
	return n.breakWith(ctx, "mkfifo "+file, "exec 3<>"+file+"; rm "+file+"; sleep 1")
}

// BreakConmon leaves CRI-O with a conmon that cannot load a library, as after half an upgrade.
func (n *Node) BreakConmon(ctx context.Context) (Fix, error) {
	// With the name of a library changed in the program, the real loader gives the real error.
	return n.breakWith(ctx, "cp /usr/bin/conmon /usr/bin/conmon.real; sed -i s/libglib-2.0.so.0/libglib-2.0.so.9/ /usr/bin/conmon",
		"mv /usr/bin/conmon.real /usr/bin/conmon")
}

// FillImageStore fills the disk on which CRI-O keeps images and containers.
func (n *Node) FillImageStore(ctx context.Context) (Fix, error) { return n.fill(ctx, crioStore) }
