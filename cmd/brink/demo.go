package main

import (
	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/demo"
	"github.com/brink-rl/brink/internal/platform/config"
)

func init() { commands = append(commands, newDemoCommand) }

func newDemoCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:     "demo",
		GroupID: groupServer,
		Short:   "See Brink at work on a real log, with nothing to set up",
		Long: `Start all four services, stream a real log of LunarLander through them, and print a warning
of a crash, its reason, what a guard does about it, and the dashboard's address.

Until it is interrupted, the model goes on learning and a replayed agent raises alerts.
The demo keeps its data in a temporary folder, which it removes.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := config.Load()
			if err != nil {
				return err
			}
			return demo.Serve(cmd.Context(), c, listen, cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "the `address` to listen on (default: 127.0.0.1:8420, or a free port if that is taken)")
	return cmd
}
