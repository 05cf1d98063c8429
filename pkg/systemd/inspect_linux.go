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

// Inspect lets look read the host's files, with no mount of them. systemd runs a
// fixed script in a transient service that is not root, and the two talk through
// pipes, so a path is never part of a command and nothing is logged or stored.
//
// The service goes when look returns, when the caller dies, or after the Client's
// timeout. It needs systemd 236, and sh, stat, readlink, ls and head on the host.
func (c *Client) Inspect(ctx context.Context, look func(*Files)) error {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	stdin, questions, err := os.Pipe()
	if err != nil {
		return err
	}
	defer questions.Close()
	answers, stdout, err := os.Pipe()
	if err != nil {
		return errors.Join(err, stdin.Close())
	}
	defer answers.Close()
	err = c.startWithPipes(ctx, inspector(stdin, stdout, c.options.Timeout))
	if err = errors.Join(err, stdin.Close(), stdout.Close()); err != nil {
		return fmt.Errorf("systemd did not start a unit to look at the host's files: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _, _ = questions.SetDeadline(time.Now()), answers.SetDeadline(time.Now()) })()

	files := &Files{questions: questions, answers: bufio.NewReader(answers), mark: rand.Text()}
	_, _ = fmt.Fprintln(questions, files.mark) // If this fails, so does the first question.
	look(files)
	return nil
}

// inspector has no mount namespace, which is slow to make on a node with many pods. Its user can
// write none of the host's files. The two capabilities are for reading them, and /proc/PID/environ.
func inspector(stdin, stdout *os.File, life time.Duration) []sdbus.Property {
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
		set("RuntimeMaxUSec", uint64(life.Microseconds())),
		set("TimeoutStopUSec", uint64(time.Second.Microseconds())),
		set("User", "65534"),
		set("CapabilityBoundingSet", capabilities),
		set("AmbientCapabilities", capabilities),
		enable("NoNewPrivileges"),
		set("SystemCallFilter", filter{false, []string{"@debug", "process_vm_writev"}}),
		set("RestrictAddressFamilies", filter{true, []string{"AF_UNIX"}}),
	}
}

// startWithPipes tries the private socket first, since SELinux may not let the bus carry a pipe.
func (c *Client) startWithPipes(ctx context.Context, properties []sdbus.Property) (err error) {
	sockets := []Socket{PrivateSocket, SystemBus}
	if c.options.Socket != "" {
		sockets = []Socket{c.options.Socket}
	}
	for _, socket := range sockets {
		var conn *connection
		if conn, err = dialWith(ctx, socket, filepath.Join(c.options.HostRoot, string(socket)), passingFiles); err == nil {
			err = conn.within(ctx, func(ctx context.Context, conn *connection) error {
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

func passingFiles(raw net.Conn) (*dbus.Conn, error) { return dbus.DialUnix(raw.(*net.UnixConn)) }
