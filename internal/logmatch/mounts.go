package logmatch

import "strings"

// These open the parts of a mount's error, in doMount of kubernetes/mount-utils, mount_linux.go.
const (
	mountArguments = "Mounting arguments:"
	mountOutput    = "Output:"
)

var (
	// A volume in memory has no server, path or options of its author's. Every pod's token is one.
	mountsMemory = lazyRegexp(` tmpfs \S+/volumes/kubernetes\.io~(empty-dir|secret|projected|downward-api)/`)

	// Something on the node, such as multipathd, holds the volume's device, or the node lacks the program for this kind of volume.
	nodeFailsMount = lazyRegexp(`already mounted or mount point busy|you might need a /sbin/mount\.`)

	volumeFailsMount = lazyRegexp(`(?i)` + strings.Join([]string{
		// Its server cannot be found or reached.
		`timed out|timeout|refused|reset by peer|no route|unreachable|is down|resolv|not known|not responding|unable to find suitable address`,
		// Its server turns it away.
		`denied|not permitted|credential|authenticat|authoriz|by server|mount error|mds server`,
		// Its path, its options or its filesystem are wrong.
		`no such|not exist|not found|not a directory|option|argument|not supported|wrong fs type|superblock|needs cleaning|write-protected`,
	}, "|"))
)

// mountUnexplained finds a mount whose failure cannot be put down to the volume or its server.
// Such an error counts as any other unknown one does.
func mountUnexplained(_, quoted string) bool {
	if mountsMemory().MatchString(quoted) {
		return true
	}
	at := strings.LastIndex(quoted, mountOutput)
	if at < 0 {
		return false // The part that would tell has been cut off.
	}
	output := quoted[at:]
	return nodeFailsMount().MatchString(output) || !volumeFailsMount().MatchString(output)
}

// withoutMountArguments drops what a volume's author wrote, where it is
// systemd-run that failed and not the mount.
func withoutMountArguments(text string) string {
	start := strings.Index(text, mountArguments)
	if start < 0 {
		return text
	}
	output := strings.LastIndex(text, mountOutput)
	if output < start {
		return text
	}
	// The helper for EFS opens its own errors in the same way.
	if rest, failed := strings.CutPrefix(text[output:], mountOutput+" Failed to "); failed && !strings.HasPrefix(rest, "resolve") {
		return text[:start] + text[output:]
	}
	return text
}
