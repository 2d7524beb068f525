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
	"slices"

	"github.com/brink-rl/brink/pkg/logfile/internal/assemble"
	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// Options say how to read a log. The zero value reads the usual layouts.
type Options struct {
	// Fatal is a rule over an episode's last row and its length. It overrides the
	// file's own labels, and a file without labels is refused without it.
	Fatal string
	// Safe is a rule that says which other episodes ended safely. By default those that terminated did.
	Safe string
	// Unlabelled accepts a file that does not say what is fatal, to look at it.
	Unlabelled bool

	// Features selects named columns, or names the features of a file without names.
	Features []string
	// Require lists the features that the log must have, such as a model's. They
	// are matched by name or, where a file has no names, by position.
	Require []string
	// Columns lists further values of each step that the log must have.
	Columns []string
	// Wanted lists names to carry as columns where a file has them and they are no
	// feature, such as all the names in a rule.
	Wanted []string

	Mapping Mapping
	// LastRow says what the last of an episode's state rows is: "state", the final
	// state, or "step". By default it is a step if it has an action.
	LastRow string
	// Arrival lists what a state row holds for the step that led to it, and not for
	// the step that leaves it: "action", "reward", "probabilities" or a column.
	Arrival []string
	// DecimalComma reads 1,5 in a CSV file as 1.5.
	DecimalComma bool

	// Stdin is read for the path "-". It defaults to os.Stdin.
	Stdin io.Reader
	// Progress, if set, is called now and then with the number of rows read.
	Progress func(rows int64)
}

// A Mapping names the column of each role, where its name is not a usual one.
// The name "none" says that no column has the role.
type Mapping = layout.Mapping

// A Log is one or more files, read and checked.
type Log struct {
	features, columns []string
	files             []*File
	warnings          []string
	advice            *Advice
	rows              int64 // read so far
	spool             *spool.File
}

// Open reads and checks each path: a file, a folder of files, or "-".
func Open(ctx context.Context, paths []string, options Options) (*Log, error) {
	if !slices.Contains([]string{"", assemble.LastRowState, assemble.LastRowStep}, options.LastRow) {
		return nil, fmt.Errorf("--last-row is %q; it must be state or step", options.LastRow)
	}
	sources, err := expand(paths)
	if err != nil {
		return nil, err
	}
	l := &Log{}
	if l.spool, err = spool.New(); err != nil {
		return nil, err
	}
	if err := l.readAll(ctx, sources, options); err != nil {
		l.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	if options.Fatal != "" && options.Fatal != "false" && l.Counts().FatalEpisodes == 0 {
		l.warnings = append(l.warnings, fmt.Sprintf("--fatal %q matches no episode of %s", options.Fatal, layout.Quote(paths)))
	}
	return l, nil
}

func (l *Log) readAll(ctx context.Context, sources []source, options Options) error {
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
		}
	}
	if len(files) == 0 {
		return errors.New("none of the files has any rows")
	}
	files, err := l.joinParts(ctx, files, options)
	if err != nil {
		return err
	}
	l.files, l.columns = l.withoutCopies(files), slices.Clone(files[0].Columns)
	nameAgents(l.files)
	for _, file := range l.files {
		l.columns = slices.DeleteFunc(l.columns, func(name string) bool { return !slices.Contains(file.Columns, name) })
		file.columns, file.tally.Pieces = nil, nil
	}
	if err := l.survey(ctx); err != nil || l.advice == nil || options.Unlabelled {
		return err
	}
	return l.advice
}

// withoutCopies leaves out the files that hold the same episodes as an earlier
// one. Single episodes may be equal by chance, as on a grid, and all count.
func (l *Log) withoutCopies(files []*File) []*File {
	seen := map[string][]string{} // paths by producer
	return slices.DeleteFunc(files, func(file *File) bool {
		earlier := seen[file.Producer]
		if earlier != nil && file.Episodes > 1 || slices.Contains(earlier, file.Path) {
			l.warnings = append(l.warnings, fmt.Sprintf("%s: it holds the same episodes as %s, so they count once", file.Path, earlier[0]))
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

// Warnings returns the signs of damage, each naming its file.
func (l *Log) Warnings() []string { return l.warnings }

// Advice returns nil if a column or a rule says what is fatal. Otherwise, unless
// Options.Unlabelled is set, it is the error of Open.
func (l *Log) Advice() *Advice { return l.advice }

// Close frees the log's temporary file.
func (l *Log) Close() error { return l.spool.Close() }
