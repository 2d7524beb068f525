// Package logfile reads the logs that people already have, and hands them on as
// checked batches of episodes. docs/formats.md describes what it reads.
//
// Each file is read into an unnamed temporary file of batches. So a bad
// file is refused before any of it is used, a log can be read again cheaply,
// and memory does not grow with the number of steps.
package logfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/assemble"
	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
	"github.com/brink-rl/brink/pkg/spec"
)

// Options say how to read a log. The zero value reads the usual layouts.
type Options struct {
	// Fatal is a rule over an episode's last row and its length. It overrides the
	// file's own labels, and a file without labels is refused without it.
	Fatal string
	// Causes are further rules like Fatal, which are tried before it and in order. The first that
	// matches gives the episode its name as the cause, or leaves that to a column if it has none.
	Causes []spec.Cause
	// Safe is a rule that says which other episodes ended safely. By default those that terminated did.
	Safe string
	// Unlabelled accepts a file that does not say what is fatal, or says it wrongly, to look at it.
	Unlabelled bool

	// Features selects named columns, or names the features of a file without names.
	Features []string
	// Require lists the features that the log must have, such as a model's. They
	// are matched by name or, where a file has no names, by position.
	Require []string
	// Like, if set, is an earlier log. Named features and parts of an action take the places that they have there.
	Like *Log
	// Columns lists further values of each step that the log must have.
	Columns []string
	// Wanted lists names to carry as columns where a file has them and they are no
	// feature, such as all the names in a rule. A feature among them is never left out.
	Wanted []string

	Mapping Mapping
	// LastRow says what the last of an episode's state rows is: "state", the final
	// state, or "step". By default it is a step if it has an action.
	LastRow string
	// Arrival lists what a state row holds for the step that led to it, and not for
	// the step that leaves it: "action", "reward", "probabilities" or a column.
	Arrival []string
	// Ends says how the writer logged the end of an episode: "plain", "late", "next-step" or
	// "same-step". By default the rows show it, and a log that leaves a doubt is refused.
	Ends string
	// Header names the columns of a CSV file that has no header.
	Header []string
	// DecimalComma reads 1,5 in a CSV file as 1.5.
	DecimalComma bool

	// Stdin is read for the path "-". It defaults to os.Stdin.
	Stdin io.Reader
	// Progress, if set, is called now and then with the number of rows read.
	Progress func(rows int64)
}

// A Mapping names the column of each role, where its name is not a usual one.
// The name "none" says that no column has the role.
type Mapping struct {
	Episode, Env                            []string // several columns make one id
	Agent, Step                             string
	State, NextState                        string // a column of lists, or the stem of numbered columns
	Action                                  []string
	Probabilities                           string
	Reward                                  string
	Terminated, Truncated, Done, End, Cause string
}

// causes returns all the fatal rules in order.
func (o Options) causes() []spec.Cause {
	if o.Fatal == "" {
		return o.Causes
	}
	return append(slices.Clone(o.Causes), spec.Cause{Rule: o.Fatal})
}

func (o Options) check() error {
	if !slices.Contains([]string{"", assemble.LastRowState, assemble.LastRowStep}, o.LastRow) {
		return fmt.Errorf("--last-row is %q; it must be state or step", o.LastRow)
	}
	if !slices.Contains([]string{"", assemble.EndsPlain, assemble.EndsLate, assemble.EndsNextStep, assemble.EndsSameStep}, o.Ends) {
		return fmt.Errorf("--ends is %q; it must be plain, late, next-step or same-step", o.Ends)
	}
	for _, cause := range o.Causes {
		if cause.Rule == "" {
			return fmt.Errorf("--fatal: the cause %.40q has no rule", cause.Name)
		}
		if err := episode.CheckName("--fatal: the name of a cause", cmp.Or(cause.Name, spec.UnnamedCause)); err != nil {
			return err
		}
	}
	return nil
}

// A Log is one or more files, read and checked.
type Log struct {
	features, columns []string
	files             []*File
	warnings          []string
	advice            *Advice
	rows              int64 // read so far
	spool             *spool.File

	guessed                   []string                   // of the first file, as its layout has them
	featureOrder, actionOrder []string                   // as the first file to name them has them
	pieces                    map[string]*assemble.Piece // the latest of each id
	leftOut                   map[string]string          // columns that proved to be no features, each with what it is
	notes                     []string                   // of those
}

// Open reads and checks each path: a file, a folder of files, or "-".
func Open(ctx context.Context, paths []string, options Options) (*Log, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	sources, err := expand(paths)
	if err != nil {
		return nil, err
	}
	for i := range sources {
		if err := sources[i].copyPipe(options.Stdin); err != nil {
			return nil, fmt.Errorf("%s: %w", display(sources[i].path), err)
		}
		if piped := sources[i].piped; piped != nil {
			defer piped.Close()
		}
	}
	l := &Log{leftOut: map[string]string{}}
	if err := l.open(ctx, sources, options); err != nil {
		l.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	for _, note := range l.notes {
		l.warnings = append(l.warnings, display(paths[0])+": "+note)
	}
	for _, cause := range options.causes() {
		if cause.Rule != "false" && l.Counts().FatalEpisodes == 0 {
			l.warnings = append(l.warnings, fmt.Sprintf("--fatal %q matches no episode of %s", cause.Rule, layout.Quote(paths)))
		}
	}
	return l, nil
}

func (l *Log) open(ctx context.Context, sources []source, options Options) error {
	if err := l.readAll(ctx, sources, options); err != nil {
		return err
	}
	again, err := l.screenFeatures(ctx, options)
	if err == nil && again {
		l.Close()
		*l = Log{leftOut: l.leftOut, notes: l.notes}
		err = l.readAll(ctx, sources, options)
	}
	if err != nil {
		return err
	}
	return l.survey(ctx, options)
}

func (l *Log) readAll(ctx context.Context, sources []source, options Options) (err error) {
	if l.spool, err = spool.New(); err != nil {
		return err
	}
	l.pieces = map[string]*assemble.Piece{}
	if like := options.Like; like != nil {
		l.featureOrder, l.actionOrder = like.featureOrder, like.actionOrder
	}
	var files []*File
	for _, source := range sources {
		file, err := l.read(ctx, source, options, len(sources) > 1)
		if err == nil && file.Episodes == 0 {
			err = table.ErrNoRows
		}
		switch {
		case errors.Is(err, table.ErrNoRows) && len(sources) > 1:
			l.warnings = append(l.warnings, fmt.Sprintf("%s: %v", display(source.path), err))
		case err != nil:
			return fmt.Errorf("%s: %w", display(source.path), err)
		default:
			files = append(files, file)
			maps.Copy(l.pieces, file.tally.Pieces)
		}
	}
	if len(files) == 0 {
		return errors.New("none of the files has any rows")
	}
	l.pieces = nil
	files, err = l.joinParts(ctx, l.withoutRepeatedFiles(files), options, true)
	if err != nil {
		return err
	}
	l.files, l.columns = l.withoutCopies(files), slices.Clone(files[0].Columns)
	nameAgents(l.files)
	for _, file := range l.files {
		l.columns = slices.DeleteFunc(l.columns, func(name string) bool { return !slices.Contains(file.Columns, name) || episode.IsProposed(name) })
		file.columns, file.tally.Pieces = nil, nil
	}
	return nil
}

// withoutCopies leaves out the files that hold the same episodes as an earlier
// one. Single episodes may be equal by chance, as on a grid, and all count.
func (l *Log) withoutCopies(files []*File) []*File {
	seen := map[string][]string{} // paths by producer
	return slices.DeleteFunc(files, func(file *File) bool {
		earlier := seen[file.Producer]
		if earlier != nil && file.Episodes > 1 || slices.Contains(earlier, file.Path) {
			l.noteCopy(file, earlier[0])
			return true
		}
		if seen[file.Producer] = append(earlier, file.Path); earlier != nil {
			file.Producer += fmt.Sprint("-", len(earlier)+1)
		}
		return false
	})
}

// Features returns the names of a state's values, in order.
func (l *Log) Features() []string { return l.features }

// Columns returns the further values of a step that every file has, the reward
// not among them. A segment lacks those that were not logged at its steps.
func (l *Log) Columns() []string { return l.columns }

// Steps returns the number of transitions.
func (l *Log) Steps() int64 { return l.Counts().Transitions }

// Files tells how each file was understood. Empty and repeated files are left out.
func (l *Log) Files() []*File { return l.files }

// Warnings returns the signs of damage and what was left out, each naming its file.
func (l *Log) Warnings() []string { return l.warnings }

// Advice returns nil if a column or a rule says what is fatal. Otherwise, unless
// Options.Unlabelled is set, it is the error of Open.
func (l *Log) Advice() *Advice { return l.advice }

// Close frees the log's temporary file.
func (l *Log) Close() error {
	if l.spool == nil {
		return nil
	}
	return l.spool.Close()
}
