package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// canaryCommand is the canary's program. It runs until the kubelet stops it, so that its deletion tests stopping.
func canaryCommand() *cobra.Command {
	return &cobra.Command{
		Use: "canary", Short: "Wait to be stopped, as the agent's test pod does", Args: cobra.NoArgs, Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "the canary of nodeagent", version(), "has started")
			<-cmd.Context().Done()
			return err
		},
	}
}
