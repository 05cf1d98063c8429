//go:build linux

package lab

import (
	"context"
	"fmt"
	"strings"
)

const networkPlugin = "/usr/lib/cni/ptp"

// PluginRefusalText is the error of a network plugin that fails only at times. No real plugin says it.
const PluginRefusalText = "the tessel weir has no berth for this guest"

// RemoveNetworkPlugin takes away the CNI binary, and leaves its config, so the node stays Ready.
func (n *Node) RemoveNetworkPlugin(ctx context.Context) (Fix, error) {
	return n.breakWith(ctx, "mv "+networkPlugin+" /var/lib/ptp", "mv /var/lib/ptp "+networkPlugin)
}

// FailEveryOtherPod has the network plugin refuse the first new pod, the third and so on, at each of their tries.
func (n *Node) FailEveryOtherPod(ctx context.Context) (Fix, error) {
	return n.failAdds(ctx, `uid=${CNI_ARGS##*K8S_POD_UID=}; pod=$state/${uid%%;*}
		[ -e "$pod" ] || { count; echo $((counted % 2)) >"$pod"; }
		read -r fails <"$pod"`)
}

// FailMostSandboxes has the network plugin refuse four sandboxes of five, whatever their pods.
func (n *Node) FailMostSandboxes(ctx context.Context) (Fix, error) {
	return n.failAdds(ctx, `count; fails=$((counted % 5 != 0))`)
}

// failAdds fails each ADD for which the script sets $fails to 1. It runs under a lock, and its
// command count raises $counted by one.
func (n *Node) failAdds(ctx context.Context, choose string) (Fix, error) {
	return n.wrap(ctx, networkPlugin, fmt.Sprintf(`count() { read -r counted <"$state/count"; echo $((counted += 1)) >"$state/count"; }
	if [ "$CNI_COMMAND" = ADD ]; then
		exec 9>>"$state/count"; flock 9
		%s
		exec 9>&-
		if [ "$fails" = 1 ]; then echo '{"cniVersion": "0.4.0", "code": 999, "msg": %q}'; exit 1; fi
	fi`, choose, PluginRefusalText))
}

// LeakAddresses leases every free address of the node's pods to a sandbox that does not exist. It goes on taking
// those that pods give back, since one free address would serve a whole stream of short-lived pods.
func (n *Node) LeakAddresses(ctx context.Context) (Fix, error) {
	const leases, script, owner = "/var/lib/cni/networks/lab", "/var/lib/lab/leak", "dead00000000"
	leak := fmt.Sprintf(`host=1
		while [ $((host += 1)) -lt 255 ]; do
			lease=%s/%s$host
			[ -e $lease ] || printf '%s%%052d\r\neth0' $host >$lease
		done`, leases, strings.TrimSuffix(podSubnet(n.number), "0/24"), owner)
	return n.breakWith(ctx,
		writeScript(script, leak)+"mkdir -p "+leases+"; sh "+script+
			"; systemd-run --quiet --collect --unit leak sh -c 'while sleep 1; do . "+script+"; done'",
		"systemctl stop leak; grep -rl ^"+owner+" "+leases+" | xargs -r rm")
}

// CutOffRegistry has this node's connections to ImageRegistry refused, and the open ones reset.
func (n *Node) CutOffRegistry(ctx context.Context) (Fix, error) {
	const rule = " OUTPUT --protocol tcp --destination " + gatewayIP + " --dport " + imageRegistryPort + " --jump REJECT --reject-with tcp-reset"
	return n.breakWith(ctx, "iptables --wait --insert"+rule, "iptables --wait --delete"+rule)
}
