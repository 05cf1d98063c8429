package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeagent/nodeagent/internal/kube"
)

// clusterFlags are kubectl's connection flags, for the commands that run outside a node.
type clusterFlags struct {
	rules          *clientcmd.ClientConfigLoadingRules
	overrides      clientcmd.ConfigOverrides
	agentNamespace string
	// server is set by connect.
	server *rest.Config
}

func (f *clusterFlags) addTo(cmd *cobra.Command) {
	f.rules = clientcmd.NewDefaultClientConfigLoadingRules()
	cmd.Flags().StringVar(&f.rules.ExplicitPath, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, or ~/.kube/config)")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}
	names.AuthOverrideFlags.Username, names.AuthOverrideFlags.Password = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	clientcmd.BindOverrideFlags(&f.overrides, cmd.Flags(), names)
	cmd.Flags().StringVar(&f.agentNamespace, "lease-namespace", "nodeagent", "`namespace` of the agent and its repair slots")
}

func (f *clusterFlags) connect() (*kube.Client, error) {
	if err := checkNamespace(f.agentNamespace); err != nil {
		return nil, err
	}
	server, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.rules, &f.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: give --kubeconfig, or set KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w: check --kubeconfig and --context", err)
	}
	server.QPS, server.WarningHandler = -1, rest.NoWarnings{} // These commands make one request at a time, so they need no rate limit.
	f.server = server
	return kube.NewClient(server, "")
}

// nodeArgument returns the node that a command was given, or nothing.
func nodeArgument(args []string) (string, error) {
	if len(args) == 0 {
		return "", nil
	}
	name := strings.TrimPrefix(args[0], "node/")
	if name == "" {
		return "", errors.New("the node's name is empty: give it as 'kubectl get nodes' shows it")
	} else if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%.300q cannot be a node's name: give it as 'kubectl get nodes' shows it", name)
	}
	return name, nil
}

// limitMemory fits the largest cluster in 300 MB. Below that the collector runs seldom, since nearly all of each page is garbage.
func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(230 << 20)
		debug.SetGCPercent(400)
	}
}

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q cannot be a namespace: use lower-case letters, digits and dashes", name)
	}
	return nil
}
