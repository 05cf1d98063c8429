//go:build linux

package lab

import (
	"context"
	"fmt"
	"path"
	"strings"
)

// wrap puts a script in the place of a program of the node's. Unless the script exits, the program
// runs after it. The script has an empty folder of its own in $state.
func (n *Node) wrap(ctx context.Context, program, script string) (Fix, error) {
	dir := "/var/lib/lab/wrapped-" + path.Base(program)
	original := dir + "/" + path.Base(program)
	wrapper := fmt.Sprintf("#!/bin/sh\nstate=%s/state\n%s\nexec %s \"$@\"\n", dir, script, original)
	// Each swap is a rename, and the fix leaves the original's link, so no call meets a missing file.
	swap := fmt.Sprintf("mv %s/staged %s", dir, program)
	return n.breakWith(ctx,
		fmt.Sprintf("rm -rf %[1]s; mkdir -p %[1]s/state; ln %s %s\n%schmod +x %[1]s/staged; %[5]s", dir, program, original, writeScript(dir+"/staged", wrapper), swap),
		fmt.Sprintf("ln %s %s/staged; %s", original, dir, swap))
}

// wrapOCI is wrap for the node's OCI runtime.
func (n *Node) wrapOCI(ctx context.Context, script string) (Fix, error) {
	program, err := n.Sh(ctx, "command -v "+n.system.oci)
	if err != nil {
		return nil, err
	}
	return n.wrap(ctx, strings.TrimSpace(program), script)
}
