package logfile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/assemble"
	"github.com/brink-rl/brink/pkg/logfile/internal/damage"
	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// A File tells how one file was understood.
type File struct {
	Path     string `json:"path"`
	Format   string `json:"format"`
	Rows     string `json:"rows"` // what a row is: "states" or "transitions"
	Producer string `json:"producer"`
	Agent    string `json:"agent"`

	Features []string `json:"features"`
	Columns  []string `json:"columns"`
	Roles    []Role   `json:"roles"`

	Counts
	ShortestEpisode int64 `json:"shortest_episode"`
	LongestEpisode  int64 `json:"longest_episode"`
	// RepeatedFinalStates counts the episodes whose final state is not logged.
	RepeatedFinalStates int `json:"repeated_final_states"`

	// Endings and SuggestedFatal are set where nothing says what is fatal.
	Endings        []string `json:"endings,omitempty"`
	SuggestedFatal string   `json:"suggested_fatal,omitempty"`
	Warnings       []string `json:"warnings"`

	batches []extent
}

// A Role tells what became of a column.
type Role = layout.Role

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

// Advice shows how the episodes of a file without labels ended, and asks for a rule.
func (f *File) Advice() string {
	return fmt.Sprintf("no column says which episodes were fatal.\n%s\nSay which are fatal, for example: --fatal '%s'",
		strings.Join(f.Endings, "\n"), f.SuggestedFatal)
}

// read spools a file's batches. One of several files may hold a single, unmarked episode.
func (l *Log) read(ctx context.Context, path string, o Options, oneOfSeveral bool) (*File, error) {
	content, err := openContent(path, o.Stdin)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	opened, err := table.Open(ctx, content.SectionReader, o.DecimalComma)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	file := &File{Path: display(path), Format: opened.Format, Agent: agentOf(path)}
	if !slices.ContainsFunc(opened.Columns(), func(c table.Column) bool { return c.Kind != table.Blank }) {
		return file, nil
	}
	found, err := l.detect(opened.Table, o)
	if err != nil {
		return nil, err
	}

	options := assemble.Options{
		Fatal: o.Fatal, Safe: o.Safe, LastRow: o.LastRow, Arrival: o.Arrival, NamedStep: o.Mapping.Step != "",
		OneEpisode: oneOfSeveral || slices.Contains(o.Mapping.Episode, layout.None),
	}
	if o.Progress != nil {
		options.Progress = func(rows int64) { o.Progress(l.steps + rows) }
	}
	packer, watcher := newPacker(l.spool), damage.New(found.Features)
	tally, err := assemble.Run(ctx, opened.Table, found, options, func(s episode.Segment) error {
		watcher.Watch(&s)
		return packer.add(s)
	})
	if err != nil {
		return nil, err
	}
	if file.Producer, err = packer.finish(); err != nil {
		return nil, err
	}
	file.batches = packer.extents
	file.describe(found, tally)
	file.Warnings = slices.Concat([]string{}, found.Warnings, signsIn(tally), watcher.Signs())
	if file.SuggestedFatal != "" && !o.Unlabelled {
		return nil, fmt.Errorf("%s", file.Advice())
	}
	return file, nil
}

// detect finds a table's layout. The first file sets the features of the later ones.
func (l *Log) detect(t table.Table, o Options) (*layout.Layout, error) {
	options := layout.Options{Mapping: o.Mapping, Features: o.Features, Require: o.Require, Columns: o.Columns, Wanted: o.Wanted}
	_, options.Grouped = t.(table.Grouped)
	if len(options.Features) == 0 {
		options.Features = nil
	}
	if len(options.Require) == 0 {
		options.Require, options.Exactly = l.features, true
	}
	return layout.Detect(t.Columns(), options)
}

func (f *File) describe(found *layout.Layout, t *assemble.Tally) {
	f.Features, f.Roles, f.Columns, f.Rows = found.Features, found.Roles, []string{}, "states"
	if found.Next != nil {
		f.Rows = "transitions"
	}
	for _, extra := range found.Extras {
		f.Columns = append(f.Columns, extra.Name)
	}
	f.Counts = Counts{t.Steps, t.Episodes, t.Fatal, t.Safe, t.Truncated, t.Gaps}
	f.ShortestEpisode, f.LongestEpisode, f.RepeatedFinalStates = int64(t.Lengths.Least), int64(t.Lengths.Greatest), t.Repeated
	if !t.Labelled && t.Episodes > 0 {
		f.Endings, f.SuggestedFatal = t.Endings(), t.Suggest()
	}
}

// signsIn returns the signs of damage that the counts of episodes show.
func signsIn(t *assemble.Tally) (signs []string) {
	// Fewer equal lengths than this happen by chance.
	const several = 3
	const timeLimit = "A time limit was probably taken for a failure: leave it out with a rule such as --fatal 'terminated && length < %.0f'"
	add := func(format string, args ...any) { signs = append(signs, fmt.Sprintf(format, args...)) }
	switch longest := t.FatalLengths.Greatest; {
	case t.Fatal >= several && t.FatalLengths.Least == longest:
		add("all %d fatal episodes have the same length, %.0f steps. "+timeLimit, t.Fatal, longest, longest)
	case t.FatalAtLongest >= several && 10*t.FatalAtLongest >= t.Fatal:
		add("%d of %d fatal episodes have the greatest length, %.0f steps. "+timeLimit, t.FatalAtLongest, t.Fatal, longest, longest)
	}
	if t.Gaps > 0 {
		add("%d of its rows do not follow from the row before (first: %s), and no edge crosses such a gap. "+
			"Rows are missing, or environments were mixed: see --env-column", t.Gaps, t.FirstGap)
	}
	if t.Reused > 0 {
		add("%d times, rows go on under the id of an episode that has ended, and start a new one. If the id names an environment, pass it as --env-column", t.Reused)
	}
	if t.UnflaggedFatal > 0 {
		add("%d of the fatal episodes have no flag on their last row. If the log was cut there, start the rule with 'terminated && '", t.UnflaggedFatal)
	}
	if t.Steps == 0 {
		add("it has no transitions: no episode has two consecutive states")
	}
	return signs
}
