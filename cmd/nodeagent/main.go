// Nodeagent finds Kubernetes nodes that say Ready but cannot start pods.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/nodeagent/nodeagent/internal/text"
)

// An exitError is the exit code of a command that has already printed its result, so main prints nothing.
type exitError int

const (
	errProblem    exitError = 1
	errCannotTell exitError = 2
)

func (c exitError) Error() string { return fmt.Sprint("exit code ", int(c)) }

// outcome returns the exit code for a result. A problem takes precedence over anything unknown.
func outcome(problem, unknown bool) error {
	switch {
	case problem:
		return errProblem
	case unknown:
		return errCannotTell
	default:
		return nil
	}
}

func main() {
	klog.SetLogger(logr.Discard()) // Only run shows client-go's log.

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // Restore the default handling, so that a second signal kills the process.
	err := newRoot(os.Args[0]).ExecuteContext(ctx)
	if code, ok := errors.AsType[exitError](err); ok {
		os.Exit(int(code))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "nodeagent:", text.Escape(strings.Join(strings.Fields(err.Error()), " ")))
		os.Exit(int(errCannotTell))
	}
}

func newRoot(program string) *cobra.Command {
	root := &cobra.Command{
		Use:   "nodeagent",
		Short: "Find Kubernetes nodes that say Ready but cannot start pods",
		Long: "Find Kubernetes nodes that say Ready but cannot start pods.\n\n" +
			"check, analyze, status and selftest exit 0 for no problem, 1 for a problem, and 2 if they could not tell.",
		Version: version(), SilenceUsage: true, SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(runCommand(), checkCommand(), analyzeCommand(), statusCommand(), historyCommand(), selftestCommand(), collectCommand(), hostLogsCommand(),
		explainCommand(), configCommand(), cleanupCommand(), versionCommand(), canaryCommand())
	// Installed as a plugin, such as kubectl-nodeagent, the help shows "kubectl nodeagent".
	if client, ok := strings.CutSuffix(strings.TrimSuffix(filepath.Base(program), ".exe"), "-nodeagent"); ok {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: client + " nodeagent"}
	}
	return root
}

// A choice is a flag with a few allowed values.
type choice[T ~string] struct {
	value   *T
	allowed []T
}

func choose[T ~string](value *T, allowed ...T) choice[T] { return choice[T]{value, allowed} }

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Type() string { return strings.Join(c.names(), "|") }

func (c choice[T]) Set(value string) error {
	if !slices.Contains(c.allowed, T(value)) {
		return errors.New("choose from " + strings.Join(c.names(), ", "))
	}
	*c.value = T(value)
	return nil
}

func (c choice[T]) names() (names []string) {
	for _, value := range c.allowed {
		names = append(names, string(value))
	}
	return names
}

func (c choice[T]) addTo(cmd *cobra.Command, name, shorthand, usage string) {
	cmd.Flags().VarP(c, name, shorthand, usage)
	// This fails only for a flag that does not exist or already has a completion.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.names(), cobra.ShellCompDirectiveNoFileComp))
}

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
