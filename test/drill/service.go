//go:build linux

package main

import (
	"context"

	"github.com/nodeagent/nodeagent/test/lab"
)

// serviceFlags let the host service do all that the agent's pod does.
const serviceFlags = "--pod-token --canary=on --quarantine=on --move-pods=on"

// installService leaves the host service standing by for the agent's pod.
func (n *node) installService(ctx context.Context) (err error) {
	if n.deb == "" {
		if n.deb, err = n.lab.BuildDeb(ctx); err != nil {
			return err
		}
	}
	if err := n.InstallService(ctx, n.deb, n.setup.config, serviceFlags); err != nil {
		return err
	}
	// The service of an earlier turn has logged the same.
	return lab.Await(ctx, lab.Patience, "the service to stand by", func() error {
		return n.Do(ctx, `journalctl --quiet --grep 'standing by' _SYSTEMD_INVOCATION_ID="$(systemctl show --property InvocationID --value nodeagent)"`)
	})
}

// returnToPod ends the host service, and waits until the agent's pod is the active one.
func (n *node) returnToPod(ctx context.Context) error {
	if n.deb != "" {
		if err := n.Do(ctx, "systemctl disable --now nodeagent"); err != nil {
			return err
		}
	}
	// The old pod could wait minutes for its next try.
	if err := n.replaceAgent(ctx); err != nil {
		return err
	}
	return lab.Await(ctx, lab.Patience, "the agent's pod to hold the node's lock", func() error {
		return n.Do(ctx, "! flock --nonblock /var/lib/nodeagent/"+n.Name+".lock true")
	})
}
