package bundle

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The reasons that a member of a folder or an archive is passed over.
const (
	PodsLog     = "a pod's log, which can say anything"
	auditLog    = "an audit log"
	notALog     = "not a log"
	hostsFiles  = "a copy of the host's system files"
	notAFile    = "a socket, a pipe or a device"
	readAlready = "read under another name"
)

// bundlePaths are compiled on first use, to spare the agent their memory.
var bundlePaths = sync.OnceValue(func() (p struct{ podLog, hostCopy, nodeFolder, sosreport, hostname, log *regexp.Regexp }) {
	// These go by the whole layout, since a user's own folder can have any name.
	p.podLog = regexp.MustCompile(strings.Join([]string{
		`/namespaces/[^/]+/pods/.+/logs/`,          // must-gather and 'oc adm inspect'
		`/pods/[^/_]+_[^/_]+_[0-9a-f-]{32,36}/`,    // /var/log/pods/NAMESPACE_NAME_UID
		`/var_log/[^/_]+_[^/_]+_[0-9a-f-]{32,36}/`, // the same, as EKS's log collector copies them
		`/containers/[^/]*[0-9a-f]{64}`,            // /var/log/containers, and Docker's folder
		`/[^/_]+_[^/_]+_[^/]+-[0-9a-f]{64}\.log`,   // a copy of a file from there, as EKS's log collector puts in var_log
		`/static-pods/kube-[^/]+/`,
		`/sos_commands/.*(/podlogs/|(crictl|docker|podman)_logs_)`,
	}, "|"))
	p.hostCopy = regexp.MustCompile(`/sosreport-[^/]+/(proc|sys|etc|usr|lib|boot|dev|sos_reports|sos_logs)/`)
	p.nodeFolder = regexp.MustCompile(`(?:^|/)nodes/([^/]+)/`)
	p.hostname = regexp.MustCompile(`sosreport-[^/]+/(sos_commands/(host|general)/)?hostname$`)
	// sosreport-HOST[-LABEL][-CASE]-DATE-RANDOM
	p.sosreport = regexp.MustCompile(`sosreport-([^/]+?)(?:-\d{7,})?-\d{4}-\d\d-\d\d`)
	p.log = regexp.MustCompile(`(?i)kubelet|journal|^messages|^syslog|^(crio|containerd).*log|\.log($|[-.])`)
	return p
})

// whySkipped is empty for a member of a bundle that may be a host's log. A folder's path ends in a slash.
func whySkipped(member string) string {
	name := member[strings.LastIndexByte(member, '/')+1:]
	// Most paths need no regular expression, which takes longer than reading a small file.
	inFolder := func(folders ...string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return strings.Contains(member, folder) })
	}
	const idLength = 64
	mayBePods := len(name) > idLength || inFolder("/pods/", "/var_log/", "/containers/", "/static-pods/", "/sos_commands/")
	switch {
	case mayBePods && bundlePaths().podLog.MatchString(member):
		return PodsLog
	case bundlePaths().hostCopy.MatchString(member):
		return hostsFiles
	case strings.Contains(member, "/audit_logs/"):
		return auditLog
	case strings.Contains(member, "/.git/"), strings.HasPrefix(name, "._"), // macOS keeps a file's attributes in ._NAME.
		slices.Contains([]string{"lastlog", "faillog", "tallylog", "wtmp", "btmp"}, name),
		slices.Contains([]string{".html", ".js", ".png", ".jpg", ".pcap", ".db", ".pem", ".crt"}, path.Ext(name)):
		return notALog
	default:
		return ""
	}
}

// namedAsLog reports whether failing to read a member leaves a doubt. Bundles are
// full of binary files and of links that lead nowhere, and most do not matter.
func namedAsLog(member string) bool {
	name := path.Base(member)
	isConfig := slices.Contains([]string{".service", ".socket", ".conf", ".sock", ".yaml"}, path.Ext(name))
	return bundlePaths().log.MatchString(name) && !isConfig
}

// MayBeLog reports whether the user named the file, or its name is a log's.
func (f File) MayBeLog() bool { return f.Member == "" || namedAsLog(f.Member) }

// IsKubeletLog reports whether the file is a bundle's copy of a kubelet's log.
func (f File) IsKubeletLog() bool {
	name := strings.ToLower(path.Base(f.Member))
	return strings.Contains(name, "kubelet") && (strings.Contains(name, "log") || strings.Contains(name, "journal"))
}

func namedAsArchive(name string) bool {
	return slices.Contains([]string{".tar", ".tgz", ".gz", ".xz", ".zst", ".bz2", ".zip"}, path.Ext(name))
}

// Node reads a node's name from the file's path in a bundle. sure is false for a sosreport, whose path may shorten the name.
func (f File) Node() (name string, sure bool) {
	member := f.Member
	if !strings.Contains(member, "nodes/") && !strings.Contains(member, "sosreport-") {
		return "", false
	}
	if m := bundlePaths().nodeFolder.FindStringSubmatch(member); m != nil {
		return m[1], true
	}
	if m := bundlePaths().sosreport.FindStringSubmatch(member); m != nil {
		return cmp.Or(f.Host, m[1]), false
	}
	return "", false
}

// IsHostname reports whether the file is a sosreport's output of 'hostname'. The report's own name may have a label or a case after the host.
func (f File) IsHostname() bool {
	return path.Base(f.Member) == "hostname" && bundlePaths().hostname.MatchString(f.Member)
}

// SkippedNode reads a line of must-gather's nodes/skipped_nodes.txt. must-gather runs a pod on each node, waits five minutes
// for them, and saves a worker's log only where the pod runs (openshift/must-gather, collection-scripts/gather_ppc).
// The name is empty for a pod that the scheduler found no room for.
func (f File) SkippedNode(line string) (name string, ok bool) {
	rest, ok := strings.CutPrefix(line, "Failed to collect performance data from node ")
	if !ok || filepath.Base(f.Name) != "skipped_nodes.txt" {
		return "", false
	}
	name, _, _ = strings.Cut(rest, " ")
	return strings.TrimPrefix(name, "<none>"), true
}
