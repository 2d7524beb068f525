package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/brink-rl/brink/internal/console"
	"github.com/brink-rl/brink/pkg/logfile"
)

// logFlags are the flags of every command that reads logs.
type logFlags struct {
	options logfile.Options
}

func (f *logFlags) register(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &f.options
	flags.StringVar(&o.Fatal, "fatal", "", "the `rule` that says which episodes failed, over the last row and length, such as 'terminated && length < 500'")
	flags.StringSliceVar(&o.Features, "features", nil, "the `columns` that make a state, or names for the features of a file that has none")
	flags.StringSliceVar(&o.Columns, "columns", nil, "further `columns` to keep for each step, such as a cost; they are no features")
}

// want asks for further columns by name, where a log has them. Other names are
// ignored, so a caller may pass every name in a rule, or a model's columns.
func (f *logFlags) want(names ...string) { f.options.Wanted = append(f.options.Wanted, names...) }

// open reads logs, which must have the required features if there are any. It
// shows its progress and prints the signs of damage.
func (f *logFlags) open(ctx context.Context, paths, required []string) (*logfile.Log, error) {
	bar, options := console.Progress("reading", -1), f.options
	options.Require = required
	options.Progress = func(rows int64) { _ = bar.Set64(rows) }
	log, err := logfile.Open(ctx, paths, options)
	_ = bar.Finish()
	if err != nil {
		return nil, err
	}
	for _, warning := range log.Warnings() {
		fmt.Fprintln(os.Stderr, "warning:", console.Text(warning))
	}
	return log, nil
}
