//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/nodeagent/nodeagent/test/faults"
	"github.com/nodeagent/nodeagent/test/lab"
)

func parseOptions(args []string) (lab.Options, error) {
	options := lab.Options{Prepare: faults.Prepare}
	flags := flag.NewFlagSet("bin/lab up", flag.ExitOnError)
	flags.TextVar(&options.Kind, "node", lab.Containerd, "the kind of node: containerd, crun, crio, or for an old kubelet 1.20 or 1.15")
	flags.IntVar(&options.Nodes, "nodes", 2, "how many")
	if err := flags.Parse(args); err != nil || flags.NArg() > 0 {
		return options, cmp.Or(err, fmt.Errorf("up takes only flags, and not %q", flags.Arg(0)))
	}
	options.Services = !options.Kind.IsOld()
	return options, nil
}

// serve boots the cluster, and answers commands until one is 'down'.
func serve(ctx context.Context, args []string) error {
	const lock = 3 // up passes it. QEMU and the others must not hold it on.
	syscall.CloseOnExec(lock)
	options, err := parseOptions(args)
	if err != nil {
		return err
	}
	l, err := lab.Open(os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()
	defer os.Remove(kubeconfigFile)
	nodes, err := start(ctx, l, options)
	if err != nil {
		return l.Explain(ctx, "lab", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return answer(ctx, &cluster{nodes: nodes, broken: map[string]*made{}, stop: stop})
}

func start(ctx context.Context, l *lab.Lab, options lab.Options) ([]*lab.Node, error) {
	nodes, err := l.StartNodes(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := lab.DeployPulled(ctx, nodes, lab.BothRestarts, append(lab.EveryAction(), "API_SERVER="+lab.APIServerFromNode)...); err != nil {
		return nil, err
	}
	kubeconfig, err := nodes[0].Expose(ctx)
	if err != nil {
		return nil, err
	}
	return nodes, cmp.Or(l.CopyProgram(ctx, lab.Kubectl, "kubectl"),
		os.WriteFile(kubeconfigFile, []byte(kubeconfig), 0o600), giveToUser(kubeconfigFile))
}

// giveToUser lets only the person who ran sudo use a file, and root.
func giveToUser(path string) error {
	uid, err := strconv.Atoi(cmp.Or(os.Getenv("SUDO_UID"), "0"))
	if err != nil {
		return fmt.Errorf("SUDO_UID: %w", err)
	}
	return cmp.Or(os.Chmod(path, 0o600), os.Chown(path, uid, -1))
}

func answer(ctx context.Context, c *cluster) error {
	_ = os.Remove(socketFile) // A server that was killed leaves it.
	listener, err := (&net.ListenConfig{}).Listen(ctx, "unix", socketFile)
	if err != nil {
		return err
	}
	// A command goes on if its caller hangs up, so that no fault is left half made.
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var args []string
		printed, err := "", json.NewDecoder(r.Body).Decode(&args)
		if err == nil {
			printed, err = c.run(ctx, args)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		_, _ = io.WriteString(w, printed)
	})}
	go func() { _ = server.Serve(listener) }()
	if err = giveToUser(socketFile); err == nil {
		<-ctx.Done()
	}
	return errors.Join(err, server.Shutdown(context.WithoutCancel(ctx)))
}
