package forecast

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

const (
	// folds is the number of parts of a log. Each member learns all of them but one.
	folds = 4
	// everyFold marks a piece that all members learn.
	everyFold = -1
	// leastPieces is the number of pieces that a few long episodes are cut into.
	leastPieces = 32
	// leastToHoldOut is the number of pieces of a kind below which none can be spared.
	leastToHoldOut = 8

	// A log keeps at most so many rows near a failure, and so many others.
	maxNearRows, maxOtherRows = 60_000, 90_000
	// nearShare is the least share of the draws that go to rows near a failure.
	nearShare = 1.0 / 3
)

// A log is the episodes of a fit, with a bounded sample of their states.
type log struct {
	schema   *spec.Schema
	episodes []*dataset.Episode
	states   []episode.Rows // of each episode, with derived features
	edges    []int
	lags     []int
	causes   []string
	pieces   []piece
	rows     []row
	weight   float64 // of all the rows
}

// A piece is the states of an episode from first up to end. It is learned or held out whole.
type piece struct {
	episode, first, end int
	fold                int
	fails               bool // it holds a failure
}

// A row is a sampled state and what followed it.
type row struct {
	episode, step int32
	left          int32   // the steps to the next failure, or else to the end
	weight        float32 // how many states it stands for
	// The state survived every bin before this one. A failure with the given cause fell
	// in it, or else cause is noCause, and the log saw the given share of the bin.
	bin, cause int8
	seen       float32
	fold       int8
	near       bool // a failure followed within a few horizons
	outcome    dataset.Outcome
}

const noCause = -1

func newLog(ctx context.Context, schema *spec.Schema, episodes []*dataset.Episode, rng *rand.Rand) (*log, error) {
	settings := schema.Settings()
	l := &log{schema: schema, episodes: episodes, edges: edgesFor(settings.Horizon), lags: lagsFor(settings.History), causes: causesOf(episodes)}
	for _, e := range episodes {
		extended := e.States
		if len(settings.Derived) > 0 {
			const part = 1 << 14 // states between two looks at the context
			extended = episode.Rows{Width: len(schema.Features())}
			for i := 0; i < e.States.Len() && ctx.Err() == nil; i += part {
				extended.Values = append(extended.Values, schema.Extend(e.States.Slice(i, min(i+part, e.States.Len()))).Values...)
			}
		}
		l.states = append(l.states, extended)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	l.cut()
	l.sample(rng)
	return l, ctx.Err()
}

// causesOf returns the causes of the failures by name. Where there are too many, the rarest count as unnamed.
func causesOf(episodes []*dataset.Episode) []string {
	counts := map[string]int{}
	for _, e := range episodes {
		for _, failure := range e.Failures {
			counts[failure.Cause]++
		}
	}
	causes := slices.Sorted(maps.Keys(counts))
	if len(causes) > spec.MaxCauses+1 {
		causes = slices.DeleteFunc(causes, func(cause string) bool { return cause == spec.UnnamedCause })
		slices.SortStableFunc(causes, func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
		causes = append(causes[:spec.MaxCauses], spec.UnnamedCause)
		slices.Sort(causes)
	}
	return causes
}

func (l *log) causeIndex(cause string) int {
	if c, ok := slices.BinarySearch(l.causes, cause); ok {
		return c
	}
	return slices.Index(l.causes, spec.UnnamedCause)
}

// cut makes the pieces, and deals those of each cause, and those with none, to the folds in turn.
func (l *log) cut() {
	total := 0
	for _, states := range l.states {
		total += states.Len()
	}
	longest := max(2*total/leastPieces, 2*farthest*l.schema.Settings().Horizon)
	kinds := make([][]int, len(l.causes)+1)
	for i, e := range l.episodes {
		length := e.States.Len()
		parts := (length + longest - 1) / longest
		for part := range parts {
			p := piece{i, part * length / parts, (part + 1) * length / parts, everyFold, false}
			kind := len(l.causes)
			if fate := e.Fate(p.first); fate.End == episode.Fatal && p.first+fate.Steps < p.end {
				kind, p.fails = l.causeIndex(fate.Cause), true
			}
			kinds[kind], l.pieces = append(kinds[kind], len(l.pieces)), append(l.pieces, p)
		}
	}
	for _, kind := range kinds {
		if len(kind) < leastToHoldOut {
			continue
		}
		for turn, i := range kind {
			// Each round starts one fold later, so that a log that cycles through its tasks gives every fold all of them.
			l.pieces[i].fold = (turn + turn/folds + turn/(folds*folds)) % folds
		}
	}
}

// sample keeps evenly spaced rows, and weights them back.
func (l *log) sample(rng *rand.Rand) {
	horizon := l.schema.Settings().Horizon
	kindOf := func(fate dataset.Fate) int {
		if fate.Within(4*horizon) == dataset.Failed {
			return 1
		}
		return 0
	}
	var counts [2]float64
	for _, e := range l.episodes {
		for i := range e.States.Len() {
			counts[kindOf(e.Fate(i))]++
		}
	}
	strides := [2]float64{max(counts[0]/maxOtherRows, 1), max(counts[1]/maxNearRows, 1)}
	l.rows = make([]row, 0, int(counts[0]/strides[0]+counts[1]/strides[1])+2)
	// One state is kept at a random place in each stride, since a fixed place could fall in step with the episodes.
	var passed, taken, next [2]float64
	for _, p := range l.pieces {
		e := l.episodes[p.episode]
		for i := p.first; i < p.end; i++ {
			fate := e.Fate(i)
			kind := kindOf(fate)
			passed[kind]++
			if passed[kind] <= next[kind] {
				continue
			}
			taken[kind]++
			next[kind] = math.Floor((taken[kind] + rng.Float64()) * strides[kind])
			if fate.Steps > 0 || fate.End != episode.Truncated {
				r := l.rowOf(fate)
				r.episode, r.step, r.fold, r.near = int32(p.episode), int32(i), int8(p.fold), kind == 1
				r.left, r.outcome = int32(fate.Steps), e.Scored(i, horizon)
				r.weight = float32(cmp.Or(e.Weight, 1) * strides[kind])
				if fate.Steps == 0 && fate.End == episode.Fatal {
					r.weight *= failedWeight(horizon)
				}
				l.rows, l.weight = append(l.rows, r), l.weight+float64(r.weight)
			}
		}
	}
}

func (l *log) rowOf(fate dataset.Fate) row {
	bin := binOf(l.edges, fate.Steps)
	switch {
	case bin == len(l.edges) || fate.End == episode.Safe:
		return row{bin: int8(len(l.edges) - 1), cause: noCause, seen: 1}
	case fate.End == episode.Fatal:
		return row{bin: int8(bin), cause: int8(l.causeIndex(fate.Cause)), seen: 1}
	}
	start := startOf(l.edges, bin)
	return row{bin: int8(bin), cause: noCause, seen: float32(fate.Steps-start) / float32(l.edges[bin]-start)}
}

func (l *log) state(r *row) []float32 { return l.states[r.episode].Row(int(r.step)) }

func (l *log) moment(r *row) moment {
	m := moment{state: l.state(r)}
	if len(l.lags) > 0 {
		m.past = l.episodes[r.episode].States.Slice(0, int(r.step))
	}
	return m
}

// emphasis returns how often to draw each row, so that those near a failure get their share.
func (l *log) emphasis() []float32 {
	var near, all float64
	for _, r := range l.rows {
		all += float64(r.weight)
		if r.near {
			near += float64(r.weight)
		}
	}
	boost := float32(1)
	if near > 0 && near < nearShare*all {
		boost = float32(nearShare / (1 - nearShare) * (all - near) / near)
	}
	chances := make([]float32, len(l.rows))
	for i, r := range l.rows {
		chances[i] = r.weight
		if r.near {
			chances[i] *= boost
		}
	}
	return chances
}

// draw returns count indices in order, each about as often as its chance says,
// and the sum of the chances. It returns none where that is zero.
func draw(chances []float32, count int, rng *rand.Rand) (drawn []int32, total float64) {
	for _, chance := range chances {
		total += float64(chance)
	}
	if total == 0 {
		return nil, 0
	}
	drawn = make([]int32, 0, count)
	passed, stride := 0.0, total/float64(count)
	next := stride * rng.Float64()
	for i, chance := range chances {
		passed += float64(chance)
		for next < passed && len(drawn) < count {
			drawn = append(drawn, int32(i))
			next = stride * (float64(len(drawn)) + rng.Float64())
		}
	}
	return drawn, total
}

// without returns the chances with those of the marked rows set to zero, unless that would leave none.
func without(chances []float32, marked []bool) []float32 {
	kept := slices.Clone(chances)
	for i := range kept {
		if marked[i] {
			kept[i] = 0
		}
	}
	if !slices.ContainsFunc(kept, func(chance float32) bool { return chance > 0 }) {
		return chances
	}
	return kept
}

// misleading marks the rows that would mislead a measure of what is usual: wild ones, and ones that repeat the state before.
func (l *log) misleading(ctx context.Context, s scale) []bool {
	marks := make([]bool, len(l.rows))
	inParts(ctx, len(l.rows), func(first, end int) {
		for i := first; i < end; i++ {
			r := &l.rows[i]
			repeats := r.step > 0 && slices.Equal(l.state(r), l.states[r.episode].Row(int(r.step)-1))
			marks[i] = s.excess(l.state(r)) > wildExcess || repeats && !r.near
		}
	})
	return marks
}

func (l *log) statesAt(rows []int32) [][]float32 {
	states := make([][]float32, len(rows))
	for k, i := range rows {
		states[k] = l.state(&l.rows[i])
	}
	return states
}
