package forecast

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

// anyCause stands for all the causes together.
const anyCause = -1

// leastSurvival keeps the logit of a risk finite.
const leastSurvival = 1e-200

// placeMoves finds the cells of each input's value less its Move, as it is, and plus its Move.
func (x *explainer) placeMoves(states int) {
	inputs := len(x.Inputs)
	x.moves, x.moved = resized(x.moves, 3*states*inputs), resized(x.moved, inputs)
	for i := range states {
		for side, sign := range []float32{-1, 0, 1} {
			for j, value := range x.values[i*inputs:][:inputs] {
				x.moved[j] = value + sign*x.Inputs[j].Move
			}
			matrix.Locate(x.moves[(3*i+side)*inputs:], x.moved, x.axes)
		}
	}
}

// sides holds half the slope of the logit of a risk just below a feature's value, and just above it.
type sides struct{ below, above float64 }

// towardsSafety returns the slope on the side where the risk falls more, or 0 if it falls on neither.
//
// A slope across both sides would miss a feature that stands at its worst, as a car
// straight ahead does, and blame one that is harmless now, as a car that could cut in.
func (s sides) towardsSafety() float64 {
	if s.below > -s.above {
		return 2 * max(s.below, 0)
	}
	return 2 * min(s.above, 0)
}

// slopes returns, for each of some causes, a new row for each state of the last block: the
// change in the logit of the cause's risk for each deviation of a feature, towards safety.
func (x *explainer) slopes(states int, causes []int) [][]float64 {
	x.placeMoves(states)
	size := states * len(x.Description.Features)
	x.sides = resized(x.sides, len(causes)*size)
	clear(x.sides)
	for k, cause := range causes {
		x.addGradients(x.sides[k*size:], states, cause)
	}
	for j := range x.Inputs {
		if x.Inputs[j].Levels {
			x.addJumps(states, causes, j)
		}
	}
	slopes := make([]float64, len(x.sides))
	for i, s := range x.sides {
		slopes[i] = s.towardsSafety()
	}
	return slices.Collect(slices.Chunk(slopes, size))
}

// addJumps adds the slopes of an input with levels. A jump between levels is too far
// for a gradient to tell its effect, so the networks run again on either side.
//
// The two sides count as one. Levels come in sets, as a cell's colours do, and one that jumps alone may lower nothing.
func (x *explainer) addJumps(states int, causes []int, j int) {
	other, in := x.halving.workspace, &x.Inputs[j]
	inputs, features := len(x.Inputs), len(x.Description.Features)
	other.bins = x.horizonBin + 1
	for _, sign := range []int{-1, 1} {
		var movable []int
		other.cells = other.cells[:0]
		for i := range states {
			if moved := x.moves[(3*i+1+sign)*inputs+j]; moved != x.cells[i*inputs+j] {
				movable, other.cells = append(movable, i), append(other.cells, x.cells[i*inputs:][:inputs]...)
				other.cells[len(other.cells)-inputs+j] = moved
			}
		}
		if len(movable) > 0 {
			other.runMembers()
		}
		for at, i := range movable {
			for k, cause := range causes {
				half := float64(sign) * float64(in.Gain) / 2 * math.Log(x.oddsAlone(other.hazardsOf(at), cause)/x.oddsAlone(x.hazardsOf(i), cause))
				s := &x.sides[(k*states+i)*features+in.Feature]
				s.below += half
				s.above += half
			}
		}
	}
}

func (f *Forecast) oddsAlone(hazards []float64, cause int) float64 {
	risk, survival := f.riskAlone(hazards, cause)
	return risk / max(survival, leastSurvival)
}

// riskAlone returns what a cause's risk within the horizon would be without the others, so
// that another cause does not pass for a remedy. Survival is one less that, to full precision.
func (f *Forecast) riskAlone(hazards []float64, cause int) (risk, survival float64) {
	survival = 1
	for b := range f.horizonBin + 1 {
		hazard, none := f.hazardIn(hazards, b, cause)
		risk += survival * hazard / (none + hazard)
		survival *= none / (none + hazard)
	}
	return risk, survival
}

// hazardIn returns a bin's hazard of a cause, and its chance of no failure.
func (f *Forecast) hazardIn(hazards []float64, bin, cause int) (hazard, none float64) {
	causes := len(f.Description.Causes)
	own := hazards[bin*(causes+1):][:causes+1]
	if cause == anyCause {
		return sum(own[:causes]), own[causes]
	}
	return own[cause], own[causes]
}

// addGradients adds the slopes of the inputs without levels. The gradient goes back through each
// network as far as its table, and there meets the table's change over a finite move, which evens out the knots.
func (x *explainer) addGradients(to []sides, states, cause int) {
	inputs, features := len(x.Inputs), len(x.Description.Features)
	x.effects = resized(x.effects, 3*inputs)
	below, at, above := x.effects[:inputs], x.effects[inputs:2*inputs], x.effects[2*inputs:]
	x.weighHazards(states, cause)
	for k, m := range x.Members {
		ofTable := x.passes[k].Backward(x.outputGradient(k, cause), nil)
		for i := range states {
			matrix.Project(x.effects, ofTable.Values[i*ofTable.Stride:], m.Layers[0].Weights, x.moves[3*i*inputs:][:3*inputs])
			for j := range x.Inputs {
				if in := &x.Inputs[j]; !in.Levels {
					s := &to[i*features+in.Feature]
					s.below += float64(in.Gain * (at[j] - below[j]))
					s.above += float64(in.Gain * (above[j] - at[j]))
				}
			}
		}
	}
}

// weighHazards finds the derivatives of the logit of riskAlone with respect to each
// bin's hazard of the cause, and to its chance of no failure.
func (x *explainer) weighHazards(states, cause int) {
	bins := x.horizonBin + 1
	x.ofHazards = resized(x.ofHazards, states*bins)
	for i := range states {
		hazards := x.hazardsOf(i)
		risk, _ := x.riskAlone(hazards, cause)
		for b := range bins {
			hazard, none := x.hazardIn(hazards, b, cause)
			ofHazard := 1 / ((none + hazard) * risk)
			x.ofHazards[i*bins+b] = hazardWeight{ofHazard, -ofHazard * hazard / none}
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
			factor := none * none / float64(len(x.Members))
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
