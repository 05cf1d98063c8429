package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/nodeagent/nodeagent/internal/agent"
	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/kube"
	"github.com/nodeagent/nodeagent/internal/kube/podtoken"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/cgroups"
)

// nodeFlags are the flags that run and check share.
type nodeFlags struct {
	agent.Options
	kubeconfig, repairKubeconfig, apiServer string
	cgroupsPerQOS, podToken                 bool
}

func (f *nodeFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	addHostFlags(cmd, &f.Host, &f.StateDir)
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: the pod's service account)")
	flags.StringVar(&f.apiServer, "api-server", "", "`URL` of the API server, to reach it without going through the kubernetes Service")
	flags.StringVar(&f.NodeName, "node-name", "", "this node's `name` in the cluster (default: $NODE_NAME)")
	flags.StringVar(&f.ConfigPath, "config", "", "YAML `file` of thresholds, rules and repair limits")
	flags.StringVar(&f.LeaseNamespace, "lease-namespace", "nodeagent", "`namespace` of the repair slots and the fleet-wide pause")
	flags.StringVar(&f.repairKubeconfig, "repair-kubeconfig", "", "kubeconfig `file` for --lease-namespace, if --kubeconfig is the kubelet's own")
	flags.BoolVar(&f.podToken, "pod-token", false, "act with a token of the agent's pod on this node, if --kubeconfig is the kubelet's own")
	flags.BoolVar(&f.Offline, "repair-offline", false, "with no API server, repair a stuck static pod without a slot")
	flags.StringVar(&f.Host.Cgroups.Root, "cgroup-root", "", "the kubelet's cgroupRoot `path` (default: detected)")
	flags.BoolVar(&f.cgroupsPerQOS, "cgroups-per-qos", true, "false if the kubelet makes no pod cgroups")
	choose(&f.Host.Cgroups.Driver, cgroups.Systemd, cgroups.Cgroupfs).addTo(cmd, "cgroup-driver", "", "the kubelet's cgroup driver (default: detected)")
	choose(&f.Host.Cgroups.Version, cgroups.V1, cgroups.Hybrid, cgroups.V2).addTo(cmd, "cgroup-version", "", "how cgroups are mounted (default: detected)")
}

const defaultStateDir = "var/lib/nodeagent"

// addHostFlags adds those that say where the node's logs and the agent's state are.
func addHostFlags(cmd *cobra.Command, host *source.Options, stateDir *string) {
	flags := cmd.Flags()
	flags.StringVar(&host.HostRoot, "host-root", "/", "`folder` under which the host's files are mounted")
	flags.StringVar(stateDir, "state-dir", "", "`folder` for the lock, past repairs and evidence (default: /var/lib/nodeagent under --host-root)")
	flags.StringVar(&host.KubeletUnit, "kubelet-unit", "", "the kubelet's systemd `unit` (default: detected)")
	flags.StringVar(&host.KubeletLog, "kubelet-log", "", "host path of the kubelet's log `file`, if it does not log to the journal")
}

func serviceName(unit string) string {
	if unit == "" || strings.HasSuffix(unit, ".service") {
		return unit
	}
	return unit + ".service"
}

// resolve validates the flags, and loads the files that they name. If needAPI is false, having no API server
// configured is not an error.
func (f *nodeFlags) resolve(needAPI bool) (err error) {
	if f.podToken && f.repairKubeconfig != "" {
		return errors.New("--pod-token and --repair-kubeconfig each give the credential for actions: keep --pod-token if the DaemonSet is installed, or else the other")
	}
	if f.podToken && f.kubeconfig == "" {
		return errors.New("--pod-token asks for its token as the kubelet: give the kubelet's kubeconfig as --kubeconfig")
	}
	if info, err := os.Stat(f.Host.HostRoot); err != nil || !info.IsDir() {
		return fmt.Errorf("--host-root=%s is not a folder: name the one under which the host's /run, /sys and /var are mounted", f.Host.HostRoot)
	}
	if f.Config, err = config.Load(f.ConfigPath); err != nil {
		return err
	}
	f.Host.KubeletUnit = serviceName(f.Host.KubeletUnit)
	f.Version, f.Host.NoPodCgroups = version(), !f.cgroupsPerQOS
	f.StateDir = cmp.Or(f.StateDir, filepath.Join(f.Host.HostRoot, defaultStateDir))
	f.NodeName = strings.ToLower(cmp.Or(f.NodeName, os.Getenv("NODE_NAME"))) // The kubelet lower-cases its node name too.
	server, err := kube.Config(f.kubeconfig, f.apiServer)
	switch {
	case !needAPI && f.kubeconfig == "" && f.apiServer == "" && (errors.Is(err, kube.ErrNoConfig) || f.NodeName == ""):
		return nil
	case err != nil:
		return err
	case f.NodeName == "":
		return errors.New("the node has no name: give --node-name, or set NODE_NAME")
	case len(validation.IsDNS1123Subdomain(f.NodeName)) > 0:
		return fmt.Errorf("%q cannot be a node's name: give --node-name as 'kubectl get nodes' shows it", f.NodeName)
	}
	if err := checkNamespace(f.LeaseNamespace); err != nil {
		return err
	}
	if f.Client, err = kube.NewClient(server, f.NodeName); err != nil {
		return err
	}
	f.RepairClient, err = f.repairClient(server)
	return err
}

// repairClient returns the client that takes slots and acts. server is the config of f.Client.
func (f *nodeFlags) repairClient(server *rest.Config) (*kube.Client, error) {
	switch {
	case f.podToken:
		return podtoken.NewClient(server, f.Client, f.LeaseNamespace)
	case f.repairKubeconfig == "":
		return f.Client, nil
	}
	server, err := kube.Config(f.repairKubeconfig, f.apiServer)
	if err != nil {
		return nil, err
	}
	return kube.NewClient(server, f.NodeName)
}
