package systemd

import (
	"bufio"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

//go:embed files.sh
var filesScript string

// Inspect calls read with access to the host's files, which need not be mounted. systemd runs a fixed script in
// a transient service that is not root. Requests and replies travel through pipes, so a path is never part of a
// command, and nothing is logged or stored.
//
// The service stops when read returns, when the caller dies, or after the Client's timeout. It needs systemd
// 236 or later, and sh, stat, readlink, ls and head on the host.
func (c *Client) Inspect(ctx context.Context, read func(*Files)) error {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	stdin, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	defer requests.Close()
	replies, stdout, err := os.Pipe()
	if err != nil {
		return errors.Join(err, stdin.Close())
	}
	defer replies.Close()
	err = c.startWithPipes(ctx, inspectorProperties(stdin, stdout, c.options.Timeout))
	if err = errors.Join(err, stdin.Close(), stdout.Close()); err != nil {
		return fmt.Errorf("systemd did not start a unit to read the host's files: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _, _ = requests.SetDeadline(time.Now()), replies.SetDeadline(time.Now()) })()

	files := &Files{requests: requests, replies: bufio.NewReader(replies), endMarker: rand.Text()}
	_, _ = fmt.Fprintln(requests, files.endMarker) // If this fails, so does the first request.
	read(files)
	return nil
}

// inspectorProperties defines the service that runs files.sh. The service has no mount namespace, because
// creating one is slow on a node with many pods. Instead it runs as nobody, who owns none of the host's files.
// Its two capabilities let it read any file, and /proc/PID/environ.
func inspectorProperties(stdin, stdout *os.File, lifetime time.Duration) []sdbus.Property {
	const capabilities = uint64(1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_SYS_PTRACE)
	type filter struct {
		Allow bool
		Names []string
	}
	set := func(name string, value any) sdbus.Property {
		return sdbus.Property{Name: name, Value: dbus.MakeVariant(value)}
	}
	return []sdbus.Property{
		sdbus.PropDescription("nodeagent check for edits"),
		// systemd would expand a single dollar sign.
		sdbus.PropExecStart([]string{"/bin/sh", "-c", strings.ReplaceAll(filesScript, "$", "$$")}, false),
		set("StandardInputFileDescriptor", dbus.UnixFD(stdin.Fd())),
		set("StandardOutputFileDescriptor", dbus.UnixFD(stdout.Fd())),
		set("StandardError", "null"),
		set("DefaultDependencies", false),
		set("CollectMode", "inactive-or-failed"),
		set("RuntimeMaxUSec", uint64(lifetime.Microseconds())),
		set("TimeoutStopUSec", uint64(time.Second.Microseconds())),
		set("User", "65534"),
		set("CapabilityBoundingSet", capabilities),
		set("AmbientCapabilities", capabilities),
		enable("NoNewPrivileges"),
		set("SystemCallFilter", filter{false, []string{"@debug", "process_vm_writev"}}),
		set("RestrictAddressFamilies", filter{true, []string{"AF_UNIX"}}),
	}
}

// startWithPipes starts a transient service whose properties include file descriptors. It tries the private
// socket first, because SELinux may forbid the bus to pass a pipe.
func (c *Client) startWithPipes(ctx context.Context, properties []sdbus.Property) (err error) {
	sockets := []Socket{PrivateSocket, SystemBus}
	if c.options.Socket != "" {
		sockets = []Socket{c.options.Socket}
	}
	for _, socket := range sockets {
		var conn *connection
		if conn, err = dialWith(ctx, socket, filepath.Join(c.options.HostRoot, string(socket)), fdPassingTransport); err == nil {
			err = conn.run(ctx, func(ctx context.Context, conn *connection) error {
				return conn.startTransient(ctx, probeName("service", time.Now()), properties...).Err
			})
			conn.close()
		}
		if !unreachable(err) {
			break
		}
	}
	return err
}

func fdPassingTransport(raw net.Conn) (*dbus.Conn, error) { return dbus.DialUnix(raw.(*net.UnixConn)) }
