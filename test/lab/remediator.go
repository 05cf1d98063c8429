//go:build linux

package lab

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
)

// RemediatorNamespace is the one that the shipped NodeHealthCheck names.
const RemediatorNamespace = "openshift-workload-availability"

const remediatorManifest = `apiVersion: v1
kind: Namespace
metadata: {name: ` + RemediatorNamespace + `}
---
apiVersion: self-node-remediation.medik8s.io/v1alpha1
kind: SelfNodeRemediationTemplate
metadata: {name: self-node-remediation-automatic-strategy-template, namespace: ` + RemediatorNamespace + `}
spec: {template: {spec: {}}}
`

// StartNodeHealthCheck runs medik8s's own controller against the API server, with the shipped example. For a node
// that it picks, it makes a SelfNodeRemediation of that node's name. Nothing in the lab acts on those.
func (c *Cluster) StartNodeHealthCheck(ctx context.Context) (*Process, error) {
	const program, definitions = "node-healthcheck-operator", "medik8s-crds.yaml"
	files, err := outsideFiles("medik8s has no package that the lab can install. Put its manager as "+program+
		", and the CRDs of that and of self-node-remediation as "+definitions+", in a folder", program, definitions)
	if err != nil {
		return nil, err
	}
	source, err := SourceDir(ctx)
	if err != nil {
		return nil, err
	}
	if err := writeFiles(c.dir, map[string]string{"remediator.yaml": remediatorManifest}); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"create", "--filename", files[definitions]}, {"wait", "--for", "condition=Established", "--filename", files[definitions]},
		{"create", "--filename", filepath.Join(c.dir, "remediator.yaml"), "--filename", source + "/deploy/examples/nodehealthcheck.yaml"},
	} {
		if _, err := c.Kubectl(ctx, args...); err != nil {
			return nil, err
		}
	}
	// It does not start without a certificate for its webhook, which nothing here calls.
	for from, to := range map[string]string{"server.crt": "tls.crt", "server.key": "tls.key"} {
		if err := copyProgram(filepath.Join(c.dir, from), filepath.Join(c.dir, "k8s-webhook-server/serving-certs", to)); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), files[program], "--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "TMPDIR="+c.dir, "DEPLOYMENT_NAMESPACE="+RemediatorNamespace)
	return c.lab.Start(cmd)
}
