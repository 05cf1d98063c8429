package collect

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/transport/websocket"

	"github.com/nodeagent/nodeagent/internal/redact"
)

const (
	// execTimeout is how long a runtime that hangs is waited for.
	execTimeout = time.Minute
	// mostFromHost is more than WriteHostLogs writes.
	mostFromHost = 64 << 20
)

// addHostLogs adds the node's logs and the evidence of its repairs.
func (c *collector) addHostLogs(ctx context.Context, agent *corev1.Pod) {
	from, err := c.FromHost, error(nil)
	if from == nil && agent == nil {
		err = errors.New("the node has no pod of the agent's")
	} else if from == nil {
		from, err = c.exec(ctx, agent, "nodeagent", "host-logs", "--since="+c.Since.String())
	}
	if err == nil {
		err = c.unpack(from)
	}
	if err != nil {
		const fix = "Run 'nodeagent host-logs >host.tar' on the node, and give that file to collect as --host-logs"
		c.miss("the node's logs and saved evidence", fmt.Errorf("%w. %s", err, fix))
	}
}

func (c *collector) unpack(from io.Reader) error {
	files := tar.NewReader(io.LimitReader(from, mostFromHost))
	for count := 0; ; count++ {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF) && count > 0:
			return nil
		case err != nil:
			return fmt.Errorf("it is not a whole archive from host-logs: %w", err)
		case !filepath.IsLocal(header.Name) || header.Typeflag != tar.TypeReg:
			return fmt.Errorf("it is not an archive from host-logs, since it has %.100q", header.Name)
		}
		content, err := io.ReadAll(io.LimitReader(files, mostFromHost))
		if err != nil {
			return fmt.Errorf("it is not a whole archive from host-logs: %w", err)
		}
		if header.Name == missingFile {
			c.miss("a part of the node's logs", errors.New(string(content)))
		} else {
			c.addLog(path.Join("nodes", c.Node, header.Name), content, new(redact.Log).Line)
		}
	}
}

// exec returns what a command prints in the pod. It speaks the API server's WebSocket protocol
// itself, since client-go's remotecommand would also link SPDY into every agent.
func (c *collector) exec(ctx context.Context, pod *corev1.Pod, command ...string) (io.Reader, error) {
	const stdout, stderr, result = 1, 2, 3
	ctx, cancel := context.WithTimeout(ctx, execTimeout)
	defer cancel()
	target := c.Client.CoreV1.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		Param("container", pod.Spec.Containers[0].Name).Param("stdout", "true").Param("stderr", "true")
	for _, word := range command {
		target = target.Param("command", word)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.URL().String(), nil)
	if err != nil {
		return nil, err
	}
	transport, holder, err := websocket.RoundTripperFor(c.Server)
	if err != nil {
		return nil, err
	}
	conn, err := websocket.Negotiate(transport, holder, request, "v4.channel.k8s.io")
	if err != nil {
		return nil, fmt.Errorf("cannot exec in the agent's pod: %w", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	conn.SetReadLimit(mostFromHost)
	var streams [result + 1]bytes.Buffer
	// The first byte of each message is its stream's number. The connection ends after the result.
	for size := 0; size < mostFromHost; {
		_, message, err := conn.ReadMessage()
		if err != nil {
			break
		}
		if size += len(message); len(message) > 0 && message[0] <= result {
			streams[message[0]].Write(message[1:])
		}
	}
	var status metav1.Status
	switch {
	case json.Unmarshal(streams[result].Bytes(), &status) != nil:
		return nil, errors.New("the exec in the agent's pod did not end, as when the runtime hangs")
	case status.Status != metav1.StatusSuccess:
		return nil, fmt.Errorf("the exec in the agent's pod failed: %s %.300s", status.Message, streams[stderr].String())
	}
	return &streams[stdout], nil
}

// missingFile is the member in which host-logs says what it could not read.
const missingFile = "missing"
