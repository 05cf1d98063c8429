package main

import (
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodeagent/nodeagent/internal/reach"
)

// canaryCommand is the canary's program. It runs until the kubelet stops it, so that its deletion tests stopping.
func canaryCommand() *cobra.Command {
	return &cobra.Command{
		Use: "canary", Short: "Run as the agent's test pod", Args: cobra.NoArgs, Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			_, err := fmt.Fprintln(cmd.OutOrStdout(), reach.Greeting, version(), "has started")
			if _, testsPaths := os.LookupEnv(reach.NodesVariable); !testsPaths {
				<-ctx.Done()
				return err
			}
			listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", fmt.Sprint(":", reach.Port))
			if err != nil {
				return err
			}
			resolvConf, _ := os.ReadFile("/etc/resolv.conf") // Without it there is no cluster DNS to try.
			return reach.Run(ctx, listener, reach.TargetsOf(os.Getenv, string(resolvConf)), cmd.OutOrStdout())
		},
	}
}
