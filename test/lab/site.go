//go:build linux

package lab

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Site is a Host that is a node of a Cluster, at native speed. Its
// kubelet.service only repeats what it is told, and its pods' cgroups are made
// by hand.
type Site struct {
	*Lab
	*Cluster
	NodeObject
	Host *Host
	// AgentKubeconfig has only the shipped RBAC.
	AgentKubeconfig string
	// loadFile stands in for /proc/loadavg, once SetLoad has made it.
	loadFile string
}

const parrotUnit = `[Unit]
DefaultDependencies=no
[Service]
ExecStart=/bin/sh -c 'test -p /run/kubelet.in || mkfifo /run/kubelet.in; echo "I0101 00:00:00.000000 1 kubelet.go:1] Started"; exec cat 0<>/run/kubelet.in'
SyslogIdentifier=kubelet
`

// StartSite boots a Site, and applies the manifests with those variables.
func (l *Lab) StartSite(ctx context.Context, options HostOptions, variables ...string) (*Site, error) {
	s := &Site{Lab: l}
	var err error
	if s.Host, err = l.StartHost(ctx, options); err != nil {
		return nil, err
	}
	if err := s.Host.WriteFiles(map[string]string{"/etc/systemd/system/kubelet.service": parrotUnit}); err != nil {
		return nil, err
	}
	if _, err := s.Host.Sh(ctx, "systemctl daemon-reload; systemctl start kubelet; mkdir /sys/fs/cgroup/kubepods.slice"); err != nil {
		return nil, err
	}
	if s.Cluster, err = l.StartCluster(ctx); err != nil {
		return nil, err
	}
	s.NodeObject = s.NodeNamed(NodeName)
	if err := cmp.Or(s.AddNamespace(ctx, "default"), s.AddNode(ctx, NodeName, ""), s.MakeDeploy(ctx, variables...)); err != nil {
		return nil, err
	}
	token, err := s.Token(ctx, AgentNamespace, "nodeagent")
	if err != nil {
		return nil, err
	}
	s.AgentKubeconfig, err = s.WriteKubeconfig(token)
	return s, err
}

// AddNamespace makes a namespace in which pods can be made, with no controllers running.
func (c *Cluster) AddNamespace(ctx context.Context, name string) error {
	_, _ = c.Request(ctx, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+name+"}") // It may exist.
	_, err := c.Request(ctx, http.MethodPost, "/api/v1/namespaces/"+name+"/serviceaccounts", "metadata: {name: default}")
	return err
}

// AddNode makes a Ready node that has no kubelet. labels is YAML, as in "a: b".
func (c *Cluster) AddNode(ctx context.Context, name, labels string) error {
	_, err := c.Request(ctx, http.MethodPost, "/api/v1/nodes", fmt.Sprintf(
		`{metadata: {name: %s, labels: {%s}}, status: {conditions: [{type: Ready, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]}}`, name, labels))
	return err
}

// AddPod makes a pod with that status, in JSON, as its kubelet would have written it.
func (c *Cluster) AddPod(ctx context.Context, pod *corev1.Pod, status string) (corev1.Pod, error) {
	created, err := c.CreatePod(ctx, pod)
	if err == nil {
		_, err = c.Request(ctx, http.MethodPatch, "/api/v1/namespaces/"+created.Namespace+"/pods/"+created.Name+"/status", `{"status":`+status+`}`)
	}
	return created, err
}

// Admitted is the status of a pod that a kubelet has just taken on.
func Admitted() string { return fmt.Sprintf(`{"startTime":%q}`, time.Now().Format(time.RFC3339)) }

// AddCgroup makes a pod's cgroup.
func (s *Site) AddCgroup(uid string) error { return os.MkdirAll(s.podCgroup(uid), 0o755) }

// RemoveCgroup undoes AddCgroup.
func (s *Site) RemoveCgroup(uid string) error { return os.Remove(s.podCgroup(uid)) }

func (s *Site) podCgroup(uid string) string {
	const parent = "/sys/fs/cgroup/kubepods.slice/kubepods-besteffort.slice/"
	return s.Host.Root + parent + "kubepods-besteffort-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice"
}

// OpenKubeletLog returns a file whose lines the journal gets from kubelet.service.
func (s *Site) OpenKubeletLog() (*os.File, error) {
	return os.OpenFile(filepath.Join(s.Host.Root, "run/kubelet.in"), os.O_WRONLY, 0)
}

// Say has the kubelet log an error, with a header that bears the present time.
func (s *Site) Say(message string) error {
	log, err := s.OpenKubeletLog()
	if err != nil {
		return err
	}
	defer log.Close()
	_, err = fmt.Fprintf(log, "E%s 1 pod_workers.go:1] %s\n", time.Now().Format("0102 15:04:05.000000"), message)
	return err
}

// DelegationFailure is the founding bug's line, for a pod.
func DelegationFailure(pod corev1.Pod) string {
	return fmt.Sprintf(`Error syncing pod %s ("%s_%s(%[1]s)"), skipping: failed to ensure that the pod: %[1]s cgroups exist and are correctly applied: `+
		`failed to create container for [kubepods besteffort pod%[1]s] : Delegation not available for unit type`, pod.UID, pod.Name, pod.Namespace)
}

// NodeFlags are those with which run and check look at the site.
func (s *Site) NodeFlags() []string {
	return []string{"--host-root=" + s.Host.Root, "--node-name=" + NodeName, "--kubeconfig=" + s.AgentKubeconfig}
}

// SetLoad gives the site that many runnable tasks for each processor. Without it the
// agent sees this machine's load, which no namespace hides and other tests raise.
func (s *Site) SetLoad(perProcessor int) error {
	if s.loadFile == "" {
		dir, err := s.TempDir("load")
		if err != nil {
			return err
		}
		s.loadFile = filepath.Join(dir, "loadavg")
	}
	// A mount follows the file and not its name, so it is written in place, always at one length.
	file, err := os.OpenFile(s.loadFile, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%05d.00 0.00 0.00 %05[1]d/200 1\n", perProcessor*runtime.NumCPU())
	return cmp.Or(err, file.Close())
}

// Command runs a program that sees the site's load.
func (s *Site) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	if s.loadFile == "" {
		return exec.CommandContext(ctx, program, args...)
	}
	const script = `mount --bind "$0" /proc/loadavg && exec "$@"`
	return exec.CommandContext(ctx, "unshare", append([]string{"--mount", "sh", "-c", script, s.loadFile, program}, args...)...)
}

// StartAgent runs the agent on the site. Later flags win over the site's own.
func (s *Site) StartAgent(ctx context.Context, program string, flags ...string) (*Process, error) {
	cmd := s.Command(context.WithoutCancel(ctx), program, append(append([]string{"run"}, s.NodeFlags()...), flags...)...)
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1")
	return s.Start(cmd)
}

// Get reads a URL on the lab's loopback. A status other than 200 is an error.
func (l *Lab) Get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Transport: &http.Transport{DialContext: l.Dial, DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// AgentURL is the agent's default address.
const AgentURL = "http://127.0.0.1:20258"

// Metric reads one series of the agent's, by its name and labels as they are served.
func (l *Lab) Metric(ctx context.Context, series string) (float64, error) {
	page, err := l.Get(ctx, AgentURL+"/metrics")
	if err != nil {
		return 0, err
	}
	_, rest, found := strings.Cut(page, "\n"+series+" ")
	if !found {
		return 0, fmt.Errorf("the agent serves no %s", series)
	}
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(value, 64)
}
