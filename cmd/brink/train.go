package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/search/child"
	"github.com/brink-rl/brink/internal/search/environment"
	"github.com/brink-rl/brink/internal/search/train"
)

func init() { commands = append(commands, newTrainCommand) }

type trainFlags struct {
	settings   train.Settings
	files      train.Files
	iterations int
	evaluate   int
	timeout    time.Duration
	record     string
	fatal      string
	json       bool
}

func newTrainCommand() *cobra.Command {
	f := trainFlags{settings: train.Defaults()}
	cmd := &cobra.Command{
		Use:     "train --method moto|papi|experts [flags] -- COMMAND...",
		GroupID: groupPolicy,
		Short:   "Train a policy, in steps of bounded KL and entropy, on an environment that COMMAND runs",
		Long: `Train a policy on an environment that COMMAND runs. Every update stays within a
KL limit of the policy before it, and above an entropy floor.

  experts  rules that a person can read: IF the state is like this DO that
  papi     a neural network, Gaussian or soft-max
  moto     a linear controller for each time step, for short episodes that start alike

The policy, a learning curve and a checkpoint are written after every iteration.
The same command again resumes from the checkpoint.

"python -m brink.env ENV_ID" serves any Gymnasium environment. Another COMMAND
must answer each line of JSON on its standard input with one on its standard output:

  {"op":"open","protocol":"brink-env","version":1,"envs":2}
  {"protocol":"brink-env","version":1,"observation":{"size":1},"action":{"type":"box","low":[-1],"high":[1]}}
  {"op":"reset","envs":[0,1],"seeds":[17,4]}
  {"observations":[[0.3],[-0.8]]}
  {"op":"step","envs":[0,1],"actions":[[-0.2],[0.5]]}
  {"observations":[[0.1],[-0.3]],"rewards":[-0.1,-0.3],"terminated":[false,false],"truncated":[false,false]}

For a choice among n actions, give {"type":"discrete","n":3}; each action is then an integer.`,
		Example: `  brink train --method experts --out pendulum.json -- python -m brink.env Pendulum-v1
  brink train --method papi --iterations 30 --out cartpole.json -- python -m brink.env CartPole-v1`,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if err := f.check(cmd, argv); err != nil {
				return err
			}
			return f.run(cmd.Context(), cmd.OutOrStdout(), argv)
		},
	}
	flags, s := cmd.Flags(), &f.settings
	flags.SortFlags = false
	flags.StringVar(&s.Method, "method", "", "moto, papi or experts")
	flags.IntVar(&f.iterations, "iterations", 100, "updates in all, counting those of a checkpoint")
	flags.Uint64Var(&s.Seed, "seed", 0, "seed of the policy and of the environment")
	flags.StringVar(&f.files.Policy, "out", "policy.json", "file for the policy")
	flags.StringVar(&f.files.Curve, "curve", "", "CSV file for the learning curve (default: --out with .curve.csv)")
	flags.StringVar(&f.files.Checkpoint, "checkpoint", "", "file to save to and resume from (default: --out with .checkpoint.json)")
	flags.Float64Var(&s.KL, "kl", 0, "most KL divergence of an update, in nats (default 0.015; moto 0.1)")
	flags.Float64Var(&s.EntropyStep, "entropy-step", 0, "fall of the entropy floor in an update, in nats (default 0.0075; moto 0.05)")
	flags.Float64Var(&s.Deviation, "deviation", s.Deviation, "first standard deviation of the noise, where a bounded action runs from -1 to 1")
	flags.IntVar(&s.Envs, "envs", s.Envs, "copies of the environment that step at once")
	flags.IntVar(&s.MaxSteps, "max-steps", 0, "cut episodes short at this length (default: the environment's limit, or 1000)")
	flags.IntVar(&s.Episodes, "episodes", 0, "least episodes for an update (moto's default: 100, or more if its fit needs them)")
	flags.BoolVar(&s.Pool, "pool", s.Pool, "moto: fit each time step on all steps, so that fewer --episodes do; only if dynamics and rewards ignore time")
	flags.IntVar(&s.Steps, "steps", s.Steps, "papi, experts: least steps for an update")
	flags.Float64Var(&s.Gamma, "gamma", s.Gamma, "papi, experts: discount")
	flags.Float64Var(&s.Lambda, "lambda", s.Lambda, "papi, experts: lambda of the advantage estimate")
	flags.IntVar(&s.Hidden, "hidden", s.Hidden, "papi, experts: width of the networks' two hidden layers")
	flags.IntVar(&s.Experts, "experts", s.Experts, "experts: number of rules")
	flags.StringVar(&s.Distance, "distance", s.Distance, "experts: how states are compared: standard, raw or temporal")
	flags.Float64Var(&s.Temperature, "temperature", s.Temperature, "experts: multiplies squared distances, so more narrows each rule")
	flags.BoolVar(&s.Prune, "prune", s.Prune, "experts: replace the lightest rules by the best recent steps")
	flags.IntVar(&f.evaluate, "evaluate", 20, "episodes, without noise, on which the final policy is scored")
	flags.StringVar(&f.record, "record", "", "send the training episodes to this `model` on the server at BRINK_URL; needs --fatal")
	flags.StringVar(&f.fatal, "fatal", "", "the `rule` that says which recorded episodes failed, such as 'terminated && reward <= -100'")
	flags.DurationVar(&f.timeout, "timeout", time.Minute, "how long COMMAND may take over one answer; 0 waits for ever")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	completeWith(cmd, "method", train.MOTO, train.PAPI, train.Experts)
	completeWith(cmd, "distance", train.Standard, train.Raw, train.Temporal)
	return cmd
}

func (f *trainFlags) check(cmd *cobra.Command, argv []string) error {
	if len(argv) == 0 || cmd.ArgsLenAtDash() > 0 {
		return errors.New("put the command that runs the environment after --, for example: brink train --method papi -- python -m brink.env CartPole-v1")
	}
	if f.iterations < 1 || f.evaluate < 1 || f.timeout < 0 {
		return errors.New("--iterations and --evaluate must be at least 1, and --timeout not negative")
	}
	if f.record != "" && f.fatal == "" {
		return errors.New("--record needs --fatal to say which episodes failed, for example: --fatal 'terminated && length < 500'. If none can fail, give --fatal false")
	}
	if f.record == "" && f.fatal != "" {
		return errors.New("--fatal labels recorded episodes and does not affect training. Add --record MODEL")
	}
	for _, name := range []string{"kl", "entropy-step"} {
		if value, _ := cmd.Flags().GetFloat64(name); value == 0 && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is 0; it must be positive", name)
		}
	}
	if err := f.settings.Check(); err != nil {
		return err
	}
	unused := map[string][]string{
		train.Experts: {"pool"},
		train.PAPI:    {"experts", "distance", "temperature", "prune", "pool"},
		train.MOTO:    {"experts", "distance", "temperature", "prune", "steps", "gamma", "lambda", "hidden"},
	}
	for _, name := range unused[f.settings.Method] {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--method %s has no use for --%s", f.settings.Method, name)
		}
	}
	stem := strings.TrimSuffix(f.files.Policy, ".json")
	f.files.Curve = cmp.Or(f.files.Curve, stem+".curve.csv")
	f.files.Checkpoint = cmp.Or(f.files.Checkpoint, stem+".checkpoint.json")
	return nil
}

type trainResult struct {
	Policy string `json:"policy"`
	train.Progress
	train.Evaluation
}

func (f *trainFlags) run(ctx context.Context, out io.Writer, argv []string) error {
	env, err := environment.Open(ctx, argv, f.settings.Envs, child.Options{Timeout: f.timeout})
	if err != nil {
		return err
	}
	defer env.Close()
	run, err := train.Open(env, f.settings, f.files, f.evaluate)
	if err != nil {
		return err
	}
	defer run.Close()
	if f.record != "" {
		if run.Recorder, err = f.recorder(ctx, env); err != nil {
			return err
		}
	}

	result := trainResult{Policy: f.files.Policy}
	if err = f.iterate(ctx, run, &result.Progress); err == nil {
		result.Evaluation, err = run.Evaluate(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		if result.Iterations > 0 {
			err = fmt.Errorf("%w\n%s holds %d iterations; the same command resumes from there", err, f.files.Checkpoint, result.Iterations)
		}
		return err
	}
	if f.json {
		return console.JSON(out, result)
	}
	return result.print(out, env.Observation.Features())
}

func (f *trainFlags) recorder(ctx context.Context, env *environment.Copies) (*train.Recorder, error) {
	server, err := connect()
	if err != nil {
		return nil, err
	}
	return train.NewRecorder(ctx, server.Model(f.record), env.Observation, f.fatal, f.settings.Method)
}

// iterate trains to the last iteration, keeping progress at the last one that was saved.
func (f *trainFlags) iterate(ctx context.Context, run *train.Run, progress *train.Progress) error {
	if *progress = run.Progress(); progress.Iterations > 0 {
		fmt.Fprintf(os.Stderr, "Resuming from %s, after iteration %d.\n", f.files.Checkpoint, progress.Iterations)
		if err := run.SavePolicy(); err != nil {
			return err
		}
	}
	bar := console.Progress("training", int64(max(f.iterations, progress.Iterations)))
	defer func() { _ = bar.Finish() }()
	for progress.Iterations < f.iterations {
		_ = bar.Set(progress.Iterations) // A bar that cannot be drawn stops nothing.
		if err := run.Iterate(ctx); err != nil {
			return fmt.Errorf("iteration %d: %w", progress.Iterations+1, err)
		}
		*progress = run.Progress()
		bar.Describe(fmt.Sprintf("return %.5g", progress.Return))
		if progress.Iterations%10 == 0 && !term.IsTerminal(int(os.Stderr.Fd())) {
			fmt.Fprintf(os.Stderr, "iteration %d of %d: return %.5g\n", progress.Iterations, f.iterations, progress.Return)
		}
	}
	return nil
}

func (r trainResult) print(out io.Writer, features []string) error {
	for i, name := range features {
		features[i] = console.Text(name)
	}
	var text strings.Builder
	if len(r.Rules) > 0 {
		text.WriteString(" Share  Rule\n")
		for _, rule := range r.Rules {
			fmt.Fprintf(&text, "%5.1f%%  %s\n", 100*rule.Share, rule.Text(features, nil))
		}
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, "Wrote %s after %d iterations (%d steps).\n", r.Policy, r.Iterations, r.Steps)
	fmt.Fprintf(&text, "Return without noise: mean %.5g, standard deviation %.3g, over %d episodes.\n", r.Evaluation.Return, r.Deviation, r.Episodes)
	_, err := io.WriteString(out, text.String())
	return err
}
