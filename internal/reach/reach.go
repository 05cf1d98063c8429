// Package reach tries the paths of a pod's network, with no token and no capability.
// It is the canary's program, and the agent asks cluster DNS with it.
package reach

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// Patience is how long one try may take.
const Patience = 1500 * time.Millisecond

// Connect makes a TCP connection, and closes it.
func Connect(ctx context.Context, address string) error {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	return Explain(address, err)
}

// Handshake goes on to TLS, since a mesh's proxy accepts any connection, and a server logs one that ends sooner.
// It sends nothing over the connection, so it need not know whom it has reached.
func Handshake(ctx context.Context, address string) error {
	conn, err := (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	// An alert is an answer too, as from a kubelet that has yet to get its certificate.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return nil
	}
	return Explain(address, err)
}

// Resolve asks one server for the name's addresses of that server's own family.
func Resolve(ctx context.Context, q evidence.Query) error {
	server, err := netip.ParseAddrPort(q.Server)
	if err != nil {
		return err
	}
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, q.Server)
	}}
	family := "ip6"
	if server.Addr().Is4() {
		family = "ip4"
	}
	_, err = resolver.LookupNetIP(ctx, family, q.Name)
	return Explain(q.Server, err)
}

// Any calls try, and after an earlier failure calls it three times at once, of which one must pass.
// A Service picks an endpoint for each connection, so one that is down elsewhere must not fail the path.
func Any(ctx context.Context, failedBefore bool, try func(context.Context) error) (err error) {
	if !failedBefore {
		return try(ctx)
	}
	results := make(chan error, 3)
	for range cap(results) {
		go func() { results <- try(ctx) }()
	}
	for range cap(results) {
		if err = <-results; err == nil {
			break
		}
	}
	return err
}

// Explain shortens an error to words that stay the same from one try to the next.
func Explain(address string, err error) error {
	if err == nil {
		return nil
	}
	words := err.Error()
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		words = "no answer"
	}
	return fmt.Errorf("%s: %s", address, words[strings.LastIndex(": "+words, ": "):])
}
