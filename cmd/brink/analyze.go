package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/report/analysis"
	"github.com/brink-rl/brink/pkg/spec"
)

func init() { commands = append(commands, newAnalyzeCommand) }

type analyzeFlags struct {
	reading  logFlags
	model    modelFlags
	episodes []string
	out      string
	pictures []string
	query    spec.Query
	modes    bool
	asJSON   bool
}

func newAnalyzeCommand() *cobra.Command {
	var f analyzeFlags
	cmd := &cobra.Command{
		Use:     "analyze LOG...",
		GroupID: groupLogs,
		Short:   "Build a model from logs, and explain episodes with it",
		Long: `Build a model from one or more logs, with no server, and print its summary.

With --episodes, explain every state of further logs.

With --out, write summary.json; report.html, which holds the dashboard's views in
one file; pictures as PNG and SVG; and for the episodes steps.jsonl, with an
explanation a line.`,
		Example: `  brink analyze train.npz
  brink analyze train.npz --episodes deployed.npz --out report
  brink analyze run.csv --fatal 'reward <= -100' --derive 'speed=hypot(vx, vy)' --actionable speed`,
		Args: needsLogs,
		RunE: f.run,
	}
	f.reading.register(cmd)
	f.model.register(cmd)
	cmd.Flags().StringArrayVar(&f.episodes, "episodes", nil, "a `log` whose states are explained, and not learned; may be repeated")
	cmd.Flags().StringVar(&f.out, "out", "", "the `folder` to write the results to")
	cmd.Flags().StringArrayVar(&f.pictures, "picture", nil, "an `episode` to draw, as NAME or AGENT:NAME; may be repeated (default: each agent's first fatal one)")
	cmd.Flags().StringVar(&f.query.Objective, "objective", spec.ObjectiveRisk, "what the direction raises: risk, graded_risk, reward, or a logged `column`")
	cmd.Flags().BoolVar(&f.modes, "modes", false, "add the failure modes to the JSON summary")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the summary as JSON")
	return cmd
}

func (f *analyzeFlags) run(cmd *cobra.Command, paths []string) error {
	if len(f.pictures) > 0 && f.out == "" {
		return errors.New("--picture needs a folder to draw into: add --out")
	}
	ctx := cmd.Context()
	f.reading.want(f.query.Objective)
	log, settings, err := f.model.openLog(ctx, &f.reading, paths)
	if err != nil {
		return err
	}
	defer log.Close()
	job := analysis.Job{Settings: settings, Log: log, Query: f.query, Out: f.out, Pictures: f.pictures, Modes: f.modes}
	if len(f.episodes) > 0 {
		if job.Episodes, err = f.reading.open(ctx, f.episodes, settings.Features); err != nil {
			return err
		}
		defer job.Episodes.Close()
	}
	result, err := job.Run(ctx)
	if err != nil {
		return err
	}
	return printResult(cmd, f.asJSON, result, result.Describe)
}
