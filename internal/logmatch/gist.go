package logmatch

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// longestGist is in bytes.
const longestGist = 160

// These are compiled on first use, which a healthy node never comes to.
var (
	// syncResult is what Error in Kubernetes' pkg/kubelet/container/sync_result.go puts before each quoted error, in a list or alone.
	syncResult = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\[?failed to "\w+" for "[^"]*" with \w+: `) })
	// wrapper matches words at the start of an error that only say which call failed, for which pod.
	wrapper = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(` + strings.Join([]string{
			`rpc error: code = \w+ desc = `,
			`\w+ (in sandbox )?from (runtime|image) service failed: `,
			`(Failed to create sandbox|CreatePodSandbox) for pod( "[^"]*")?( failed)?: `,
			`Failed (to )?create pod sandbox: `,
			`(init )?container \S+ start failed in pod \S+: `,
			`(FailedCreatePodSandBox|Failed|Unhandled Error|\w*Error|ErrImagePull|ContainerCannotRun): `,
		}, "|") + `)+`)
	})
)

// Gist gives the runtime's own part of an error, as one short line for a message. It takes off the kubelet's
// wrappers and its quoting, and keeps the end, which is where Go's wrapping leaves the cause.
func Gist(err string) string {
	if opening := syncResult().FindString(err); opening != "" {
		err = err[len(opening):]
		if quoted, notWhole := strconv.QuotedPrefix(err); notWhole == nil {
			err, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
		}
	}
	// When a pull fails, CRI-O tries the name as an artifact too, and ends with that error.
	err, _, _ = strings.Cut(err, "; artifact err: ")
	// A runtime passes on what a program has printed, with its line ends.
	err = strings.Join(strings.Fields(wrapper().ReplaceAllString(err, "")), " ")
	if len(err) <= longestGist {
		return err
	}
	return "…" + strings.ToValidUTF8(err[len(err)-longestGist:], "")
}
