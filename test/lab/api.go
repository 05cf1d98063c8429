//go:build linux

package lab

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func (c *Cluster) kubeconfig(server, token string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
clusters: [{name: lab, cluster: {server: %q, certificate-authority-data: %s}}]
users: [{name: lab, user: {token: %q}}]
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
current-context: lab
`, server, base64.StdEncoding.EncodeToString(c.ca), token)
}

// Kubectl runs kubectl as the admin.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return c.Run(ctx, Kubectl, args...)
}

// Run runs a client program as the admin.
func (c *Cluster) Run(ctx context.Context, program Program, args ...string) (string, error) {
	path, err := c.lab.Program(ctx, program)
	if err != nil {
		return "", err
	}
	return c.asAdmin(exec.CommandContext(ctx, path, args...))
}

func (c *Cluster) asAdmin(cmd *exec.Cmd) (string, error) {
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+c.dir+"/cache")
	return c.lab.Output(cmd)
}

// Request calls the API as the admin. The body is YAML or JSON; for PATCH it
// is a strategic merge patch. Starting kubectl instead would starve the node.
func (c *Cluster) Request(ctx context.Context, method, path, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	stream, err := c.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return io.ReadAll(stream)
}

func (c *Cluster) open(ctx context.Context, method, path, body string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, APIServerURL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= 300 {
		defer response.Body.Close()
		reply, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s: %.500s", method, path, response.Status, reply)
	}
	return response.Body, nil
}

// Get reads the object or list at an API path.
func Get[T any](ctx context.Context, c *Cluster, path string) (T, error) {
	var object T
	reply, err := c.Request(ctx, http.MethodGet, path, "")
	if err != nil {
		return object, err
	}
	return object, json.Unmarshal(reply, &object)
}

// AgentEvents lists the events that the agent has sent about the node.
func (c *Cluster) AgentEvents(ctx context.Context) ([]corev1.Event, error) {
	list, err := Get[corev1.EventList](ctx, c, "/api/v1/namespaces/default/events?fieldSelector=source=nodeagent")
	return list.Items, err
}

// AwaitEvent waits for an event of the agent's with that reason, and that text
// in its message.
func (c *Cluster) AwaitEvent(ctx context.Context, limit time.Duration, reason, text string) (found corev1.Event, err error) {
	err = Await(ctx, limit, "the event "+reason+" "+text, func() error {
		events, err := c.AgentEvents(ctx)
		var others strings.Builder
		for _, found = range slices.Backward(events) {
			if found.Reason == reason && strings.Contains(found.Message, text) {
				return nil
			}
			fmt.Fprintf(&others, "\n%s: %s", found.Reason, found.Message)
		}
		return errors.Join(err, fmt.Errorf("there are only:%s", &others))
	})
	return found, err
}
