package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/search/tune"
)

func init() { commands = append(commands, newTuneCommand) }

func newTuneCommand() *cobra.Command {
	var (
		job    tune.Job
		target float64
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:     "tune --dimensions D --evaluations N [flags] -- COMMAND [ARGUMENT...]",
		GroupID: groupPolicy,
		Short:   "Find the numbers that maximise a command's score",
		Long: `Find the D numbers that maximise a command's score, in steps that a KL limit
and an entropy floor keep small.

COMMAND is started once, without a shell. It reads one JSON array a line, and
answers each with one number on a line, flushed at once. In Python:

  for line in sys.stdin:
      print(score(json.loads(line)), flush=True)

MORE fits a quadratic to the scores, and suits those that are smooth. REPS only
weighs its samples: it needs more evaluations, but takes more dimensions. A
search that converges early starts afresh, and the best point of all is printed.`,
		Example: `  brink tune --method more --dimensions 15 --evaluations 150000 -- python score.py
  brink tune --dimensions 3 --evaluations 2000 --mean 10,0.5,0 --spread 5,0.1,1 \
      --checkpoint gains.json --curve gains.csv --json -- ./simulate`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the command to score after --, for example: brink tune --dimensions 3 --evaluations 2000 -- python score.py")
			}
			for _, name := range []string{"kl", "entropy-step", "population"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "0" {
					return fmt.Errorf("--%s must be positive; leave it out for the default", name)
				}
			}
			if cmd.Flags().Changed("target") {
				job.Target = &target
			}
			job.Command, job.Log = args, cmd.ErrOrStderr()
			result, err := tuneWithProgress(cmd, job)
			if err != nil {
				return err
			}
			if asJSON {
				return console.JSON(cmd.OutOrStdout(), result)
			}
			return printTuned(cmd.OutOrStdout(), result)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false)
	flags.StringVar(&job.Method, "method", "more", "more or reps")
	flags.IntVar(&job.Dimensions, "dimensions", 0, "how many numbers the command takes (required)")
	flags.IntVar(&job.Evaluations, "evaluations", 0, "how many points to try in all (required)")
	flags.Float64SliceVar(&job.Mean, "mean", []float64{0}, "where to start: one number, or one for each dimension")
	flags.Float64SliceVar(&job.Spread, "spread", []float64{1}, "the first standard deviation: one number, or one for each dimension")
	flags.Lookup("mean").DefValue, flags.Lookup("spread").DefValue = "0", "1"
	flags.BoolVar(&job.Minimize, "minimize", false, "look for the lowest score")
	flags.Float64Var(&target, "target", 0, "stop at a score this good")
	flags.Uint64Var(&job.Seed, "seed", 0, "the seed of the samples")
	flags.StringVar(&job.Checkpoint, "checkpoint", "", "keep the search in `FILE`, and resume from it if it exists")
	flags.BoolVar(&job.NewCommand, "new-command", false, "resume though the command differs from the checkpoint's")
	flags.StringVar(&job.Curve, "curve", "", "write the learning curve to `FILE`, as CSV")
	flags.DurationVar(&job.Timeout, "timeout", time.Minute, "the longest wait for one answer; 0 waits for ever")
	flags.Float64Var(&job.KL, "kl", 0.5, "the KL limit of an update, in nats")
	flags.Float64Var(&job.EntropyStep, "entropy-step", 0, "the most entropy that an update may lose, in nats (default D/10 for more, 0.1 to 0.3 for reps)")
	flags.IntVar(&job.Population, "population", 0, "samples for each update (default for more: the greatest of 4, D and (D+1)(D+2)/16; for reps: 15D)")
	flags.BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

// tuneWithProgress draws a bar on a terminal. Elsewhere, as in a job's log, it
// prints a line now and then.
func tuneWithProgress(cmd *cobra.Command, job tune.Job) (tune.Result, error) {
	const redraw, logEvery = 100 * time.Millisecond, 10 * time.Second
	bar := console.Progress("tuning", int64(max(1, job.Evaluations)))
	defer func() { _ = bar.Clear() }()
	onTerminal := term.IsTerminal(int(os.Stderr.Fd()))
	shown := time.Now()
	job.Progress = func(r tune.Result) {
		switch waited := time.Since(shown); {
		case onTerminal && waited >= redraw:
			_ = bar.Set(r.Evaluations) // A bar that cannot be drawn is no reason to stop.
			bar.Describe(fmt.Sprintf("best %.6g", r.Value))
		case waited >= logEvery:
			fmt.Fprintf(job.Log, "%d of %d evaluations, best %.6g\n", r.Evaluations, job.Evaluations, r.Value)
		default:
			return
		}
		shown = time.Now()
	}
	return tune.Run(cmd.Context(), job)
}

func printTuned(w io.Writer, r tune.Result) error {
	best, err := json.Marshal(r.Best)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "value        %v\nbest         %s\nevaluations  %d\nrestarts     %d\n", r.Value, best, r.Evaluations, r.Restarts)
	return err
}
