// Brink tells how close a reinforcement-learning agent is to failing, which
// features push it there, and what to change, from logged transitions alone.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/platform/server"
)

// The groups under which `brink --help` lists commands.
const (
	groupLogs   = "logs"
	groupServer = "server"
	groupPolicy = "policy"
)

// commands holds a constructor for each subcommand. A command's file adds its own.
var commands []func() *cobra.Command

func main() {
	runtime.MemProfileRate = 0 // a dependency links the profiler, which then samples every command's allocations
	keepHeadroom()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second one ends the process.
	context.AfterFunc(ctx, stop)
	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "brink:", err)
		if _, isGate := errors.AsType[failedGate](err); isGate {
			os.Exit(gateStatus)
		}
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "brink",
		Short: "How close an agent is to failing, which features push it there, and what to change",
		Long: `Brink reads the logged transitions of a reinforcement-learning agent and tells how
close a state is to failure, which features push it there, and what to change.

Start with: brink demo`,
		Version:       server.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w. See: %s --help", err, cmd.CommandPath())
	})
	root.AddGroup(
		&cobra.Group{ID: groupLogs, Title: "On log files, with no server:"},
		&cobra.Group{ID: groupServer, Title: "With a server:"},
		&cobra.Group{ID: groupPolicy, Title: "Improving a policy:"},
	)
	for _, command := range commands {
		root.AddCommand(command())
	}
	groupFlags(root)
	return root
}
