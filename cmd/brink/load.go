package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/load"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
)

func init() { commands = append(commands, newLoadCommand) }

type loadFlags struct {
	reading      logFlags
	model        servedFlags
	job          load.Job
	wait, asJSON bool
}

// loaded is a model's status after a load.
type loaded struct {
	api.Status
	Load load.Result `json:"load"`
}

func newLoadCommand() *cobra.Command {
	var f loadFlags
	cmd := &cobra.Command{
		Use:     "load MODEL LOG...",
		GroupID: groupServer,
		Short:   "Send logs to a model, and create it if need be",
		Long: `Send logs to a model on the server. If there is no such model, create it with the settings given.

Every log is read and checked before any of it is sent, and each step counts once. Loading a log
again finishes an interrupted load, and adds what has been appended since. A log that shares steps
with an earlier one in any other way, such as a corrected version, is refused without --replace.` + serverHelp,
		Example: `  brink load lander train.npz --wait
  brink load cartpole runs/ --fatal 'terminated && length < 500'
  brink load lander deployed.npz --mode monitor --agent v2`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("name a model and at least one log, as in: brink load lander train.npz")
			}
			return api.CheckName(args[0])
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return completeModel(cmd, args, prefix)
		},
		RunE: withModel(f.run),
	}
	f.reading.register(cmd)
	f.model.register(cmd)
	flags := cmd.Flags()
	flags.TextVar(&f.job.Mode, "mode", episode.Learn, "`learn|monitor|both`: learn from the transitions, raise alerts on them, or both")
	flags.StringVar(&f.job.Agent, "agent", "", "the `name` of the agent that acted; alerts are calibrated for each (default: the file's name)")
	flags.BoolVar(&f.job.Replace, "replace", false, "take this version of a log in place of the one loaded before")
	flags.BoolVar(&f.job.AsNew, "as-new", false, "load it as another run, though it repeats steps of a log loaded before")
	cmd.MarkFlagsMutuallyExclusive("replace", "as-new")
	flags.BoolVar(&f.wait, "wait", false, "return once answers take the logs in, and print the model's summary")
	flags.BoolVar(&f.asJSON, "json", false, "print the model's status as JSON")
	completeWith(cmd, "mode", episode.Learn.String(), episode.Monitor.String(), episode.MonitorAndLearn.String())
	return cmd
}

func (f *loadFlags) run(cmd *cobra.Command, m *client.Model, paths []string) error {
	ctx := cmd.Context()
	status, err := m.Status(ctx)
	switch {
	case err == nil:
		f.job.Log, err = f.openFor(ctx, status, paths)
	case api.CodeOf(err) == api.UnknownModel && f.job.Mode.Learns():
		f.job.Log, err = f.create(ctx, m, paths)
	}
	if err != nil {
		return err
	}
	defer f.job.Log.Close()

	result, err := f.job.Send(ctx, m)
	if err != nil {
		return err
	}
	if f.job.Replace && result.Replaced == 0 && result.Sent > 0 && result.Held == 0 && status.Transitions > 0 {
		cmd.PrintErrln("warning: no log of the model shares steps with this one, so none was replaced. Remove one with `brink forget`")
	}
	if status, err = m.Status(ctx); err == nil && f.wait {
		status, err = load.Wait(ctx, m, status.Position)
	}
	if err != nil {
		return err
	}
	return printResult(cmd, f.asJSON, loaded{status, result}, func(p *present.Page) {
		if p.Line("%s", result); f.wait {
			p.Line("")
			p.Status(status)
		}
	})
}

// openFor reads the logs for a model that exists.
func (f *loadFlags) openFor(ctx context.Context, status api.Status, paths []string) (*logfile.Log, error) {
	asked, err := f.model.apply(status.Settings)
	if err != nil {
		return nil, err
	}
	if differing := slices.Sorted(maps.Keys(api.Differences(status.Settings, asked))); len(differing) > 0 {
		return nil, fmt.Errorf("model %q exists with other settings: %s. Change them with `brink rebuild %s`, or choose another name",
			status.Name, strings.Join(differing, ", "), status.Name)
	}
	f.reading.want(status.Settings.Columns...)
	log, err := f.reading.open(ctx, paths, status.Settings.Features)
	if err != nil {
		return nil, err
	}
	err = load.Check(log, status.Settings.Settings)
	if err == nil && f.job.Mode.Learns() && status.Transitions == 0 {
		err = f.reading.checkSurvivals(ctx, log, status.Settings.Settings)
	}
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

// create reads the logs, and creates the model that `brink analyze` would make of them.
func (f *loadFlags) create(ctx context.Context, m *client.Model, paths []string) (*logfile.Log, error) {
	settings, err := f.model.apply(api.Settings{})
	if err != nil {
		return nil, err
	}
	var log *logfile.Log
	if log, settings.Settings, err = f.model.openLog(ctx, &f.reading, paths); err != nil {
		return nil, err
	}
	if err = load.Check(log, settings.Settings); err == nil {
		settings.Settings, err = engine.DeclareRange(ctx, settings.Settings, log.Source())
	}
	if err == nil {
		_, err = m.Create(ctx, settings)
	}
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}
