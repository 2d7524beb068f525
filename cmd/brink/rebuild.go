package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/load"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
)

func init() { commands = append(commands, newRebuildCommand) }

type rebuildFlags struct {
	model                       servedFlags
	features, columns           []string
	fromRemainder, wait, asJSON bool
}

func newRebuildCommand() *cobra.Command {
	var f rebuildFlags
	cmd := &cobra.Command{
		Use:     "rebuild MODEL",
		GroupID: groupServer,
		Short:   "Build a model again, with new settings",
		Long: `Build a new generation of a model from the transitions that the server holds.
Only the settings that you give change. The old generation answers until the new one is ready.` + serverHelp,
		Example: `  brink rebuild lander --horizon 50 --wait
  brink rebuild lander --epsilon auto --risky 'abs(angle) > 0.8'`,
		Args:              needsModel,
		ValidArgsFunction: completeModel,
		RunE:              withModel(f.run),
	}
	f.model.register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.features, "features", nil, "new `names` for the features, in order")
	flags.StringSliceVar(&f.columns, "columns", nil, "the logged `columns` that can be an objective or appear in --risky")
	flags.BoolVar(&f.fromRemainder, "from-remainder", false, "build a trimmed model from the batches that are left, and forget the rest")
	flags.BoolVar(&f.wait, "wait", false, "return once the new generation answers")
	flags.BoolVar(&f.asJSON, "json", false, "print the model's status as JSON")
	return cmd
}

func (f *rebuildFlags) run(cmd *cobra.Command, m *client.Model, _ []string) error {
	ctx := cmd.Context()
	status, err := m.Status(ctx)
	if err != nil {
		return err
	}
	settings, err := f.model.apply(status.Settings)
	if err != nil {
		return err
	}
	if f.features != nil {
		settings.Features = f.features
	}
	if f.columns != nil {
		settings.Columns = f.columns
	}
	changes := api.Differences(status.Settings, settings)
	if f.model.keep != "" {
		changes[api.KeepBytes] = settings.KeepBytes
	}
	if f.fromRemainder {
		changes[api.FromRemainder] = true
	}
	if status, err = m.Rebuild(ctx, changes); err == nil && f.wait {
		status, err = load.Wait(ctx, m, status.Position)
	}
	if err != nil {
		return err
	}
	if status.RebuildError != "" && !status.Rebuilding {
		return fmt.Errorf("the rebuild failed, and generation %d still answers: %s", status.Generation, status.RebuildError)
	}
	return printStatus(cmd, status, f.asJSON)
}
