//go:build linux

package lab

import "context"

// RefuseUnmounts keeps every pod's in-memory volumes mounted, so no pod that has one can go.
func (n *Node) RefuseUnmounts(ctx context.Context) (Fix, error) {
	return n.wrap(ctx, "/usr/bin/umount", `for target; do
		case $target in `+PodsFolder+`/*) echo "umount: $target: target is busy." >&2; exit 32 ;; esac
	done`)
}

// RefuseMemoryMounts lets no pod have a new in-memory volume.
func (n *Node) RefuseMemoryMounts(ctx context.Context) (Fix, error) {
	return n.wrap(ctx, "/usr/bin/mount", `for target; do :; done
	case "$*" in *"-t tmpfs "*`+PodsFolder+`/*) echo "mount: $target: mount(2) system call failed: Operation not supported." >&2; exit 32 ;; esac`)
}
