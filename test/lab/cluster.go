//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	// NodeName is the name of the lab's first node.
	NodeName = "node1"
	// APIServerURL is the API server, from the lab's loopback.
	APIServerURL = "https://127.0.0.1:6443"
	// APIServerFromNode is the API server as the node sees it: QEMU maps this
	// address to the lab's loopback.
	APIServerFromNode = "https://" + gatewayIP + ":6443"

	serviceIP = "10.96.0.1"
)

// A Cluster is a real control plane. A lab has room for one.
type Cluster struct {
	// Kubeconfig is the path of the admin's kubeconfig.
	Kubeconfig string

	lab        *Lab
	dir        string
	ca         []byte
	adminToken string
	nodeSecret string
	client     *http.Client
	// processes holds the latest run of each program.
	processes map[Program]*Process
}

// StartCluster starts etcd and an API server.
func (l *Lab) StartCluster(ctx context.Context) (*Cluster, error) {
	dir, err := l.TempDir("cluster")
	if err != nil {
		return nil, err
	}
	c := &Cluster{lab: l, dir: dir, adminToken: rand.Text(), nodeSecret: rand.Text(), processes: map[Program]*Process{}}
	if err := c.writeCredentials(); err != nil {
		return nil, err
	}
	if c.client, err = rest.HTTPClientFor(c.RESTConfig(c.adminToken)); err != nil {
		return nil, err
	}
	l.onClose(c.client.CloseIdleConnections)
	l.onSave(c.save)
	if _, err := c.start(ctx, Etcd, "--data-dir=etcd", "--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379"); err != nil {
		return nil, err
	}
	return c, c.StartAPIServer(ctx)
}

func (c *Cluster) writeCredentials() error {
	var key []byte
	var err error
	c.ca, key, err = cert.GenerateSelfSignedCertKey("127.0.0.1", []net.IP{net.ParseIP(gatewayIP), net.ParseIP(serviceIP)}, nil)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	tokens := c.adminToken + ",admin,admin,system:masters\n"
	for number := 1; number <= mostNodes; number++ {
		tokens += fmt.Sprintf("%s,system:node:%s,%[2]s,system:nodes\n", c.nodeToken(nodeName(number)), nodeName(number))
	}
	c.Kubeconfig = filepath.Join(c.dir, "admin.conf")
	return writeFiles(c.dir, map[string]string{
		"server.crt": string(c.ca), "server.key": string(key), "sa.key": string(signingKey),
		"tokens.csv": tokens,
		"admin.conf": c.kubeconfig(APIServerURL, c.adminToken),
	})
}

func (c *Cluster) nodeToken(node string) string { return c.nodeSecret + node }

// StartAPIServer brings the API server up, at first or after StopAPIServer.
func (c *Cluster) StartAPIServer(ctx context.Context, flags ...string) error {
	args := []string{"--etcd-servers=http://127.0.0.1:2379",
		"--bind-address=127.0.0.1", "--advertise-address=" + gatewayIP, "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--token-auth-file=tokens.csv",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
		"--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key", "--service-account-issuer=https://lab",
		"--kubelet-preferred-address-types=InternalIP", "--allow-privileged"}
	server, err := c.start(ctx, APIServer, append(args, flags...)...)
	if err != nil {
		return err
	}
	return server.await(ctx, 2*time.Minute, "the API server", func() error {
		if _, err := c.Request(ctx, http.MethodGet, "/readyz", ""); err != nil {
			return err
		}
		_, err := c.Request(ctx, http.MethodGet, "/api/v1/namespaces/default", "")
		return err
	})
}

// StopAPIServer kills the API server. Its data stays.
func (c *Cluster) StopAPIServer() { c.processes[APIServer].Kill() }

// StartControllers adds the controller manager, with only those controllers. With
// none named it has them all, and the scheduler comes too.
func (c *Cluster) StartControllers(ctx context.Context, only ...string) error {
	args := []string{"--kubeconfig=admin.conf", "--leader-elect=false", "--secure-port=0"}
	if len(only) > 0 {
		args = append(args, "--controllers=serviceaccount,"+strings.Join(only, ","))
	} else if _, err := c.start(ctx, Scheduler, args...); err != nil {
		return err
	}
	controllers, err := c.start(ctx, ControllerManager, append(args, "--service-account-private-key-file=sa.key", "--root-ca-file=server.crt")...)
	if err != nil {
		return err
	}
	return controllers.await(ctx, 2*time.Minute, "the controllers", func() error {
		_, err := c.Request(ctx, http.MethodGet, "/api/v1/namespaces/kube-public/serviceaccounts/default", "")
		if err == nil {
			_, err = c.Request(ctx, http.MethodGet, "/api/v1/namespaces/default/serviceaccounts/default", "")
		}
		return err
	})
}

// StopControllers kills the controller manager.
func (c *Cluster) StopControllers() { c.processes[ControllerManager].Kill() }

func (c *Cluster) start(ctx context.Context, program Program, args ...string) (*Process, error) {
	path, err := c.lab.Program(ctx, program)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), path, args...)
	cmd.Dir = c.dir
	process, err := c.lab.Start(cmd)
	if err == nil {
		c.processes[program] = process
	}
	return process, err
}

// RESTConfig reaches the API server from this process, with a token.
func (c *Cluster) RESTConfig(token string) *rest.Config {
	return &rest.Config{Host: APIServerURL, BearerToken: token, Dial: c.lab.Dial, TLSClientConfig: rest.TLSClientConfig{CAData: c.ca}}
}

// Token issues a token for a service account.
func (c *Cluster) Token(ctx context.Context, namespace, account string) (string, error) {
	token, err := c.Kubectl(ctx, "create", "token", "--namespace", namespace, account)
	return strings.TrimSpace(token), err
}

// WriteKubeconfig returns the path of a kubeconfig with a token, for programs
// that run in the lab's network.
func (c *Cluster) WriteKubeconfig(token string) (string, error) {
	path := filepath.Join(c.dir, fingerprint(token)+".conf")
	return path, os.WriteFile(path, []byte(c.kubeconfig(APIServerURL, token)), 0o600)
}

// Expose returns the text of an admin's kubeconfig for programs outside the lab's network.
// It names a port on this machine's loopback, which stays open until the lab closes.
func (c *Cluster) Expose(ctx context.Context) (string, error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp4", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	c.lab.forward(ctx, listener, strings.TrimPrefix(APIServerURL, "https://"))
	return c.kubeconfig("https://"+listener.Addr().String(), c.adminToken), nil
}
