package experience

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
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
	// Otherwise the episodes that a model would learn are kept.
	Agent string
	// Mean names the columns that hold the mean of a continuous action, before its noise.
	Mean []string
	// Latest, if set, takes the place of MaxStates.
	Latest int
	// IgnoreFailures keeps the latest episodes even where nearly all the failures came before them.
	IgnoreFailures bool
	// Strict makes a batch that fails the schema's check an error. Otherwise it is left out, as a model does.
	Strict bool
}

// Load reads a source once. It returns an Unsuited if no step has an action.
func Load(ctx context.Context, schema *spec.Schema, source episode.Source, options Options) (*Log, error) {
	features := schema.Settings().Features
	w := window{options: options}
	others := map[string]bool{} // some of the agents that were left out
	keep := func(e *dataset.Episode) bool {
		const listed = 10
		wanted := api.IsAgent(options.Agent, e.Agent)
		if options.Agent == "" {
			wanted = e.Mode.Learns()
		}
		if !wanted && len(others) < listed {
			others[e.Agent] = true
		}
		return wanted
	}
	reading := dataset.Options{Strict: options.Strict, MaxSteps: w.room(len(features)) / 2, Keep: keep}
	switch err := dataset.Read(ctx, schema, source, reading, w.add); {
	case err != nil:
		return nil, err
	case len(w.episodes) > 0:
		return w.chosen().log(features)
	case w.extent.Unusable > 0:
		return nil, Unsuited("the log holds no actions. Record each step's action, or name its column with --action-column")
	case len(others) > 0:
		return nil, Unsuitedf("no step is left to use. Name one of the log's agents: %q", slices.Sorted(maps.Keys(others)))
	}
	return nil, Unsuited("the log holds no steps yet")
}

// A window keeps the latest episodes.
type window struct {
	options  Options
	episodes []*dataset.Episode // by ordinal
	states   int
	widest   int // the most values that an action has needed
	extent   api.Extent

	steps    int64   // of all the episodes that have been added
	failures int     // episodes with one
	earlier  *window // the last state of the window that had enough failures, or else the one with most
}

// enoughFailures is how many a window must hold for no earlier one to take its place.
const enoughFailures = 30

// chosen returns the latest window that can tell what leads to a failure. Its episodes follow one another, so it keeps their rate.
func (w *window) chosen() *window {
	if w.earlier == nil || w.failures >= min(w.earlier.failures, enoughFailures) {
		return w
	}
	w.earlier.extent.Newer, w.earlier.extent.Unusable = w.steps-w.earlier.steps, w.extent.Unusable
	return w.earlier
}

// remember is called before an episode comes in that will push others out. A window with plenty of failures is not yet worth a copy.
func (w *window) remember() {
	if w.options.IgnoreFailures || w.failures == 0 || w.failures > 2*enoughFailures || w.earlier != nil && w.failures < min(w.earlier.failures, enoughFailures) {
		return
	}
	earlier := *w
	earlier.episodes, earlier.earlier = slices.Clone(w.episodes), nil
	w.earlier = &earlier
}

// room returns how many states the window may hold.
func (w *window) room(features int) int {
	return min(cmp.Or(w.options.Latest, MaxStates), MaxValues/(features+w.widest))
}

// add takes an episode, and drops the oldest ones until the states fit or one is left.
func (w *window) add(e *dataset.Episode) error {
	if e.Actions.Len() == 0 {
		w.extent.Unusable += int64(e.Steps())
		return nil
	}
	if len(w.options.Mean) > 0 {
		e.Probabilities = columnsOf(e, w.options.Mean)
	}
	e.Columns = nil
	if w.states+e.States.Len() > w.room(e.States.Width) {
		w.remember()
	}
	after := sort.Search(len(w.episodes), func(i int) bool { return w.episodes[i].Ordinal > e.Ordinal })
	w.episodes = slices.Insert(w.episodes, after, e)
	w.states, w.steps = w.states+e.States.Len(), w.steps+int64(e.Steps())
	if e.Failed() {
		w.failures++
	}
	w.widest = max(w.widest, valuesOfAction(e))
	for w.states > w.room(e.States.Width) && len(w.episodes) > 1 {
		oldest := w.episodes[0]
		if oldest.Failed() {
			w.failures--
		}
		w.episodes[0], w.episodes = nil, w.episodes[1:]
		w.states -= oldest.States.Len()
		w.extent.Older += int64(oldest.Steps())
	}
	return nil
}

// columnsOf returns the named columns with a row for each step, or no rows if one is missing.
func columnsOf(e *dataset.Episode, names []string) episode.Rows {
	rows := episode.Rows{Width: len(names), Values: make([]float32, e.Steps()*len(names))}
	for i, name := range names {
		column := e.Column(name)
		if column == nil {
			return episode.Rows{}
		}
		for step, value := range column {
			rows.Row(step)[i] = value
		}
	}
	return rows
}

// valuesOfAction returns the room that the methods need for a step's action.
func valuesOfAction(e *dataset.Episode) int {
	values := max(e.Actions.Width, e.Probabilities.Width)
	if e.Actions.Width == 1 && whole(e.Actions.Values) {
		span := max(slices.Max(e.Actions.Values), 0) - min(slices.Min(e.Actions.Values), 0)
		values = max(values, int(min(span+1, episode.MaxWidth)))
	}
	return values
}

// log joins the episodes whose actions have the size of the latest one's.
func (w *window) log(features []string) (*Log, error) {
	latest := w.episodes[len(w.episodes)-1]
	l := &Log{Features: features, Extent: w.extent}
	l.States.Width, l.Actions.Width, l.Expected.Width = len(features), latest.Actions.Width, latest.Probabilities.Width
	rewarded, agents, first := true, map[string]bool{}, 0
	for _, e := range w.episodes {
		if e.Actions.Width != l.Actions.Width {
			l.Extent.Unusable += int64(e.Steps())
			continue
		}
		if e.Probabilities.Width != l.Expected.Width {
			l.Expected.Width = 0
		}
		rewarded = rewarded && e.Rewards != nil
		agents[e.Agent] = true
		l.Episodes = append(l.Episodes, Episode{e, first, first + e.Steps()})
		l.Extent.Steps += e.Steps()
		first += e.States.Len()
	}
	l.Extent.Episodes, l.Extent.Agents = len(l.Episodes), len(agents)

	l.States = l.join(l.States.Width, func(e Episode) *episode.Rows { return &e.States })
	l.Actions = l.join(l.Actions.Width, func(e Episode) *episode.Rows { return &e.Actions })
	if l.Expected.Width > 0 {
		l.Expected = l.join(l.Expected.Width, func(e Episode) *episode.Rows { return &e.Probabilities })
	}
	if rewarded {
		l.Rewards = l.join(1, func(e Episode) *episode.Rows { return &episode.Rows{Width: 1, Values: e.Rewards} }).Values
	}
	l.Scale = stategraph.Standard(l.States.Values, l.States.Width)
	l.Scaled = episode.Rows{Width: l.States.Width, Values: l.Scale.Append(nil, l.States.Values)}
	var err error
	l.Space, err = spaceOf(l, len(w.options.Mean) > 0)
	return l, err
}

// join moves one part of every episode into rows of the log, which the episodes then share.
func (l *Log) join(width int, part func(Episode) *episode.Rows) episode.Rows {
	all := episode.Rows{Width: width, Values: make([]float32, width*(l.Extent.Steps+len(l.Episodes)))}
	for _, e := range l.Episodes {
		own := part(e)
		copy(all.Values[e.First*width:], own.Values)
		*own = all.Slice(e.First, e.First+own.Len())
	}
	return all
}
