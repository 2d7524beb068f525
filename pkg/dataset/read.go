package dataset

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// Options say how to read a log. The zero value reads all that a model would admit.
type Options struct {
	// Strict makes a batch that fails the schema's check an error. Otherwise it
	// is left out, as a live model leaves it out.
	Strict bool
	// StatesOnly leaves out actions, probabilities, rewards and columns.
	StatesOnly bool
	// MaxSteps, if above 0, bounds the memory that an episode takes. One that has
	// so many steps is handed over as it stands, and goes on as another Episode.
	MaxSteps int
	// Keep, if set, is asked about each episode as it begins, when it has no steps yet.
	Keep func(*Episode) bool
}

// Read calls each with every episode of a log as it ends, and then with those
// that have not ended. Batches that were sent twice count once.
func Read(ctx context.Context, schema *spec.Schema, source episode.Source, options Options, each func(*Episode) error) error {
	r := NewReader(schema, options)
	err := source(func(position uint64, batch *episode.Batch) error {
		ended, err := r.Add(position, batch)
		if err != nil {
			return err
		}
		if err := forEach(ended, each); err != nil {
			return err
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	return forEach(r.Unfinished(), each)
}

// ReadAll returns the episodes of a log by ordinal.
func ReadAll(ctx context.Context, schema *spec.Schema, source episode.Source, options Options) ([]*Episode, error) {
	var episodes []*Episode
	err := Read(ctx, schema, source, options, func(e *Episode) error {
		episodes = append(episodes, e)
		return nil
	})
	slices.SortStableFunc(episodes, byOrdinal)
	return episodes, err
}

func byOrdinal(a, b *Episode) int { return cmp.Compare(a.Ordinal, b.Ordinal) }

func forEach(episodes []*Episode, each func(*Episode) error) error {
	for _, e := range episodes {
		if err := each(e); err != nil {
			return err
		}
	}
	return nil
}

// A Reader joins the segments of a log's batches into episodes.
type Reader struct {
	schema  *spec.Schema
	options Options
	ledger  *ledger.Ledger
	open    map[int64]*Episode // by ordinal; nil for one that is not kept
	// uncut holds the failures that an episode has without the fatal end where its log was cut.
	uncut map[int64][]spec.Failure
}

// NewReader returns a reader that stands before a log's first batch.
func NewReader(schema *spec.Schema, options Options) *Reader {
	return &Reader{schema, options, ledger.New(), map[int64]*Episode{}, map[int64][]spec.Failure{}}
}

// Add takes the log's next batch, and returns the episodes that can go on no
// further. They share no memory with the batch.
func (r *Reader) Add(position uint64, batch *episode.Batch) (ended []*Episode, err error) {
	runs, abandoned, err := r.admit(position, batch)
	if err != nil {
		return nil, err
	}
	end := func(ordinal int64) {
		if e := r.open[ordinal]; e != nil {
			ended = append(ended, e)
		}
		delete(r.open, ordinal)
		delete(r.uncut, ordinal)
	}
	for _, run := range runs {
		var past episode.Rows
		if r.isFull(run) {
			full := r.open[run.Ordinal]
			r.retract(full)
			past = full.Before(full.Steps(), r.schema.Settings().History)
			past.Values = slices.Clone(past.Values)
			run.Continues = false
		}
		if !run.Continues {
			end(run.Ordinal)
			r.open[run.Ordinal] = r.begin(position, batch, run, past)
		}
		if e := r.open[run.Ordinal]; e != nil {
			r.extend(e, run)
			e.LastPosition = position
		}
		if run.IsLast() {
			end(run.Ordinal)
		}
	}
	for _, ordinal := range abandoned {
		end(ordinal)
	}
	return ended, nil
}

// admit returns no runs for a batch that is left out.
func (r *Reader) admit(position uint64, batch *episode.Batch) (runs []ledger.Run, abandoned []int64, err error) {
	if err := r.schema.Check(batch); err == nil {
		runs, abandoned = r.ledger.Admit(position, batch)
	} else if r.options.Strict {
		return nil, nil, fmt.Errorf("%.80q: %w", batch.Agent, err)
	}
	return runs, abandoned, nil
}

// isFull reports whether a run would add steps to an episode that has MaxSteps already.
func (r *Reader) isFull(run ledger.Run) bool {
	e := r.open[run.Ordinal]
	return e != nil && run.Continues && run.Steps() > 0 && r.options.MaxSteps > 0 && e.Steps() >= r.options.MaxSteps
}

// Running returns the number of episodes that may still go on, kept or not.
func (r *Reader) Running() int { return len(r.open) }

// Unfinished returns the episodes that may still go on, by ordinal. They are
// copies, which later batches leave alone.
func (r *Reader) Unfinished() []*Episode {
	var episodes []*Episode
	for _, ordinal := range slices.Sorted(maps.Keys(r.open)) {
		if e := r.open[ordinal]; e != nil {
			copied := *e
			copied.Failures, copied.Columns = slices.Clone(e.Failures), slices.Clone(e.Columns)
			episodes = append(episodes, &copied)
		}
	}
	return episodes
}

func (r *Reader) begin(position uint64, batch *episode.Batch, run ledger.Run, past episode.Rows) *Episode {
	e := &Episode{Producer: batch.Producer, Agent: batch.Agent, Mode: batch.Mode, Ordinal: run.Ordinal, Position: position, Past: past, Weight: 1}
	e.Episode, e.FirstStep, e.States.Width = run.Episode, run.FirstStep, run.States.Width
	if r.options.Keep != nil && !r.options.Keep(e) {
		return nil
	}
	return e
}

func (r *Reader) extend(e *Episode, run ledger.Run) {
	before := max(e.Steps(), 0)
	r.retract(e)
	if run.Cut && run.End == episode.Fatal {
		unended := *run.Segment
		unended.End = episode.Open
		r.uncut[e.Ordinal] = r.appendFailures(slices.Clone(e.Failures), &unended, before)
	}
	e.Failures = r.appendFailures(e.Failures, run.Segment, before)
	e.States.Values = append(e.States.Values, run.FreshStates().Values...)
	e.End, e.Cause, e.Cut = run.End, run.Cause, run.Cut
	if !r.options.StatesOnly && run.Steps() > 0 {
		e.extendSteps(run.Segment, before)
	}
}

// retract takes back the end that an episode was given where its log was cut, because it went on.
func (r *Reader) retract(e *Episode) {
	if failures, wasFatal := r.uncut[e.Ordinal]; wasFatal {
		e.Failures = failures
		delete(r.uncut, e.Ordinal)
	}
	e.End, e.Cause, e.Cut = episode.Open, "", false
}

// appendFailures appends those of a segment that starts at the episode's state number first.
func (r *Reader) appendFailures(failures []spec.Failure, s *episode.Segment, first int) []spec.Failure {
	for _, failure := range r.schema.FindFailures(s) {
		failure.At += first
		last := len(failures) - 1
		if last < 0 || failures[last].At != failure.At {
			failures = append(failures, failure)
		} else if s.Steps() == 0 && s.Cause != "" {
			failures[last] = failure // an end in a segment of its own names the cause
		}
	}
	return failures
}

// extendSteps appends what is logged for each step. What only some segments log is dropped.
func (e *Episode) extendSteps(s *episode.Segment, before int) {
	join := func(all, more episode.Rows) episode.Rows {
		if len(more.Values) == 0 || all.Len() != before || before > 0 && all.Width != more.Width {
			return episode.Rows{}
		}
		return episode.Rows{Width: more.Width, Values: append(all.Values, more.Values...)}
	}
	joinValues := func(all, more []float32) []float32 {
		return join(episode.Rows{Width: 1, Values: all}, episode.Rows{Width: 1, Values: more}).Values
	}
	e.Actions, e.Probabilities = join(e.Actions, s.Actions), join(e.Probabilities, s.Probabilities)
	e.Rewards = joinValues(e.Rewards, s.Rewards)
	var columns []episode.Column
	for _, column := range s.Columns {
		if values := joinValues(e.Column(column.Name), column.Values); values != nil {
			columns = append(columns, episode.Column{Name: column.Name, Values: values})
		}
	}
	e.Columns = columns
}
