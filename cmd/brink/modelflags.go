package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/rule"
	"github.com/brink-rl/brink/pkg/spec"
)

// modelFlags are the flags of every command that makes a model.
type modelFlags struct {
	flags                 *pflag.FlagSet
	values                spec.Settings
	derive, risky, groups []string
}

func (f *modelFlags) register(cmd *cobra.Command) {
	f.flags = cmd.Flags()
	flags, s := f.flags, &f.values
	defer listUnder(flags, headingForecast)()
	flags.StringVar(&s.Scale, "scale", spec.Standard, "how features are scaled: `standard|minmax`")
	flags.Var(&s.Epsilon, "epsilon", "the radius of a node, in scaled units")
	flags.IntVar(&s.MaxNodes, "max-nodes", spec.DefaultMaxNodes, "the node budget; past it an automatic epsilon is raised")
	flags.IntVar(&s.Horizon, "horizon", spec.DefaultHorizon, "risk is the chance of a failure within this many `steps`")
	flags.IntVar(&s.Depth, "depth", spec.DefaultDepth, "how many `edges` the reachable set extends over")
	flags.StringVar(&s.Direction, "direction", spec.ByForecast, "where the direction comes from: `forecast|reachable`")
	flags.StringSliceVar(&s.Actionable, "actionable", nil, "the `features` that a person can act on; they are listed first")
	flags.StringArrayVar(&f.risky, "risky", nil, "a `rule` for states that count as failures though the episode goes on, such as 'abs(angle) > 0.8'; repeat it as NAME=RULE to name causes")
	flags.StringArrayVar(&f.groups, "group", nil, "report some features as one, as `name=a,b`; may be repeated")
	flags.IntVar(&s.History, "history", 0, "let the forecast also see this many of an episode's last `steps`")
	flags.Uint64Var(&s.Seed, "seed", 0, "the seed of the forecast's fit, and of any split or search")
	flags.StringArrayVar(&f.derive, "derive", nil, "add a feature, as `name=expression`, such as 'speed=hypot(vx, vy)'; may be repeated")
	flags.Float64Var(&s.FalseAlarmRate, "false-alarm-rate", spec.DefaultFalseAlarmRate, "the `share` of episodes without a failure that may raise an alert")
	moveUnder(flags, headingFailures, "risky")
	moveUnder(flags, headingGraph, "scale", "epsilon", "max-nodes", "depth", "direction")
	completeWith(cmd, "scale", spec.Standard, spec.MinMax)
	completeWith(cmd, "direction", spec.ByForecast, spec.ByReachable)
	completeWith(cmd, "epsilon", "auto")
}

func completeWith(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// apply returns the settings with the flags that the user gave laid over them.
func (f *modelFlags) apply(s spec.Settings) (spec.Settings, error) {
	var err error
	f.flags.Visit(func(flag *pflag.Flag) {
		switch flag.Name {
		case "scale":
			if s.Scale = f.values.Scale; s.Scale != spec.MinMax {
				s.Range = nil
			}
		case "epsilon":
			s.Epsilon = f.values.Epsilon
		case "direction":
			s.Direction = f.values.Direction
		case "actionable":
			s.Actionable = f.values.Actionable
		case "risky":
			var bad error
			s.Risky, s.Causes, bad = parseRisky(f.risky)
			err = errors.Join(err, bad)
		case "group":
			var bad error
			s.Groups, bad = parseGroups(f.groups)
			err = errors.Join(err, bad)
		case "history":
			s.History = f.values.History
		case "seed":
			// A command may have declared the flag itself.
			s.Seed, _ = f.flags.GetUint64(flag.Name)
		case "derive":
			var bad error
			s.Derived, bad = parseDerived(f.derive)
			err = errors.Join(err, bad)
		case "max-nodes":
			err = errors.Join(err, setPositive(&s.MaxNodes, f.values.MaxNodes, flag))
		case "horizon":
			err = errors.Join(err, setPositive(&s.Horizon, f.values.Horizon, flag))
		case "depth":
			err = errors.Join(err, setPositive(&s.Depth, f.values.Depth, flag))
		case "false-alarm-rate":
			err = errors.Join(err, setPositive(&s.FalseAlarmRate, f.values.FalseAlarmRate, flag))
		}
	})
	return s, err
}

// setPositive refuses a zero, which the settings would take to mean the default.
func setPositive[T int | float64](setting *T, value T, flag *pflag.Flag) error {
	if *setting = value; value <= 0 {
		return fmt.Errorf("--%s must be above 0, not %v", flag.Name, value)
	}
	return nil
}

// openLog reads the logs of a new model, and returns the model's checked settings with them.
func (f *modelFlags) openLog(ctx context.Context, reading *logFlags, paths []string) (*logfile.Log, spec.Settings, error) {
	settings, err := f.apply(spec.Settings{})
	if err != nil {
		return nil, settings, err
	}
	reading.want(settings.Actionable...)
	for _, cause := range settings.RiskyRules() {
		reading.want(rule.Mentions(cause.Rule)...)
	}
	for _, derived := range settings.Derived {
		reading.want(rule.Mentions(derived.Expression)...)
	}
	for _, group := range settings.Groups {
		reading.want(group.Features...)
	}
	log, err := reading.open(ctx, paths, nil)
	if err != nil {
		return nil, settings, err
	}
	settings.Features, settings.Columns = log.Features(), log.Columns()
	_, err = spec.Compile(settings)
	if usesHorizon := f.flags.Lookup("horizon") != nil; err == nil && usesHorizon {
		err = reading.checkSurvivals(ctx, log, settings)
	}
	if err != nil {
		return nil, settings, errors.Join(err, log.Close())
	}
	return log, settings, nil
}

// servedFlags are the settings of a model on a server.
type servedFlags struct {
	modelFlags
	keep string
}

func (f *servedFlags) register(cmd *cobra.Command) {
	f.modelFlags.register(cmd)
	cmd.Flags().StringVar(&f.keep, "keep-bytes", "", "drop the oldest merged batches past this `size`, such as 10GB; the model can then no longer be rebuilt in full (default: keep all)")
}

// apply returns the settings with the flags that the user gave laid over them.
func (f *servedFlags) apply(s api.Settings) (_ api.Settings, err error) {
	if f.keep != "" {
		size, err := humanize.ParseBytes(f.keep)
		if err != nil {
			return s, fmt.Errorf("--keep-bytes %q is no size such as 500MB or 10GB", f.keep)
		}
		s.KeepBytes = int64(size)
	}
	s.Settings, err = f.modelFlags.apply(s.Settings)
	return s, err
}
