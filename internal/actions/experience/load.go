package experience

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// A Log keeps the latest states that fit both of these.
const (
	MaxStates = 1_200_000
	MaxValues = 24_000_000 // a state has one for each feature, and for each action or part of one
)

// Options say which episodes to load.
type Options struct {
	// Agent, if set, keeps that agent's episodes alone, even those that were only monitored.
	Agent string
	// Keep, if set, decides instead. Without either, the episodes that a model would learn are kept.
	Keep func(*episode.Batch, ledger.Run) bool
	// Mean names the columns that hold the mean of a continuous action, before its noise.
	Mean []string
	// Latest, if set, keeps no more than that many states.
	Latest int
	// Strict makes a batch that fails the schema's check an error. Otherwise it is left out, as a model does.
	Strict bool
}

func (o Options) keeps(batch *episode.Batch, run ledger.Run) bool {
	switch {
	case o.Keep != nil:
		return o.Keep(batch, run)
	case o.Agent != "":
		return batch.Agent == o.Agent
	}
	return batch.Mode.Learns()
}

// Load reads a source once. It returns an Unsuited if no step has an action.
func Load(ctx context.Context, schema *spec.Schema, source episode.Source, options Options) (*Log, error) {
	w := window{schema: schema, mean: options.Mean, most: cmp.Or(options.Latest, MaxStates), open: map[int64]*piece{}, agents: map[string]bool{}}
	checked := func(admit func(uint64, *episode.Batch) error) error {
		return source(func(position uint64, batch *episode.Batch) error {
			if err := schema.Check(batch); err == nil {
				return cmp.Or(ctx.Err(), admit(position, batch))
			} else if options.Strict {
				return Unsuitedf("%.80q: %v", batch.Agent, err)
			}
			return ctx.Err()
		})
	}
	err := ledger.Runs(checked, func(batch *episode.Batch, run ledger.Run) error {
		const listed = 10
		if options.keeps(batch, run) {
			w.add(batch, run)
		} else if len(w.agents) < listed {
			w.agents[batch.Agent] = true
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(w.pieces) > 0:
		return w.log()
	case w.extent.Unusable > 0:
		return nil, Unsuited("the log holds no actions. Record each step's action, or name its column with --action-column")
	case len(w.agents) > 0:
		return nil, Unsuitedf("no step is left to use. Name one of the log's agents: %q", slices.Sorted(maps.Keys(w.agents)))
	}
	return nil, Unsuited("the log holds no steps yet")
}

// A piece is an episode that is being put together. It has one state more than it has steps.
type piece struct {
	api.Origin
	end                                     episode.End
	states, actions, probabilities, rewards []float32
	failed                                  []bool
	actionWidth                             int
	// probabilityWidth is 0, and unrewarded set, once a step has come without.
	probabilityWidth int
	unrewarded       bool
}

func (p *piece) steps() int { return len(p.failed) - 1 }

// A window keeps the latest pieces.
type window struct {
	schema       *spec.Schema
	mean         []string
	pieces       []*piece
	open         map[int64]*piece // by ordinal
	states, most int
	widest       int // the most values that an action has needed
	extent       api.Extent
	agents       map[string]bool // some of those that were left out
}

func (w *window) add(batch *episode.Batch, run ledger.Run) {
	p := w.open[run.Ordinal]
	if run.Steps() > 0 && run.Actions.Len() == 0 {
		w.extent.Unusable += int64(run.Steps())
		delete(w.open, run.Ordinal)
		return
	}
	// A fatal end is marked only once all is read, since one where a file was cut may be taken back.
	unended := *run.Segment
	unended.End = episode.Open
	failed := w.schema.Failures(&unended)
	if len(w.mean) > 0 {
		run.Segment = withMeans(*run.Segment, w.mean)
	}
	if p == nil || !run.Continues || run.Steps() > 0 && run.Actions.Width != p.actionWidth {
		if delete(w.open, run.Ordinal); run.Steps() == 0 {
			return
		}
		p = &piece{
			Origin: api.Origin{Producer: batch.Producer, Agent: batch.Agent, Episode: run.Episode, Ordinal: run.Ordinal, Step: run.FirstStep},
			states: slices.Clone(run.States.Row(0)), failed: []bool{false},
			actionWidth: run.Actions.Width, probabilityWidth: run.Probabilities.Width,
		}
		w.pieces, w.open[run.Ordinal] = append(w.pieces, p), p
		w.states++
	}
	p.extend(run.Segment, failed)
	if w.states += run.Steps(); run.IsLast() {
		delete(w.open, run.Ordinal)
	}
	w.widest = max(w.widest, valuesOfAction(run.Segment))
	w.trim(min(w.most, MaxValues/(run.States.Width+w.widest)))
}

// withMeans puts the named columns in the place of a segment's probabilities, or nothing if one is missing.
func withMeans(s episode.Segment, names []string) *episode.Segment {
	s.Probabilities = episode.Rows{Width: len(names), Values: make([]float32, s.Steps()*len(names))}
	for i, name := range names {
		column := s.Column(name)
		if column == nil {
			s.Probabilities = episode.Rows{}
			break
		}
		for step, value := range column {
			s.Probabilities.Row(step)[i] = value
		}
	}
	return &s
}

func (p *piece) extend(s *episode.Segment, failed []bool) {
	p.end = s.End
	p.failed[p.steps()] = p.failed[p.steps()] || failed[0]
	if s.Steps() == 0 {
		return
	}
	p.failed = append(p.failed, failed[1:]...)
	p.states = append(p.states, s.States.Values[s.States.Width:]...)
	p.actions = append(p.actions, s.Actions.Values...)
	if p.probabilities = append(p.probabilities, s.Probabilities.Values...); s.Probabilities.Len() == 0 || s.Probabilities.Width != p.probabilityWidth {
		p.probabilities, p.probabilityWidth = nil, 0
	}
	if p.rewards = append(p.rewards, s.Rewards...); len(s.Rewards) == 0 || p.unrewarded {
		p.rewards, p.unrewarded = nil, true
	}
}

// valuesOfAction returns the room that the methods need for a step's action.
func valuesOfAction(s *episode.Segment) int {
	values := max(s.Actions.Width, s.Probabilities.Width)
	if s.Actions.Width == 1 && s.Steps() > 0 && whole(s.Actions.Values) {
		span := max(slices.Max(s.Actions.Values), 0) - min(slices.Min(s.Actions.Values), 0)
		values = max(values, int(min(span+1, episode.MaxWidth)))
	}
	return values
}

// trim drops the oldest pieces, and then the start of the last, until the states fit.
func (w *window) trim(most int) {
	for w.states > most && len(w.pieces) > 1 && w.pieces[0].steps() <= most/2 || w.states-len(w.pieces[0].failed) >= most {
		oldest := w.pieces[0]
		w.pieces[0], w.pieces = nil, w.pieces[1:]
		w.states -= len(oldest.failed)
		w.extent.Older += int64(oldest.steps())
		if w.open[oldest.Ordinal] == oldest {
			delete(w.open, oldest.Ordinal)
		}
	}
	if p := w.pieces[0]; w.states > most {
		cut := min(w.states-most, p.steps()-1)
		p.states, p.failed = p.states[cut*len(p.states)/len(p.failed):], p.failed[cut:]
		p.actions, p.probabilities = p.actions[cut*p.actionWidth:], p.probabilities[cut*p.probabilityWidth:]
		if !p.unrewarded {
			p.rewards = p.rewards[cut:]
		}
		p.Step += int64(cut)
		w.states -= cut
		w.extent.Older += int64(cut)
	}
}

func (w *window) log() (*Log, error) {
	latest, features := w.pieces[len(w.pieces)-1], w.schema.Settings().Features
	l := &Log{Features: features, Extent: w.extent}
	l.States.Width, l.Actions.Width, l.Expected.Width = len(features), latest.actionWidth, latest.probabilityWidth
	rewarded, agents := true, map[string]bool{}
	usable := slices.DeleteFunc(w.pieces, func(p *piece) bool {
		if p.actionWidth != l.Actions.Width {
			l.Extent.Unusable += int64(p.steps())
			return true
		}
		if p.probabilityWidth != l.Expected.Width {
			l.Expected.Width = 0
		}
		rewarded, agents[p.Agent] = rewarded && !p.unrewarded, true
		return false
	})

	l.States.Values = make([]float32, 0, w.states*l.States.Width)
	padded := func(rows *episode.Rows, values []float32) {
		if rows.Width > 0 {
			rows.Values = append(append(rows.Values, values...), make([]float32, rows.Width)...)
		}
	}
	for i, p := range usable {
		if p.end == episode.Fatal {
			p.failed[p.steps()] = true
		}
		first := len(l.Failed)
		l.Episodes = append(l.Episodes, Episode{p.Origin, p.end, first, first + p.steps()})
		l.States.Values, l.Failed = append(l.States.Values, p.states...), append(l.Failed, p.failed...)
		padded(&l.Actions, p.actions)
		padded(&l.Expected, p.probabilities)
		if rewarded {
			l.Rewards = append(append(l.Rewards, p.rewards...), 0)
		}
		l.Extent.Steps += p.steps()
		usable[i] = nil
	}
	l.Extent.Episodes, l.Extent.Agents = len(l.Episodes), len(agents)

	l.Scale = stategraph.Standard(l.States.Values, l.States.Width)
	l.Scaled = episode.Rows{Width: l.States.Width, Values: l.Scale.Append(nil, l.States.Values)}
	var err error
	l.Space, err = spaceOf(l, len(w.mean) > 0)
	return l, err
}
