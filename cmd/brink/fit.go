package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/forecast"
)

func init() { commands = append(commands, newFitCommand) }

type fitFlags struct {
	subjectFlags
	out  string
	wait bool
}

func newFitCommand() *cobra.Command {
	var f fitFlags
	cmd := &cobra.Command{
		Use:     "fit LOG... --out FILE.onnx",
		GroupID: groupLogs,
		Short:   "Write a forecast as an ONNX file, which gives risks with no server",
		Long: `Fit a forecast to logs, or fetch the one that a model answers with now. Print
what it is, and its scores on held-out episodes.

Evaluate the file with brink.Forecast in Python, or in any ONNX runtime: feed
"state", and read "risk".` + subjectHelp,
		Example: `  brink fit train.npz --out lander.onnx
  brink fit run.csv --fatal 'reward <= -100' --horizon 50 --out run.onnx
  brink fit --model lander --wait --out lander.onnx`,
		RunE: f.run,
	}
	f.registerWithoutAgent(cmd)
	cmd.Flags().StringVar(&f.out, "out", "", "the `file` to write the forecast to (default: only report)")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "with --model, first wait for a forecast that has learned all that the model has taken")
	return cmd
}

func (f *fitFlags) run(cmd *cobra.Command, paths []string) error {
	if err := f.checkSeed(cmd); err != nil {
		return err
	}
	out, err := prepareOutput(f.out, "forecast.onnx", paths)
	if err != nil {
		return err
	}
	if out != nil {
		defer func() { _ = out.Cleanup() }()
	}
	var file []byte
	if f.live != "" {
		file, err = f.fetch(cmd)
	} else {
		file, err = f.fit(cmd.Context(), paths)
	}
	if err != nil {
		return err
	}
	fitted, err := forecast.Read(file)
	if err != nil {
		return err
	}
	if out != nil {
		if err := writeOutput(out, file); err != nil {
			return err
		}
	}
	return printResult(cmd, f.asJSON, fitted.Info(), func(p *present.Page) {
		p.Forecast(fitted.Info())
		if out != nil {
			p.Line("\nWrote %s.", console.Text(f.out))
		}
	})
}

func (f *fitFlags) fit(ctx context.Context, paths []string) ([]byte, error) {
	log, settings, err := f.model.openLog(ctx, &f.reading, paths)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	bar := console.Progress("fitting the forecast", -1)
	defer func() { _ = bar.Finish() }()
	fitted, err := engine.FitAlone(ctx, settings, log.Source())
	if errors.Is(err, forecast.ErrNoFailure) {
		return nil, errors.New("the log holds no failure, so there is no risk to learn. " +
			"Say which episodes are fatal with --fatal or which states are failures with --risky, or add a log that has some")
	} else if err != nil {
		return nil, err
	}
	return fitted.MarshalBinary()
}

func (f *fitFlags) fetch(cmd *cobra.Command) ([]byte, error) {
	c, err := connect()
	if err != nil {
		return nil, err
	}
	ctx, m := cmd.Context(), c.Model(f.live)
	status, err := m.Status(ctx)
	switch {
	case err == nil && f.wait:
		_, err = m.Wait(ctx, status.Position)
	case err == nil && (status.Visible < status.Position || status.Lag.Forecast > 0 || status.Rebuilding):
		fmt.Fprintln(cmd.ErrOrStderr(), "warning: the model's forecast has yet to learn its latest batches or settings; --wait waits for them")
	}
	if err != nil {
		return nil, err
	}
	return m.Forecast(ctx)
}
