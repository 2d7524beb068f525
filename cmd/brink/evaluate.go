package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/evaluate"
)

func init() { commands = append(commands, newEvaluateCommand) }

type evaluateFlags struct {
	subjectFlags
	episodes []string
	options  evaluate.Options
}

func newEvaluateCommand() *cobra.Command {
	var f evaluateFlags
	cmd := &cobra.Command{
		Use:     "evaluate LOG...",
		GroupID: groupLogs,
		Short:   "Score the forecast on held-out episodes, and choose a horizon",
		Long: `Build a model from logs, and measure how well it warns of failures in episodes
that it has not learned: those of --episodes, or else a random part of the logs.

It prints average precision and AUROC, a calibration table, and for each horizon
how many failures an alert would have warned of, how early, and with how many
false alarms. --lead picks the horizon and threshold for a fallback that needs time.` + subjectHelp,
		Example: `  brink evaluate train.npz
  brink evaluate train.npz --episodes deployed.npz --lead 30
  brink evaluate --model lander --json`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.episodes, "episodes", nil, "one agent's `log` to score, and not learn; may be repeated")
	flags.Float64Var(&f.options.HoldOut, "hold-out", evaluate.DefaultHoldOut, "the `share` of episodes to score, without --episodes")
	f.registerWithoutAgent(cmd)
	flags.IntVar(&f.options.Lead, "lead", 0, "choose the horizon and threshold that warn of 9 failures in 10 at least this many `steps` ahead")
	cmd.MarkFlagsMutuallyExclusive("episodes", "hold-out")
	return cmd
}

func (f *evaluateFlags) run(cmd *cobra.Command, paths []string) error {
	if share := f.options.HoldOut; !(share > 0 && share < 1) {
		return fmt.Errorf("--hold-out must be above 0 and below 1, not %v", share)
	}
	if cmd.Flags().Changed("lead") && f.options.Lead < 1 {
		return fmt.Errorf("--lead must be at least 1 step, not %d", f.options.Lead)
	}
	if err := f.checkSeed(cmd); err != nil {
		return err
	}
	f.options.Seed = f.model.values.Seed
	report, err := f.evaluate(cmd.Context(), paths)
	switch {
	case errors.Is(err, evaluate.ErrNoFailure):
		return fmt.Errorf("%w.\nAdd a log with failures, or say what counts as one with --fatal or --risky", err)
	case errors.Is(err, evaluate.ErrTooFewEpisodes):
		return fmt.Errorf("%w.\nLog more episodes, or name a log to score with --episodes", err)
	case err != nil:
		return err
	}
	return printResult(cmd, f.asJSON, report, func(p *present.Page) { p.Evaluation(report) })
}

func (f *evaluateFlags) evaluate(ctx context.Context, paths []string) (*evaluate.Report, error) {
	if f.live != "" {
		c, err := connect()
		if err != nil {
			return nil, err
		}
		report := &evaluate.Report{}
		return report, c.Model(f.live).Evaluate(ctx, f.options.Lead, report)
	}
	log, settings, err := f.model.openLog(ctx, &f.reading, paths)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	run := func(o evaluate.Options) (*evaluate.Report, error) {
		return evaluate.Split(ctx, settings, log.Source(), o)
	}
	if len(f.episodes) > 0 {
		held, err := f.reading.open(ctx, f.episodes, settings.Features)
		if err != nil {
			return nil, err
		}
		defer held.Close()
		run = func(o evaluate.Options) (*evaluate.Report, error) {
			return evaluate.HeldOut(ctx, settings, log.Source(), held.Source(), o)
		}
	}

	bar, options := console.Progress("sampling", -1), f.options
	defer func() { _ = bar.Finish() }()
	options.Strict = true
	options.Progress = func(stage evaluate.Stage, transitions int64) {
		bar.Describe(string(stage))
		_ = bar.Set64(transitions)
	}
	return run(options)
}
