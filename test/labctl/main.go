//go:build linux

// Labctl keeps a cluster of real nodes running in the background, and makes and mends faults on it.
// 'make lab' builds it as bin/lab, and it keeps its files beside itself.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

const usage = `  bin/lab faults              list what can be broken, and what is
  bin/lab break FAULT [NODE]  make the fault, and four workloads that prefer the node (default: node1)
  bin/lab mend [NODE]         take away the node's fault and those workloads (default: every node's)
  bin/lab sh NODE COMMAND     run a command as root on a node
  bin/lab down                stop the cluster, and delete it
  bin/lab up [-node KIND] [-nodes N]
`

// These files are in the program's folder.
const (
	socketFile     = "lab.sock"
	logFile        = "lab.log"
	lockFile       = "lab.lock"
	kubeconfigFile = "lab.kubeconfig"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	// A socket's path must be short, and a relative one is.
	if err := os.Chdir(filepath.Dir(program)); err != nil {
		return err
	}
	if len(args) == 0 {
		return fmt.Errorf("name a command:\n%s", usage)
	}
	switch args[0] {
	case "help", "-h", "--help":
		fmt.Print(usage)
		return nil
	case "up":
		return up(ctx, program, args[1:])
	case "serve":
		return serve(ctx, args[1:])
	case "down":
		return down(ctx)
	default:
		printed, err := ask(ctx, args...)
		fmt.Print(printed)
		return err
	}
}
