package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/load"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
)

func init() { commands = append(commands, newForgetCommand) }

type forgetFlags struct {
	reading logFlags
	what    api.Forget
	asJSON  bool
}

func newForgetCommand() *cobra.Command {
	var f forgetFlags
	cmd := &cobra.Command{
		Use:     "forget MODEL",
		GroupID: groupServer,
		Short:   "Take a producer, an agent or a log out of a model",
		Long: `Build a model again without what a producer, an agent or a log has sent so far, and wait for that.
What they send later counts, so stop a faulty worker first.

A log is known by its content, so give the flags that it needs to be read. If the file is gone,
it is known by the name that it had.` + serverHelp,
		Example: `  brink forget lander --producer worker-3-9f2c41d7
  brink forget lander --log bad.npz`,
		Args:              needsModel,
		ValidArgsFunction: completeModel,
		RunE:              withModel(f.run),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.what.Producers, "producer", nil, "the `id` of a producer, as status shows it; may be repeated")
	flags.StringVar(&f.what.Agent, "agent", "", "the `name` of an agent")
	flags.StringVar(&f.what.Log, "log", "", "a `file` or folder that was loaded")
	flags.BoolVar(&f.what.FromRemainder, "from-remainder", false, "build a trimmed model from the batches that are left, and forget the rest too")
	flags.BoolVar(&f.asJSON, "json", false, "print the model's status as JSON")
	flags.Bool("wait", true, "it always waits")
	_ = flags.MarkHidden("wait") // accepted because load and rebuild take it
	f.reading.register(cmd)
	cmd.MarkFlagsOneRequired("producer", "agent", "log")
	cmd.MarkFlagsMutuallyExclusive("producer", "agent", "log")
	return cmd
}

func (f *forgetFlags) run(cmd *cobra.Command, m *client.Model, _ []string) error {
	ctx := cmd.Context()
	before, err := m.Status(ctx)
	if err != nil {
		return err
	}
	if f.what.Log != "" {
		if err := f.findLog(ctx, m, before); err != nil {
			return err
		}
	}
	status, err := load.Forget(ctx, m, f.what)
	if err == nil {
		status, err = load.Wait(ctx, m, status.Position)
	}
	if err != nil {
		return err
	}
	return printResult(cmd, f.asJSON, status, func(p *present.Page) { p.Status(status) })
}

// findLog puts the producers of the log's files in the place of its path.
func (f *forgetFlags) findLog(ctx context.Context, m *client.Model, status api.Status) error {
	path := f.what.Log
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		f.what.Log = filepath.Base(path)
		return nil
	}
	f.reading.options.Unlabelled = true
	log, err := f.reading.read(ctx, []string{path}, status.Settings.Features)
	if err != nil {
		return fmt.Errorf("%w\nTo forget it without reading it, name its agent: --agent NAME", err)
	}
	defer log.Close()
	f.what.Log = ""
	if f.what.Producers, err = load.Find(ctx, m, log); err == nil && len(f.what.Producers) == 0 {
		return fmt.Errorf("model %q holds no steps of %s: if it was loaded with flags such as --features, give them here too", m.Name(), path)
	}
	return err
}
