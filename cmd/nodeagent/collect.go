package main

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeagent/nodeagent/internal/collect"
	"github.com/nodeagent/nodeagent/internal/terminal"
	"github.com/nodeagent/nodeagent/internal/text"
)

func collectCommand() *cobra.Command {
	var cluster clusterFlags
	var path, hostLogs string
	options := collect.Options{Version: version()}
	cmd := &cobra.Command{
		Use: "collect NODE", Short: "Write one archive of a node's objects, history, saved evidence and logs", Args: cobra.ExactArgs(1),
		Long: "Write one archive of a node's objects, history, saved evidence and logs, for a vendor or a post-mortem. analyze reads it.\n\n" +
			"It reads no Secret, and removes pods' environments, commands and annotations. The node's logs come by an exec in the agent's pod. " +
			"If a part cannot be had, the rest is written, and the exit code is 2.",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if options.Node, err = nodeArgument(args); err != nil {
				return err
			}
			if options.Since <= 0 {
				return fmt.Errorf("--since=%s would leave no line: give an age such as 2h", options.Since)
			}
			if hostLogs != "" {
				file, err := os.Open(hostLogs)
				if err != nil {
					return fmt.Errorf("%w: give --host-logs the file that 'nodeagent host-logs' printed", err)
				}
				defer file.Close()
				options.FromHost = file
			}
			if options.Client, err = cluster.connect(); err != nil {
				return err
			}
			options.Server, options.Namespace = cluster.server, cluster.agentNamespace
			var archive bytes.Buffer
			manifest, err := collect.Write(cmd.Context(), &archive, options)
			if err != nil {
				return err
			}
			if path == "" {
				path = "nodeagent-" + options.Node + "-" + manifest.Time.Format("20060102T150405Z") + ".tar.gz"
			}
			if err := writeNewFile(path, archive.Bytes()); err != nil {
				return fmt.Errorf("%w: give --file a new name in a folder that you can write to", err)
			}
			p := terminal.New(cmd.OutOrStdout())
			p.Line(terminal.Good, 0, fmt.Sprintf("Wrote %s, with %s in %d kB.", path, text.Count(len(manifest.Files), "file"), 1+archive.Len()/1000))
			for _, missing := range manifest.Missing {
				p.Line(terminal.Unsure, 0, "It lacks "+missing+".")
			}
			return outcome(false, len(manifest.Missing) > 0)
		},
	}
	cluster.addTo(cmd)
	cmd.Flags().StringVarP(&path, "file", "f", "", "`name` of the archive, which must be new (default: nodeagent-NODE-TIME.tar.gz)")
	cmd.Flags().DurationVar(&options.Since, "since", 24*time.Hour, "how far back the node's logs go, within its present boot")
	cmd.Flags().StringVar(&hostLogs, "host-logs", "", "`file` from 'nodeagent host-logs' on the node, for when the agent's pod cannot exec")
	return cmd
}

func writeNewFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil {
		err = file.Close()
	}
	if err != nil {
		_ = file.Close()
		_ = os.Remove(path)
	}
	return err
}
