//go:build linux

// Setup installs the lab's tools and fills its cache, so that tests do not
// spend their time limits on it. Its arguments are "hosts", "node" or both.
// With "-print PROGRAM" it fetches one tool, and prints its path.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/nodeagent/nodeagent/test/lab"
)

func main() {
	if err := setup(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "setup:", err)
		os.Exit(1)
	}
}

func setup(parts []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if len(parts) == 2 && parts[0] == "-print" {
		path, err := lab.Fetch(ctx, os.Stderr, lab.Program(parts[1]))
		if err == nil {
			fmt.Println(path)
		}
		return err
	}
	l, err := lab.Open(os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()
	for _, part := range parts {
		tools, prepare := lab.HostTools, l.PrepareHosts
		switch part {
		case "hosts":
		case "node":
			tools, prepare = lab.NodeTools, l.PrepareNode
		default:
			return fmt.Errorf("no such part as %q: name hosts or node", part)
		}
		if err := lab.Install(ctx, os.Stderr, tools); err != nil {
			return err
		}
		if err := prepare(ctx); err != nil {
			return err
		}
	}
	return nil
}
