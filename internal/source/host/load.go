//go:build linux

package host

import (
	"fmt"
	"os"
)

// A load is what /proc/loadavg says. Its counts are the host's in every PID namespace.
type load struct {
	lastMinute        float64
	runnable, threads int
}

func readLoad() (load, error) {
	content, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		return load{}, err
	}
	return parseLoad(string(content))
}

func parseLoad(content string) (l load, err error) {
	var longer float64
	if _, err := fmt.Sscanf(content, "%f %f %f %d/%d", &l.lastMinute, &longer, &longer, &l.runnable, &l.threads); err != nil {
		return load{}, fmt.Errorf("/proc/loadavg: %w", err)
	}
	return l, nil
}

// overloads reports whether tasks queue for the processors. The average alone
// cannot tell, since it also counts tasks that hang on a disk or a mount.
func (l load) overloads(processors int) bool {
	const longQueue = 3
	return l.lastMinute >= float64(longQueue*processors) && l.runnable > processors
}
