package dynamics

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

// A Forecaster is the part of a forecast that the risk of an action needs.
type Forecaster interface {
	Risks(context.Context, forecast.States) ([]float64, error)
}

// Ahead returns the forecast's risk at the predicted next state after so many
// actions in each state, those of one state together. Code is as for Pass.Next.
func (m *Model) Ahead(ctx context.Context, f Forecaster, states forecast.States, each int, code func(i, k int, into []float32)) ([]float64, error) {
	const mostValues = 1 << 22 // of the next states that are held at once
	risks := make([]float64, 0, states.Len()*each)
	size := max(mostValues/(each*(m.Features()+m.Actions.CodeSize())), 1)
	for first := 0; first < states.Len(); first += size {
		part := states.Slice(first, min(first+size, states.Len()))
		next := forecast.States{Rows: m.nextStates(ctx, part, each, func(i, k int, into []float32) { code(first+i, k, into) })}
		next.Past = func(row int) episode.Rows {
			i, past := first+row/each, episode.Rows{}
			if states.Past != nil {
				past = states.Past(i)
			}
			return episode.Rows{Width: part.Width, Values: slices.Concat(past.Values, states.Row(i))}
		}
		own, err := f.Risks(ctx, next)
		if err != nil {
			return nil, err
		}
		risks = append(risks, own...)
	}
	return risks, nil
}

func (m *Model) nextStates(ctx context.Context, states episode.Rows, each int, code func(i, k int, into []float32)) episode.Rows {
	next := episode.Rows{Width: states.Width, Values: make([]float32, len(states.Values)*each)}
	m.InBatches(ctx, states, each, func(p *Pass, first int) {
		z := p.Next(each, func(i, k int, into []float32) { code(first+i, k, into) })
		m.unscale(next.Slice(first*each, first*each+z.Rows), z)
	})
	return next
}

// InBatches hands states to do on all cores, in batches that suit so many actions in each.
func (m *Model) InBatches(ctx context.Context, states episode.Rows, each int, do func(p *Pass, first int)) {
	size := max(batchSize/each, 1)
	parallel.For((states.Len()+size-1)/size, 1, func(batch int) {
		if ctx.Err() != nil {
			return
		}
		p, ok := m.passes.Get().(*Pass)
		if !ok {
			p = m.NewPass()
		}
		defer m.passes.Put(p)
		p.Take(states.Slice(batch*size, min((batch+1)*size, states.Len())))
		do(p, batch*size)
	})
}

// Usual returns, for each state, the code of the agent's mean action or the probability of each choice.
func (m *Model) Usual(ctx context.Context, states episode.Rows) episode.Rows {
	all := episode.Rows{Width: m.Actions.CodeSize(), Values: make([]float32, states.Len()*m.Actions.CodeSize())}
	m.InBatches(ctx, states, 1, func(p *Pass, first int) {
		usual := p.Usual()
		for i := range usual.Rows {
			copy(all.Row(first+i), usual.Row(i))
		}
	})
	return all
}

// Baseline returns what Ahead gives for the agent's own policy, given the result of Usual.
func (m *Model) Baseline(ctx context.Context, f Forecaster, states forecast.States, usual episode.Rows) ([]float64, error) {
	if !m.Actions.Discrete() {
		return m.Ahead(ctx, f, states, 1, func(i, _ int, into []float32) { copy(into, usual.Row(i)) })
	}
	ahead, err := m.Ahead(ctx, f, states, usual.Width, EachChoice)
	return Weigh(ahead, usual), err
}

// EachChoice is the code of Ahead that tries every choice.
func EachChoice(_, k int, into []float32) { into[k] = 1 }

// Weigh returns for each state the mean of its choices' risks, by their probabilities.
func Weigh(risks []float64, shares episode.Rows) []float64 {
	means := make([]float64, shares.Len())
	for at, risk := range risks {
		means[at/shares.Width] += float64(shares.Values[at]) * risk
	}
	return means
}

// Anchor returns the risk of an action: the state's own risk, plus what the action adds to the risk ahead
// over the baseline. So the transition network's error, which those two share, drops out, and the agent's own
// policy has the state's risk. The change shrinks where the state's risk has less room for it than the baseline has.
func Anchor(own, ahead, baseline float64) float64 {
	switch {
	case ahead < baseline && own < baseline:
		return own * ahead / baseline
	case ahead > baseline && own > baseline:
		return 1 - (1-own)*(1-ahead)/(1-baseline)
	}
	return own + (ahead - baseline)
}
