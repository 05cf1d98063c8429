package evidence

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/text"
)

// Refused reports whether the kubelet refused the pod, and nobody has deleted it.
func (p Pod) Refused() bool { return p.Rejection != "" && !p.Terminating }

// RejectedAt is as near as the API tells it: a kubelet that starts can refuse
// a pod that has run for long.
func (p Pod) RejectedAt() time.Time {
	return slices.MaxFunc([]time.Time{p.Created, p.Changed}, time.Time.Compare)
}

// DescribeRejection gives the reason, and the resource and the shortfall where
// the kubelet's message has them.
func (p Pod) DescribeRejection() string {
	amount := func(resource string, n int64) string {
		switch {
		case resource == "cpu":
			return fmt.Sprintf("%dm of cpu", n)
		case n >= 1<<20:
			return fmt.Sprintf("%.1fMi of %s", float64(n)/(1<<20), resource)
		default:
			return fmt.Sprintf("%d of %s", n, resource)
		}
	}
	number := func(digits string) int64 {
		n, _ := strconv.ParseInt(digits, 10, 64) // Too many digits give the largest number.
		return n
	}
	var short []string
	for _, m := range regexp.MustCompile(`res: ([^,]+), q: (\d+)`).FindAllStringSubmatch(p.RejectionMessage, 4) {
		short = append(short, amount(m[1], number(m[2])))
	}
	if m := regexp.MustCompile(`resource: ([^,]+), requested: (\d+), used: (\d+), capacity: (\d+)`).FindStringSubmatch(p.RejectionMessage); m != nil {
		short = append(short, amount(m[1], number(m[2])+number(m[3])-number(m[4])))
	}
	if m := regexp.MustCompile(`unavailable for (\S+)\. Requested: (\d+), Available: (\d+)`).FindStringSubmatch(p.RejectionMessage); m != nil {
		short = append(short, amount(m[1], number(m[2])-number(m[3])))
	}
	if len(short) == 0 {
		return p.Rejection + " (" + text.Clip(p.RejectionMessage, 160) + ")"
	}
	return p.Rejection + ", short by " + strings.Join(short, " and ")
}

// CrashLooping reports whether a container is in a loop of at least so many restarts.
func (p Pod) CrashLooping(restarts int) bool {
	return p.Active() && p.Crash.Looping && p.Crash.Restarts >= restarts
}

// RestartsFast reports whether so many restarts in that time are a crash loop. The kubelet's back-off cannot always tell,
// since maxContainerRestartPeriod can cap it at a second. By default it takes 30 s to come to a third restart.
func RestartsFast(restarts int, within time.Duration) bool {
	const fewest, shortest, slowestPace = 3, 30 * time.Second, 2 * time.Minute
	return restarts >= fewest && within >= shortest && within <= time.Duration(restarts)*slowestPace
}

// DescribeCrash names the pod's owner, the exit code and the count.
func (p Pod) DescribeCrash() string {
	name := p.FullName()
	if p.Crash.Container == UnknownContainer {
		return name + ", " + text.Count(p.Restarts, "restart")
	}
	if p.Controller != "" && !p.Static {
		name += " of " + p.Controller
	}
	return fmt.Sprintf("%s, container %s, exit code %d, %s", name, p.Crash.Container, p.Crash.ExitCode, text.Count(p.Crash.Restarts, "restart"))
}
