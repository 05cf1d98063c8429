//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func runCommand() *cobra.Command      { return linuxOnly("run") }
func checkCommand() *cobra.Command    { return linuxOnly("check") }
func hostLogsCommand() *cobra.Command { return linuxOnly("host-logs") }

func linuxOnly(name string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: "Only on a Linux node", DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New(name + " works only on a Linux node: from here, use status or analyze")
		},
	}
}
