package main

import (
	"bufio"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodeagent/nodeagent/internal/collect"
	"github.com/nodeagent/nodeagent/internal/source"
)

func hostLogsCommand() *cobra.Command {
	var host source.Options
	var stateDir string
	var since time.Duration
	cmd := &cobra.Command{
		Use: "host-logs", Short: "On a node, print its logs and saved evidence as a tar, for collect", Args: cobra.NoArgs, PreRunE: inheritAgentFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("this prints an archive: add >host.tar")
			}
			debug.SetMemoryLimit(32 << 20) // In the agent's pod it shares the agent's limit.
			host.KubeletUnit = serviceName(host.KubeletUnit)
			out := bufio.NewWriter(cmd.OutOrStdout())
			err := collect.WriteHostLogs(cmd.Context(), out, host, cmp.Or(stateDir, filepath.Join(host.HostRoot, defaultStateDir)), since)
			return cmp.Or(err, out.Flush())
		},
	}
	addHostFlags(cmd, &host, &stateDir)
	cmd.Flags().DurationVar(&since, "since", 24*time.Hour, "how far back the logs go, within the present boot")
	return cmd
}
