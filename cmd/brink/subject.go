package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/guard"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

// subjectHelp ends the help of every command that studies an agent.
const subjectHelp = "\n\nName log files, or with --model a model on the server at BRINK_URL."

// subjectFlags say whose actions a command studies: an agent's in log files, or in a live model.
type subjectFlags struct {
	reading        logFlags
	model          modelFlags
	live           string
	agent          string
	asJSON         bool
	ignoreFailures bool // as experience.Options has it
	// forFiles holds the flags that mean nothing for a live model, which has its own settings.
	forFiles []*pflag.Flag
}

// register adds the named model flags, or all if none are named.
func (f *subjectFlags) register(cmd *cobra.Command, modelFlags ...string) {
	f.registerWithoutAgent(cmd, modelFlags...)
	cmd.Flags().StringVar(&f.agent, "agent", "", "use the episodes of the agent with this `name` alone")
}

// registerWithoutAgent is register for a command that takes all of a log.
func (f *subjectFlags) registerWithoutAgent(cmd *cobra.Command, modelFlags ...string) {
	f.reading.register(cmd)
	if len(modelFlags) == 0 {
		f.model.register(cmd)
	} else {
		var all cobra.Command
		f.model.register(&all)
		f.model.flags = cmd.Flags()
		for _, name := range modelFlags {
			cmd.Flags().AddFlag(all.Flags().Lookup(name))
		}
	}
	flags := cmd.Flags()
	flags.VisitAll(func(flag *pflag.Flag) { f.forFiles = append(f.forFiles, flag) })
	flags.StringVar(&f.live, "model", "", "the `name` of a model on the server, in place of logs")
	flags.BoolVar(&f.asJSON, "json", false, "print the result as JSON")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("model", completeModel))
	cmd.Args = f.check
}

func (f *subjectFlags) check(cmd *cobra.Command, logs []string) error {
	if (f.live == "") == (len(logs) == 0) {
		return fmt.Errorf("name either logs, or a model with --model. See: %s --help", cmd.CommandPath())
	}
	return f.checkLive()
}

func (f *subjectFlags) checkLive() error {
	given := slices.IndexFunc(f.forFiles, func(flag *pflag.Flag) bool { return flag.Changed && flag.Name != "seed" })
	if f.live != "" && given >= 0 {
		return fmt.Errorf("--%s is for log files, and a model on the server has its own settings: leave it out", f.forFiles[given].Name)
	}
	return nil
}

// checkSeed refuses --seed with --model, for a command in which it could only be the seed of the fit.
func (f *subjectFlags) checkSeed(cmd *cobra.Command) error {
	if cmd.Flags().Changed("seed") && f.live != "" {
		return errors.New("--seed is for log files, and a model on the server has its own settings: leave it out")
	}
	return nil
}

// printStudy is printResult, with a warning where the answer is of an earlier version of a live model.
func printStudy(cmd *cobra.Command, asJSON bool, value any, studied api.Studied, describe func(*present.Page)) error {
	if studied.Outdated {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning: the model has taken more batches since this was worked out")
	}
	return printResult(cmd, asJSON, value, describe)
}

// A subject is open log files, with the episodes that a command studies in memory.
type subject struct {
	*experience.Log
	files  *logfile.Log
	schema *spec.Schema
}

// forecast fits that of the whole log, as `brink fit` would.
func (s subject) forecast(ctx context.Context) (*forecast.Forecast, error) {
	if err := s.CheckFailures(); err != nil {
		return nil, err
	}
	return engine.FitAlone(ctx, s.schema.Settings(), s.files.Source())
}

func (s subject) guard(ctx context.Context, options guard.Options) (*guard.Guard, error) {
	f, err := s.forecast(ctx)
	if err != nil {
		return nil, err
	}
	return guard.Fit(ctx, f, s.files.Source(), options)
}

// study gets a result from the server or from files, with a spinner meanwhile.
// mean names the columns of the agent's mean action, if there are any.
func study[T any](cmd *cobra.Command, f *subjectFlags, paths, mean []string,
	live func(context.Context, *client.Model) (T, error), local func(context.Context, subject) (T, error),
) (result T, err error) {
	ctx := cmd.Context()
	spin := func() func() {
		bar := console.Progress("working", -1)
		return func() { _ = bar.Finish() }
	}
	if f.live != "" {
		c, err := connect()
		if err != nil {
			return result, err
		}
		defer spin()()
		return live(ctx, c.Model(f.live))
	}

	f.reading.options.Columns = append(f.reading.options.Columns, mean...)
	files, settings, err := f.model.openLog(ctx, &f.reading, paths)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, files.Close()) }()
	defer spin()()
	s := subject{files: files}
	if s.schema, err = spec.Compile(settings); err != nil {
		return result, err
	}
	options := experience.Options{Agent: f.agent, Mean: mean, Strict: true, IgnoreFailures: f.ignoreFailures}
	if s.Log, err = experience.Load(ctx, s.schema, files.Source(), options); err != nil {
		return result, err
	}
	return local(ctx, s)
}
