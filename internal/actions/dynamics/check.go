package dynamics

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/nearest"
)

// The causes of a Refusal.
const (
	NoExploration = api.RefusedDeterministic
	NoEffect      = api.RefusedNoEffect
)

// A Refusal says why a log cannot show what an action does. It wraps an experience.Unsuited.
type Refusal struct {
	Cause  api.Refusal
	Reason string
}

func (r Refusal) Error() string {
	if r.Cause == NoExploration {
		return r.Reason + ", so it cannot show what another action would do. Log the agent with noise on its actions; it needs none once it is deployed"
	}
	return r.Reason + ". Check that each action is logged with the step that it led to, and log more steps or more exploration"
}

func (r Refusal) Unwrap() error { return experience.Unsuited(r.Error()) }

// inBatches hands the steps to do a batch at a time, with the pass holding their states.
func (l *lesson) inBatches(ctx context.Context, p *Pass, steps []step, do func(batch []step)) {
	for batch := range slices.Chunk(steps, batchSize) {
		if ctx.Err() != nil {
			return
		}
		p.Z.Resize(len(batch), l.Features())
		for i, s := range batch {
			copy(p.Z.Row(i), l.state(s.row))
		}
		do(batch)
	}
}

// residuals returns the code of each step's action, less the agent's mean: the logged one, or else the policy network's.
func (l *lesson) residuals(ctx context.Context, steps []step) matrix.Matrix[float32] {
	all, done := matrix.New[float32](len(steps), l.Actions.CodeSize()), 0
	p := &Pass{Model: l.Model, policy: l.Policy.NewForwardPass()}
	l.inBatches(ctx, p, steps, func(batch []step) {
		usual := p.Usual()
		for i, s := range batch {
			if !l.Actions.Discrete() && l.log.Expected.Width > 0 {
				l.Actions.Encode(usual.Row(i), l.log.Expected.Row(int(s.row)))
			}
			residual := all.Row(done + i)
			l.Actions.Encode(residual, l.log.Actions.Row(int(s.row)))
			for k, mean := range usual.Row(i) {
				residual[k] -= mean
			}
		}
		done += len(batch)
	})
	return all
}

// checkExploration measures the agent's noise, and refuses a log without any.
func (l *lesson) checkExploration(ctx context.Context) error {
	const mostValues = 3_000_000
	steps := l.learned[max(len(l.learned)-mostValues/max(l.Features(), l.Actions.CodeSize(), 15), 0):]
	residuals, explores := l.residuals(ctx, steps), false
	if l.Actions.Discrete() {
		explores = l.strays(residuals)
	} else {
		l.Actions.Noise, explores = deviations(residuals), l.hasNoise(ctx, steps, residuals)
	}
	if err := ctx.Err(); err != nil || explores {
		return err
	}
	return Refusal{NoExploration, "the log shows no exploration: in like states the agent takes the same action"}
}

// strays reports whether an agent takes other discrete actions than its likeliest. The policy network errs
// at the borders between choices, so it must do so often, or else in the states where that network is surest.
func (l *lesson) strays(residuals matrix.Matrix[float32]) bool {
	const often, seldom = 0.05, 0.001
	type choice struct {
		chance  float32 // of the likeliest action
		strayed bool
	}
	choices := make([]choice, residuals.Rows)
	for i := range choices {
		taken, other := 1-slices.Max(residuals.Row(i)), -slices.Min(residuals.Row(i))
		choices[i] = choice{max(taken, other), other > taken}
	}
	slices.SortFunc(choices, func(a, b choice) int { return cmp.Compare(b.chance, a.chance) })
	share := func(choices []choice) (strayed float64) {
		for _, c := range choices {
			if c.strayed {
				strayed += 1 / float64(len(choices))
			}
		}
		return strayed
	}
	l.Check.Exploration = share(choices)
	return l.Check.Exploration >= often || share(choices[:len(choices)/2]) >= seldom
}

// hasNoise reports whether continuous actions have any.
//
// What the policy network fails to explain is noise, or its own error. An error is
// alike in like states, and noise is not. So this compares the residuals of the most
// alike pairs of states, from different episodes, since noise may be smooth in time.
func (l *lesson) hasNoise(ctx context.Context, steps []step, residuals matrix.Matrix[float32]) bool {
	const queries, closestShare = 2000, 0.1
	index := nearest.New(l.Features())
	var asking []int
	points, places := make([]float32, 0, len(steps)*l.Features()), make([]int, 0, len(steps))
	for i, s := range steps {
		if s.piece%4 == 0 {
			asking = append(asking, i)
		} else {
			points, places = append(points, l.state(s.row)...), append(places, i)
		}
	}
	if len(asking) == 0 || len(places) == 0 {
		return false
	}
	index.Add(points)

	type pair struct {
		squared float64
		a, b    int
	}
	var pairs []pair
	for _, k := range experience.Sample(len(asking), queries, 0) {
		if ctx.Err() != nil {
			return false
		}
		found, _ := index.Nearest(l.state(steps[asking[k]].row))
		pairs = append(pairs, pair{found.Squared, asking[k], places[found.ID]})
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(a.squared, b.squared) })
	pairs = pairs[:1+int(closestShare*float64(len(pairs)))]

	var apart, whole float64 // half the mean squared difference within a pair, and the mean square of its residuals
	for _, p := range pairs {
		for k, a := range residuals.Row(p.a) {
			b, share := residuals.Row(p.b)[k], 2*float64(len(pairs)*residuals.Cols)
			apart, whole = apart+float64((a-b)*(a-b))/share, whole+float64(a*a+b*b)/share
		}
	}
	l.Check.Exploration = math.Sqrt(apart)
	// Noise below the first is none. Up to the second, it must be a fair part of the residuals.
	const leastNoise, clearNoise, leastPart = 0.01, 0.05, 0.3
	return l.Check.Exploration >= clearNoise || l.Check.Exploration >= leastNoise && apart >= leastPart*whole
}

// deviations returns the root mean square of each column.
func deviations(m matrix.Matrix[float32]) []float32 {
	squares, result := make([]float64, m.Cols), make([]float32, m.Cols)
	for i := range m.Rows {
		for k, value := range m.Row(i) {
			squares[k] += float64(value * value)
		}
	}
	for k, sum := range squares {
		result[k] = float32(math.Sqrt(sum / float64(m.Rows)))
	}
	return result
}

// checkEffect refuses a transition network that predicts held-out steps no better than one that
// ignores the action. That one is the same network, given what the agent usually does in the state.
func (l *lesson) checkEffect(ctx context.Context) error {
	const mostSteps, leastGain, standardErrors = 50_000, 0.01, 3
	held := l.held[max(len(l.held)-mostSteps, 0):]
	p, byPiece := l.NewPass(), map[int32]int{}
	var gains []float64 // by piece
	var seeing, blind float64
	l.inBatches(ctx, p, held, func(batch []step) {
		usual := p.Usual()
		next := p.Next(2, func(i, k int, code []float32) {
			switch own := usual.Row(i); {
			case k == 0:
				l.Actions.Encode(code, l.log.Actions.Row(int(batch[i].row)))
			case l.Actions.Discrete():
				code[slices.Index(own, slices.Max(own))] = 1
			default:
				copy(code, own)
			}
		})
		for i, s := range batch {
			if _, seen := byPiece[s.piece]; !seen {
				byPiece[s.piece], gains = len(gains), append(gains, 0)
			}
			with, without := l.miss(next.Row(2*i), s), l.miss(next.Row(2*i+1), s)
			seeing, blind = seeing+with/float64(len(held)), blind+without/float64(len(held))
			gains[byPiece[s.piece]] += without - with
		}
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	l.Check.Error, l.Check.ErrorWithoutAction = seeing, blind
	mean, deviation := stat.MeanStdDev(gains, nil)
	if isClear := mean > standardErrors*deviation/math.Sqrt(float64(len(gains))); !isClear || blind-seeing < leastGain*blind/float64(l.Features()) {
		return Refusal{NoEffect, fmt.Sprintf("the action does not help to predict the next state: on held-out episodes the error is %.3g with it, and %.3g without", seeing, blind)}
	}
	return nil
}

// miss returns the mean absolute error of a prediction of a step's next state, in units of each feature's usual change.
func (l *lesson) miss(predicted []float32, s step) (sum float64) {
	for j, after := range l.state(s.row + 1) {
		sum += math.Abs(float64((predicted[j] - after) / l.unit[j]))
	}
	return sum / float64(len(predicted))
}
