package forecast

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/episode"
)

// settled is the sum of all changes in a round below which the chain has converged.
const settled = 1e-12

// chainSteps are the steps of a discrete log, between its distinct states.
type chainSteps struct {
	*log
	distinct []float32
	count    int
	ids      [][]int32 // of each episode's states
}

func newChainSteps(ctx context.Context, l *log) *chainSteps {
	s, index := &chainSteps{log: l}, stateIndex{}
	for _, states := range l.states {
		ids := make([]int32, states.Len())
		for i := 0; i < len(ids) && (i%1024 > 0 || ctx.Err() == nil); i++ {
			var added bool
			if ids[i], added = index.add(states.Row(i)); added {
				s.distinct = append(s.distinct, states.Row(i)...)
			}
		}
		s.ids = append(s.ids, ids)
	}
	s.count = max(len(index), 1)
	return s
}

// transitions hold the share of each state's steps that lead to each other state,
// and to a failure of each cause. A step to a failure or a safe end leaves the chain.
type transitions struct {
	causes  int
	starts  []int32 // of each state's part of the next two
	to      []int32
	shares  []float64
	failing []float64 // by state and cause; for a state that no step leaves, the share of its visits that were failures
	visits  []float64
	leaving []float64 // the steps from each state
}

// tally counts the steps of all pieces but those of one fold.
func (s *chainSteps) tally(ctx context.Context, leftOut int) *transitions {
	causes := len(s.causes)
	t := &transitions{causes: causes, starts: make([]int32, s.count+1), failing: make([]float64, s.count*causes)}
	t.visits, t.leaving = make([]float64, s.count), make([]float64, s.count)
	failedAt, onward := make([]float64, s.count*causes), map[int64]float64{}
	for _, p := range s.pieces {
		e, ids := s.episodes[p.episode], s.ids[p.episode]
		weight := cmp.Or(e.Weight, 1)
		for i := p.first; i < p.end && p.fold != leftOut && (i%1024 > 0 || ctx.Err() == nil); i++ {
			from := int(ids[i])
			t.visits[from] += weight
			if fate := e.Fate(i); fate.End == episode.Fatal && fate.Steps == 0 {
				failedAt[from*causes+s.causeIndex(fate.Cause)] += weight
			}
			if i == e.Steps() {
				continue
			}
			t.leaving[from] += weight
			switch next := e.Fate(i + 1); {
			case next.Steps > 0 || next.End == episode.Truncated:
				onward[int64(from)<<32|int64(ids[i+1])] += weight
			case next.End == episode.Fatal:
				t.failing[from*causes+s.causeIndex(next.Cause)] += weight
			}
		}
	}
	pairs := make([]int64, 0, len(onward))
	for pair := range onward {
		pairs = append(pairs, pair)
	}
	slices.Sort(pairs)
	for _, pair := range pairs {
		t.starts[pair>>32+1]++
		t.to, t.shares = append(t.to, int32(pair)), append(t.shares, onward[pair]/t.leaving[pair>>32])
	}
	for id := range s.count {
		t.starts[id+1] += t.starts[id]
		for k := id * causes; k < (id+1)*causes; k++ {
			if t.leaving[id] > 0 {
				t.failing[k] /= t.leaving[id]
			} else if t.visits[id] > 0 {
				t.failing[k] = failedAt[k] / t.visits[id]
			}
		}
	}
	return t
}

// risks returns the risk of each state within each of the horizons, by cause, laid out like a chain's.
func (t *transitions) risks(ctx context.Context, horizons []int) []float32 {
	states, sweep := len(t.visits), t.sweep()
	table := make([]float32, states*len(horizons)*t.causes)
	parallel.For(t.causes, 1, func(c int) {
		// Fresh is the chance of a failure at exactly the round's step.
		total, fresh, next := make([]float64, states), make([]float64, states), make([]float64, states)
		for id := range fresh {
			fresh[id] = t.failing[id*t.causes+c]
		}
		round, change := 0, 1.0
		for b, horizon := range horizons {
			for ; round < horizon && change > settled && ctx.Err() == nil; round++ {
				floats.Add(total, fresh)
				sweep.advance(next, fresh)
				fresh, next, change = next, fresh, floats.Sum(next)
			}
			for id, risk := range total {
				table[(id*len(horizons)+b)*t.causes+c] = float32(min(risk, 1))
			}
		}
	})
	return table
}

// A sweep holds the transitions of four states at a time, interleaved. States with equally
// many are together, so the loop over them is well predicted and has four sums under way.
type sweep struct {
	quads []quad
	steps [][4]sweepStep
}

type quad struct {
	states [4]int32
	steps  int
}

type sweepStep struct {
	to    int32
	share float32
}

func (t *transitions) sweep() sweep {
	count := func(id int32) int { return int(t.starts[id+1] - t.starts[id]) }
	order := make([]int32, len(t.visits))
	for id := range order {
		order[id] = int32(id)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(count(b), count(a)) })
	var s sweep
	for four := range slices.Chunk(order, 4) {
		q := quad{steps: count(four[0])}
		steps := make([][4]sweepStep, q.steps)
		for lane := range q.states {
			id := four[min(lane, len(four)-1)] // the last state fills the spare lanes
			q.states[lane] = id
			for k := range count(id) {
				at := int(t.starts[id]) + k
				steps[k][lane] = sweepStep{t.to[at], float32(t.shares[at])}
			}
		}
		s.quads, s.steps = append(s.quads, q), append(s.steps, steps...)
	}
	return s
}

// advance sets next to each state's mean of now over the states that follow it.
func (s sweep) advance(next, now []float64) {
	steps := s.steps
	for _, q := range s.quads {
		var a, b, c, d float64
		for k := range steps[:q.steps] {
			four := &steps[k]
			a += float64(four[0].share) * now[four[0].to]
			b += float64(four[1].share) * now[four[1].to]
			c += float64(four[2].share) * now[four[2].to]
			d += float64(four[3].share) * now[four[3].to]
		}
		next[q.states[0]], next[q.states[1]], next[q.states[2]], next[q.states[3]] = a, b, c, d
		steps = steps[q.steps:]
	}
}

// hops searches backwards from the failures.
func (t *transitions) hops() []int32 {
	hops, before := slices.Repeat([]int32{noHops}, len(t.visits)), make([][]int32, len(t.visits))
	var atFailure, queue []int32
	for id := range int32(len(hops)) {
		for _, to := range t.to[t.starts[id]:t.starts[id+1]] {
			before[to] = append(before[to], id)
		}
		switch fails := sum(t.failing[int(id)*t.causes:][:t.causes]) > 0; {
		case fails && t.leaving[id] == 0:
			hops[id], atFailure = 0, append(atFailure, id)
		case fails:
			hops[id], queue = 1, append(queue, id)
		}
	}
	for queue = append(atFailure, queue...); len(queue) > 0; queue = queue[1:] {
		for _, id := range before[queue[0]] {
			if hops[id] == noHops {
				hops[id], queue = hops[queue[0]]+1, append(queue, id)
			}
		}
	}
	return hops
}

func (s *chainSteps) solve(ctx context.Context) *chain {
	t := s.tally(ctx, folds)
	return &chain{States: s.distinct, Risks: t.risks(ctx, s.edges), Hops: t.hops()}
}

// A chainJudge solves the chain again without a fold.
type chainJudge struct {
	*chainSteps
	scale scale
}

func (s *chainSteps) judge(by scale) judge { return chainJudge{s, by} }

func (j chainJudge) without(ctx context.Context, fold int) (func([]place, []float64), error) {
	t, width := j.tally(ctx, fold), len(j.scale.Middle)
	all, horizon := t.risks(ctx, []int{j.schema.Settings().Horizon}), j.schema.Settings().Horizon
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	known := &chain{}
	for id, visits := range t.visits {
		if visits > 0 {
			known.States = append(known.States, j.distinct[id*width:][:width]...)
			known.Risks = append(known.Risks, all[id*t.causes:][:t.causes]...)
		}
	}
	f := &Forecast{content: content{Scale: j.scale, Chain: known}, schema: j.schema, table: newChainTable(known, j.scale)}
	f.Description.Causes, f.Description.Horizons = j.causes, []int{horizon}

	// Each distinct state is judged once, since one that the other folds lack needs a search.
	judged := make([]struct {
		sync.Once
		risk float64
	}, j.count)
	return func(states []place, risks []float64) {
		w := f.takeWorkspace()
		defer f.workspaces.Put(w)
		for i := 0; i < len(states) && !cancelled(ctx, i); i++ {
			id := int(j.ids[states[i].episode][states[i].step])
			judged[id].Do(func() {
				w.predict([]moment{{state: j.distinct[id*width:][:width]}}, 1)
				judged[id].risk = w.risk(0, 0)
			})
			risks[i] = judged[id].risk
		}
	}, nil
}
