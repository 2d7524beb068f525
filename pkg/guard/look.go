package guard

import (
	"context"
	"math"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
	"github.com/brink-rl/brink/pkg/episode"
)

// leastSteepness keeps a slope's inverse finite.
const leastSteepness = 1e-9

// A view is what a guard sees of a proposed action, whatever its gate and its shift.
type view struct {
	danger float32 // of the next state

	// slope is that of the logarithm of the danger's hazard along a continuous action's code, without the values that push past a bound.
	slope     []float32
	steepness float32 // its root mean square

	// safest is the discrete action that lowers that logarithm most, by gain. The gain is 0 where none is clearly safer.
	safest int
	gain   float32
}

// opening returns how far the risk gate is open, from 0 to 1.
func (v *view) opening() float32 { return matrix.Clamp((v.danger-safeUpTo)/(fullFrom-safeUpTo), 0, 1) }

// urge returns how much a discrete guard wants to switch.
func (v *view) urge(gate int) float32 {
	if gate == bySlope && v.danger > safeUpTo {
		return v.gain
	}
	return v.gain * v.opening()
}

// A workspace holds the critics' passes for one goroutine.
type workspace struct {
	passes          []*neural.Pass[float32]
	ofLogit, ofNext matrix.Matrix[float32]
}

func (c *content) takeWorkspace() *workspace {
	if w, ok := c.workspaces.Get().(*workspace); ok {
		return w
	}
	w := &workspace{}
	for _, critic := range c.critics {
		w.passes = append(w.passes, critic.NewPass())
	}
	return w
}

// look returns the view of each checked state and action, using all cores.
func (c *content) look(ctx context.Context, states, actions episode.Rows, danger int) []view {
	views, each := make([]view, states.Len()), max(len(c.model.Actions.Choices), 1)
	c.model.InBatches(ctx, states, each, func(p *dynamics.Pass, first int) {
		w, end := c.takeWorkspace(), first+p.Z.Rows
		defer c.workspaces.Put(w)
		if c.info.Discrete {
			w.compareChoices(p, views[first:end], actions.Slice(first, end), danger)
		} else {
			w.findSlopes(p, views[first:end], actions.Slice(first, end), danger)
		}
	})
	return views
}

func (w *workspace) findSlopes(p *dynamics.Pass, views []view, actions episode.Rows, danger int) {
	next := p.Next(1, func(i, _ int, code []float32) { p.Actions.Encode(code, actions.Row(i)) })
	w.ofLogit.Resize(len(views), outputs)
	w.ofNext.Resize(len(views), next.Cols)
	clear(w.ofNext.Values)
	share := 1 / float32(len(w.passes))
	for _, pass := range w.passes {
		logits := pass.Forward(next)
		clear(w.ofLogit.Values)
		for i := range views {
			hazard := hazardOf(logits.Row(i), danger)
			views[i].danger += share * chanceOf(hazard)
			for k, logit := range logits.Row(i) {
				if counts(danger, k) {
					w.ofLogit.Row(i)[k] = share * sigmoid(logit) / hazard
				}
			}
		}
		pass.Backward(w.ofLogit, nil)
		gradient := pass.InputGradient()
		for i := range views {
			sums := w.ofNext.Row(i)
			for j, value := range gradient.Row(i) {
				sums[j] += value
			}
		}
	}
	slopes, code := p.Slope(w.ofNext), make([]float32, actions.Width)
	for i := range views {
		v, squares := &views[i], float32(0)
		v.slope = make([]float32, actions.Width)
		p.Actions.Encode(code, actions.Row(i))
		for j, slope := range slopes.Row(i) {
			if isBlocked := slope > 0 && code[j] < -dynamics.AtBound || slope < 0 && code[j] > dynamics.AtBound; !isBlocked && p.Actions.Gain(j) > 0 {
				v.slope[j], squares = slope, squares+slope*slope
			}
		}
		v.steepness = float32(math.Sqrt(float64(squares) / float64(actions.Width)))
	}
}

// compareChoices takes a choice for clearly safer where every critic says so, and the log supports both it and the proposed one.
func (w *workspace) compareChoices(p *dynamics.Pass, views []view, actions episode.Rows, danger int) {
	choices, share := len(p.Actions.Choices), 1/float32(len(w.passes))
	usual, next := p.Usual(), p.Next(choices, dynamics.EachChoice)
	hazards := make([][]float32, len(w.passes))
	for m, pass := range w.passes {
		logits := pass.Forward(next)
		for row := range logits.Rows {
			hazards[m] = append(hazards[m], hazardOf(logits.Row(row), danger))
		}
	}
	for i := range views {
		v := &views[i]
		proposed, known := p.Actions.Choice(actions.Row(i))
		if !known {
			continue
		}
		for _, own := range hazards {
			v.danger += share * chanceOf(own[i*choices+proposed])
		}
		for k, chance := range usual.Row(i) {
			gain, isClear := float32(0), min(chance, usual.Row(i)[proposed]) >= p.Actions.LeastShare()
			for _, own := range hazards {
				ratio := own[i*choices+proposed] / own[i*choices+k]
				gain, isClear = gain+share*float32(math.Log(float64(ratio))), isClear && ratio > 1
			}
			if isClear && gain > v.gain {
				v.safest, v.gain = k, gain
			}
		}
	}
}
