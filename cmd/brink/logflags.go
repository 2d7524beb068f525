package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

// logFlags are the flags of every command that reads logs.
type logFlags struct {
	options logfile.Options
	fatal   []string
}

func (f *logFlags) register(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &f.options
	defer listUnder(flags, headingLayout)()
	flags.StringArrayVar(&f.fatal, "fatal", nil, "the `rule` that says which episodes failed, over the last row and length, such as 'terminated && length < 500'; repeat it as NAME=RULE to name causes")
	flags.StringSliceVar(&o.Features, "features", nil, "the `columns` that make a state, or names for the features of a file that has none")
	flags.StringSliceVar(&o.Columns, "columns", nil, "further `columns` to keep for each step, such as a cost; they are no features")
	flags.StringVar(&o.Safe, "safe", "", "the `rule` that says which other episodes ended safely (default: those that terminated)")

	m := &o.Mapping
	flags.StringSliceVar(&m.Episode, "episode-column", nil, "the `columns` of an episode's id; none if a file is one episode")
	flags.StringSliceVar(&m.Env, "env-column", nil, "the `columns` that tell interleaved environments apart")
	flags.StringVar(&m.Agent, "agent-column", "", "the `column` that names the agent (default: agent, or else the log's name)")
	flags.StringVar(&m.Step, "step-column", "", "the `column` that orders an episode's rows; none for the file's order")
	flags.StringVar(&m.State, "state-column", "", "the state: a `column` of lists, or the stem of numbered columns")
	flags.StringVar(&m.NextState, "next-state-column", "", "the `column` or stem of the next state, where rows are transitions")
	flags.StringSliceVar(&m.Action, "action-column", nil, "the `columns` or stem of the action")
	flags.StringVar(&m.Probabilities, "probabilities-column", "", "the `column` or stem of each discrete action's probability")
	flags.StringVar(&m.Reward, "reward-column", "", "the `column` of the reward")
	flags.StringVar(&m.Terminated, "terminated-column", "", "the `column` that flags a terminal state")
	flags.StringVar(&m.Truncated, "truncated-column", "", "the `column` that flags a time limit")
	flags.StringVar(&m.Done, "done-column", "", "the `column` that flags either end")
	flags.StringVar(&m.End, "end-column", "", "the `column` that says fatal, safe or truncated")
	flags.StringVar(&m.Cause, "cause-column", "", "the `column` that names the cause of a fatal end")
	flags.StringVar(&o.Ends, "ends", "", "how ends were logged: `plain|late|next-step|same-step`, for a flag that is a row late and a vector environment's two resets (default: as the rows show)")
	flags.StringSliceVar(&o.Header, "header", nil, "the `names` of the columns, in order, for a CSV file that has no header")
	flags.StringVar(&o.LastRow, "last-row", "", "whether an episode's last row is its final `state`, or a step (default: a step if it has an action)")
	flags.StringSliceVar(&o.Arrival, "arrival", nil, "the `fields`, such as action,reward, that a row holds for the step that led to its state")
	flags.BoolVar(&o.DecimalComma, "decimal-comma", false, "read 1,5 in a CSV file as 1.5")
	moveUnder(flags, headingFailures, "fatal", "safe")
}

// want asks for further columns by name, where a log has them. Other names are
// ignored, so a caller may pass every name in a rule, or a model's columns.
func (f *logFlags) want(names ...string) { f.options.Wanted = append(f.options.Wanted, names...) }

// open reads logs, which must have the required features if there are any. It
// shows its progress and prints the signs of damage.
func (f *logFlags) open(ctx context.Context, paths, required []string) (*logfile.Log, error) {
	log, err := f.read(ctx, paths, required)
	if err != nil {
		return nil, err
	}
	// The logs that a command reads later are to fit its first.
	f.options.Like = cmp.Or(f.options.Like, log)
	// A folder of like files repeats each warning for every one.
	const mostWarnings = 20
	for i, warning := range log.Warnings() {
		if i == mostWarnings {
			fmt.Fprintf(os.Stderr, "warning: and %d more, which brink inspect shows\n", len(log.Warnings())-i)
			break
		}
		fmt.Fprintln(os.Stderr, "warning:", console.Text(warning))
	}
	return log, nil
}

func (f *logFlags) read(ctx context.Context, paths, required []string) (*logfile.Log, error) {
	causes, err := parseCauses("fatal", f.fatal)
	if err != nil {
		return nil, err
	}
	bar, options := console.Progress("reading", -1), f.options
	defer func() { _ = bar.Finish() }()
	options.Require, options.Causes = required, causes
	options.Progress = func(rows int64) { _ = bar.Set64(rows) }
	return logfile.Open(ctx, paths, options)
}

// checkSurvivals refuses a log to learn from in which nearly every known outcome
// is a failure, unless the user has said which episodes were safe.
func (f *logFlags) checkSurvivals(ctx context.Context, log *logfile.Log, settings spec.Settings) error {
	if f.options.Safe != "" || log.Counts().TruncatedEpisodes < dataset.FewestCensored {
		return nil
	}
	schema, err := spec.Compile(settings)
	if err != nil {
		return err
	}
	var coverage dataset.Coverage
	err = dataset.Read(ctx, schema, log.Source(), dataset.Options{StatesOnly: true}, func(e *dataset.Episode) error {
		coverage.Add(e, schema.Settings().Horizon)
		return nil
	})
	if err != nil || !coverage.TooFewSurvivals() {
		return err
	}
	return fmt.Errorf("%s: %v.\nIf those episodes ended well, pass --safe true, or a rule for those that did. "+
		"If they were only cut short, choose a shorter --horizon, or pass --safe false to go on as it is", log.Files()[0].Path, &coverage)
}

func needsLogs(cmd *cobra.Command, logs []string) error {
	if len(logs) == 0 {
		return errors.New("name at least one log, or - for standard input. See: " + cmd.CommandPath() + " --help")
	}
	return nil
}
