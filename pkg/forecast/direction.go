package forecast

import (
	"math"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

// anyCause stands for all the causes together.
const anyCause = -1

// placeMoves finds the cells of each input's value less and plus its Move.
func (x *explainer) placeMoves(states int) {
	inputs := len(x.Inputs)
	x.moves, x.moved = resized(x.moves, 2*states*inputs), resized(x.moved, inputs)
	for i := range states {
		for side, sign := range []float32{-1, 1} {
			for j, value := range x.values[i*inputs:][:inputs] {
				x.moved[j] = value + sign*x.Inputs[j].Move
			}
			matrix.Locate(x.moves[(2*i+side)*inputs:], x.moved, x.axes)
		}
	}
}

// slopes returns a new row for each state of the last block: the change in the
// logit of a cause's risk for a move of each feature by one deviation.
//
// The gradient goes back through each network as far as its table. There it
// meets the table's change over a finite move, which evens out the knots.
func (x *explainer) slopes(states, cause int) []float64 {
	inputs, features := len(x.Inputs), len(x.Description.Features)
	slopes := make([]float64, states*features)
	x.effects = resized(x.effects, 2*inputs)
	x.weighHazards(states, cause)
	for k, m := range x.Members {
		ofTable := x.passes[k].Backward(x.outputGradient(k, cause), nil)
		for i := range states {
			matrix.Project(x.effects, ofTable.Values[i*ofTable.Stride:], m.Network.Layers[0].Weights, x.moves[2*i*inputs:][:2*inputs])
			for j := range x.Inputs {
				in := &x.Inputs[j]
				slopes[i*features+in.Feature] += float64(in.Gain * (x.effects[inputs+j] - x.effects[j]))
			}
		}
	}
	return slopes
}

// weighHazards finds the derivatives of the logit of risk with respect to each
// bin's hazard of the cause, and to its chance of no failure.
//
// A cause's risk is here what it would be without the others, one less the product
// of none/(none+hazard), so that another cause does not pass for a remedy.
func (x *explainer) weighHazards(states, cause int) {
	causes, bins := len(x.Description.Causes), x.horizonBin+1
	x.ofHazards = resized(x.ofHazards, states*bins)
	for i := range states {
		hazards, weights := x.hazardsOf(i), x.ofHazards[i*bins:][:bins]
		risk, survival := 0.0, 1.0
		for b := range weights {
			own := hazards[b*(causes+1):][:causes+1]
			hazard, none := sum(own[:causes]), own[causes]
			if cause != anyCause {
				hazard = own[cause]
			}
			weights[b] = hazardWeight{1 / (none + hazard), -hazard / (none * (none + hazard))}
			risk += survival * hazard / (none + hazard)
			survival *= none / (none + hazard)
		}
		for b := range weights {
			weights[b].ofHazard /= risk
			weights[b].ofNone /= risk
		}
	}
}

type hazardWeight struct{ ofHazard, ofNone float64 }

// outputGradient carries the hazards' weights back to a member's outputs.
func (x *explainer) outputGradient(member, cause int) matrix.Matrix[float32] {
	odds, causes, bins := x.odds[member], len(x.Description.Causes), x.horizonBin+1
	x.ofOutputs.Resize(odds.Rows, odds.Cols)
	clear(x.ofOutputs.Values)
	for i := range odds.Rows {
		all, gradient := odds.Row(i), x.ofOutputs.Row(i)
		for b, weight := range x.ofHazards[i*bins:][:bins] {
			own := all[b*causes:][:causes]
			var counted, others float64
			for c, e := range own {
				if cause == anyCause || cause == c {
					counted += float64(e)
				} else {
					others += float64(e)
				}
			}
			none := 1 / (1 + counted + others)
			factor := float64(x.Members[member].Shares[b]) * none * none
			for c, e := range own {
				ofHazard := -counted
				if cause == anyCause || cause == c {
					ofHazard = 1 + others
				}
				gradient[b*causes+c] = float32(factor * float64(e) * (weight.ofHazard*ofHazard - weight.ofNone))
			}
		}
	}
	return x.ofOutputs
}

// normalise divides slopes by the largest absolute one, and returns them with it. It returns nil where all are zero.
func normalise(slopes []float64) (direction []float64, steepness float64) {
	for _, slope := range slopes {
		if size := math.Abs(slope); size > steepness {
			steepness = size
		}
	}
	if steepness == 0 {
		return nil, 0
	}
	for j := range slopes {
		slopes[j] /= steepness
	}
	return slopes[:len(slopes):len(slopes)], steepness
}
