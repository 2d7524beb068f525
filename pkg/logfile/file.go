package logfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/assemble"
	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// A File tells how one file was understood.
type File struct {
	Path string `json:"path"`
	// Parts lists the files, from Path on, that were read as one since episodes run across them.
	Parts    []string `json:"parts,omitempty"`
	Format   string   `json:"format"`
	Rows     string   `json:"rows"` // what a row is: "states" or "transitions"
	Producer string   `json:"producer"`
	Agent    string   `json:"agent"` // unless a column names it

	Features []string `json:"features"`
	Columns  []string `json:"columns"`
	Roles    []Role   `json:"roles"`

	Counts
	ShortestEpisode int64 `json:"shortest_episode"`
	LongestEpisode  int64 `json:"longest_episode"`
	// RepeatedFinalStates counts the episodes whose final state is not logged.
	RepeatedFinalStates int `json:"repeated_final_states"`
	// Arrival lists what a row holds for the step that led to its state.
	Arrival []string `json:"arrival,omitempty"`

	packed
	source   source
	columns  []table.Column
	tally    *assemble.Tally
	warnings []string
	episode  string // if set, the name of its only episode
}

// A Role tells what became of a column.
type Role struct {
	Column string `json:"column"`
	Role   string `json:"role"`
}

// Counts are the totals of a file or a log.
type Counts struct {
	Transitions       int64 `json:"transitions"`
	Episodes          int   `json:"episodes"`
	FatalEpisodes     int   `json:"fatal_episodes"`
	SafeEpisodes      int   `json:"safe_episodes"`
	TruncatedEpisodes int   `json:"truncated_episodes"`
	Gaps              int   `json:"gaps"`
}

// Counts returns the totals of all the files.
func (l *Log) Counts() (total Counts) {
	for _, f := range l.files {
		total.Transitions += f.Transitions
		total.Episodes += f.Episodes
		total.FatalEpisodes += f.FatalEpisodes
		total.SafeEpisodes += f.SafeEpisodes
		total.TruncatedEpisodes += f.TruncatedEpisodes
		total.Gaps += f.Gaps
	}
	return total
}

// read spools the batches of a file.
func (l *Log) read(ctx context.Context, source source, o Options, oneOfSeveral bool) (*File, error) {
	file := &File{Path: display(source.path), source: source}
	return file, l.assemble(ctx, file, o, oneOfSeveral, func() (table.Table, io.Closer, error) {
		opened, err := source.open(ctx, o)
		if err != nil {
			return nil, nil, err
		}
		file.Format, file.columns = opened.Format, opened.Columns()
		switch {
		case source.folder != "" && filepath.Ext(source.path) == ".json" && opened.IsOneObject():
			err = fmt.Errorf("%w, but one object, such as settings", table.ErrNoRows)
		case !slices.ContainsFunc(file.columns, func(c table.Column) bool { return c.Kind != table.Blank }):
			err = table.ErrNoRows
		default:
			return opened.Table, opened, nil
		}
		opened.Close()
		return nil, nil, err
	})
}

// assemble spools a table's episodes as those of a file. It opens the table again
// whenever its rows show that they must be read in another way.
func (l *Log) assemble(ctx context.Context, file *File, o Options, oneOfSeveral bool, open func() (table.Table, io.Closer, error)) error {
	options := assemble.Options{
		Fatal: o.causes(), Safe: o.Safe, Ends: o.Ends, LastRow: o.LastRow, Arrival: o.Arrival, NamedStep: o.Mapping.Step != "",
		OneEpisode: slices.Contains(o.Mapping.Episode, layout.None), OneOfSeveral: oneOfSeveral, Earlier: l.pieces,
	}
	if o.Progress != nil {
		options.Progress = func(rows int64) { o.Progress(l.rows + rows) }
	}
	for {
		t, closer, err := open()
		if err != nil {
			return err
		}
		err = l.assembleOnce(ctx, file, t, o, options)
		closer.Close()
		var retry *assemble.Retry
		if !errors.As(err, &retry) {
			return err
		}
		options = retry.Options
		for _, column := range retry.StepColumns {
			l.leaveOut(column, "blank wherever the action is, so it belongs to the steps")
		}
	}
}

func (l *Log) assembleOnce(ctx context.Context, file *File, t table.Table, o Options, options assemble.Options) error {
	found, err := l.detect(t, o)
	if err != nil {
		return err
	}
	packer := &packer{spool: l.spool}
	tally, err := assemble.Run(ctx, t, found, options, packer.add)
	if err != nil {
		return err
	}
	l.rows += tally.Steps
	if l.features == nil && tally.Episodes > 0 {
		l.features, l.guessed = found.Features, found.Guessed
	}
	if l.featureOrder == nil {
		l.featureOrder = found.OwnFeatures
	}
	if l.actionOrder == nil {
		l.actionOrder = found.ActionColumns
	}
	file.describe(found, tally)
	err = packer.finish()
	file.packed, file.Producer = packer.packed, fmt.Sprintf("%s%016x", episode.LoadPrefix, packer.digest)
	return err
}

// detect finds a table's layout. The first file sets the features of the later ones.
func (l *Log) detect(t table.Table, o Options) (*layout.Layout, error) {
	options := layout.Options{Mapping: layout.Mapping(o.Mapping), Features: o.Features, Require: o.Require, Columns: o.Columns, Wanted: o.Wanted, LeftOut: l.leftOut}
	_, options.Grouped = t.(table.Grouped)
	options.FeatureOrder, options.ActionOrder = l.featureOrder, l.actionOrder
	if len(options.Features) == 0 {
		options.Features = nil
	}
	if len(options.Require) == 0 {
		options.Require, options.Exactly = l.features, true
	}
	return layout.Detect(t.Columns(), options)
}

func (f *File) describe(found *layout.Layout, t *assemble.Tally) {
	f.Features, f.Columns, f.Rows = found.Features, []string{}, "states"
	if found.Next != nil {
		f.Rows = "transitions"
	}
	for _, role := range found.Roles {
		f.Roles = append(f.Roles, Role(role))
	}
	for _, extra := range found.Extras {
		f.Columns = append(f.Columns, extra.Name)
	}
	f.Counts = Counts{t.Steps, t.Episodes, t.Fatal, t.Safe, t.Truncated, t.Gaps}
	f.ShortestEpisode, f.LongestEpisode, f.RepeatedFinalStates = int64(t.Lengths.Least), int64(t.Lengths.Greatest), max(t.Repeated, t.Resets)
	f.Arrival = t.Arrival
	f.tally, f.warnings = t, slices.Concat(found.Warnings, signsOfRows(t))
}
