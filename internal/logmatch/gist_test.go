package logmatch

import (
	"strings"
	"testing"
)

func TestGistKeepsOnlyTheRuntimesWords(t *testing.T) {
	const refusal = "container create failed: no room"
	for name, c := range map[string]struct{ err, want string }{
		"a sync error of CRI-O's": {`failed to "StartContainer" for "main" with CreateContainerError: "container create failed: no room\n"`, refusal},
		"two containers": {`[failed to "StartContainer" for "a" with CreateContainerError: "container create failed: no room\n", ` +
			`failed to "StartContainer" for "b" with CreateContainerError: "container create failed: no room\n"]`, refusal},
		"a status":                 {"CreateContainerError: container create failed: no room\n", refusal},
		"an event":                 {"Failed: Error: container create failed: no room\n", refusal},
		"the kubelet's first line": {"CreateContainer in sandbox from runtime service failed: rpc error: code = Unknown desc = container create failed: no room\n", refusal},
		"its second":               {"Unhandled Error: container main start failed in pod web_shop(12ab): CreateContainerError: container create failed: no room\n", refusal},
		"a timeout":                {"CreatePodSandbox for pod failed: rpc error: code = DeadlineExceeded desc = context deadline exceeded", "context deadline exceeded"},
		"a pull of CRI-O's":        {"ErrImagePull: pull image err: no room; artifact err: it is no artifact", "pull image err: no room"},
		"several lines":            {"StartError: hook failed:\r\n\tno room\n\n", "hook failed: no room"},
		"a sandbox": {`failed to "CreatePodSandbox" for "web_shop(12ab)" with CreatePodSandboxError: "Failed to create sandbox for pod ` +
			`\"web_shop(12ab)\": rpc error: code = Unknown desc = plugin type=\"ptp\" failed"`, `plugin type="ptp" failed`},
		"a sandbox's event":        {"FailedCreatePodSandBox: Failed to create pod sandbox: rpc error: code = Unknown desc = no room", "no room"},
		"a line that was cut off":  {`failed to "StartContainer" for "main" with CreateContainerError: "container cre`, `"container cre`},
		"a path with a backslash":  {`open C:\new: no room`, `open C:\new: no room`},
		"a wrapper's words inside": {"hook: rpc error: code = Unknown desc = no room", "hook: rpc error: code = Unknown desc = no room"},
		"a long one":               {"x" + strings.Repeat("é", longestGist) + ".", "…" + strings.Repeat("é", longestGist/2-1) + "."},
	} {
		if got := Gist(c.err); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
