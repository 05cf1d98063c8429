package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// inheritAgentFlags lets 'kubectl exec POD -- nodeagent check' see the node as the agent does.
// In the agent's container process 1 is 'nodeagent run', and its flags become this command's defaults.
func inheritAgentFlags(cmd *cobra.Command, _ []string) error {
	if !sameFile("/proc/1/exe", "/proc/self/exe") {
		return nil
	}
	commandLine, err := os.ReadFile("/proc/1/cmdline")
	if err != nil {
		return err
	}
	return inheritFlags(cmd.Flags(), strings.Split(strings.TrimSuffix(string(commandLine), "\x00"), "\x00")[1:])
}

// inheritFlags copies flags from the arguments of 'nodeagent run', except those that the user has set.
func inheritFlags(flags *pflag.FlagSet, args []string) error {
	if len(args) == 0 || args[0] != "run" {
		return nil
	}
	agentFlags := runCommand().Flags()
	err := agentFlags.Parse(args[1:])
	agentFlags.Visit(func(given *pflag.Flag) {
		if own := flags.Lookup(given.Name); own != nil && !own.Changed {
			err = errors.Join(err, flags.Set(given.Name, given.Value.String()))
		}
	})
	return err
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
