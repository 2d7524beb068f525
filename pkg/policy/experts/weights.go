package experts

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/project"
)

// similarities returns a row for each state, with its similarity to each prototype.
func (m Mixture) similarities(states [][]float64) *mat.Dense {
	phi := mat.NewDense(len(states), len(m.Prototypes), nil)
	for i, state := range states {
		row := phi.RawRowView(i)
		for k, prototype := range m.Prototypes {
			row[k] = m.Similarity(state, prototype)
		}
	}
	return phi
}

// actionColumns returns the actions with a column for each rule, so that the
// inner loops below run over the rules, which outnumber the action's dimensions.
func (m Mixture) actionColumns() *mat.Dense {
	return mat.DenseCopyOf(mat.NewDense(len(m.Actions), len(m.Actions[0]), slices.Concat(m.Actions...)).T())
}

// A blend is the mixture's means on a batch, for some weights and actions.
type blend struct {
	phi     *mat.Dense
	weights []float64
	actions *mat.Dense // a column for each rule
	totals  []float64  // each state's sum of weighted similarities, the default rule's 1 included
	means   *mat.Dense
}

func newBlend(phi *mat.Dense, weights []float64, actions *mat.Dense) blend {
	states, _ := phi.Dims()
	d, count := actions.Dims()
	b := blend{phi, weights, actions, make([]float64, states), mat.NewDense(states, d, nil)}
	for i := range states {
		b.totals[i] = 1 + floats.Dot(phi.RawRowView(i), weights)
	}
	weighted := make([]float64, count)
	for j := range d {
		floats.MulTo(weighted, weights, actions.RawRowView(j))
		for i, total := range b.totals {
			b.means.Set(i, j, floats.Dot(phi.RawRowView(i), weighted)/total)
		}
	}
	return b
}

// means returns the mixture's mean action in each state.
func (m Mixture) means(states [][]float64) *mat.Dense {
	return newBlend(m.similarities(states), m.Weights, m.actionColumns()).means
}

// backward takes a gradient with respect to the means to the weights, where it
// is added to dWeights, and to the actions, where it is returned.
func (b blend) backward(dMeans *mat.Dense, dWeights []float64) (dActions *mat.Dense) {
	d, count := b.actions.Dims()
	dActions = mat.NewDense(d, count, nil)
	for i, total := range b.totals {
		phi, slope := b.phi.RawRowView(i), dMeans.RawRowView(i)
		for j, y := range slope {
			floats.AddScaled(dActions.RawRowView(j), y/total, phi)
		}
		floats.AddScaled(dWeights, -floats.Dot(slope, b.means.RawRowView(i))/total, phi)
	}
	for j := range d {
		row := dActions.RawRowView(j)
		for k, action := range b.actions.RawRowView(j) {
			dWeights[k] += row[k] * action
		}
		floats.Mul(row, b.weights)
	}
	return dActions
}

// A weightStep is a proposal for the weights, moved back towards the old ones
// until the old actions are a feasible anchor.
//
// Moving the weights by the share eta moves a state's mean by the share
// r = eta*z/(eta*z + 1-eta), where z is its new total over its old. Two bounds
// on r² each give a safe eta, and the step takes the greater:
//
//	r² <= eta² * max(1, z²)
//	r² <= eta * z²/(2z-1), if z > 1/2
type weightStep struct {
	weights []float64
	eta     float64

	proposed   blend // with the old actions
	oldWeights []float64
	ratios     []float64  // z
	costs      []float64  // each state's KL from the move of its mean
	slopes     *mat.Dense // their gradients with respect to the means
	bound      bound
	total      float64 // the sum of the costs, each times the bound's factor
}

// A bound says r² <= eta^power * factor(z).
type bound struct {
	power  float64
	factor func(z float64) (value, slope float64)
}

var bounds = []bound{
	{2, func(z float64) (float64, float64) {
		if z <= 1 {
			return 1, 0
		}
		return z * z, 2 * z
	}},
	{1, func(z float64) (float64, float64) {
		if z <= 0.5 {
			return math.Inf(1), 0
		}
		return z * z / (2*z - 1), 2 * z * (z - 1) / ((2*z - 1) * (2*z - 1))
	}},
}

func projectWeights(phi *mat.Dense, weights, oldWeights []float64, oldActions *mat.Dense, old project.Gaussian, limit float64) weightStep {
	s := weightStep{weights: weights, eta: 1, proposed: newBlend(phi, weights, oldActions), oldWeights: oldWeights, slopes: &mat.Dense{}}
	var shift mat.Dense
	shift.Sub(s.proposed.means, old.Means)
	s.slopes.Mul(&shift, old.Cov.Inverse())
	states := len(s.proposed.totals)
	s.costs, s.ratios = make([]float64, states), make([]float64, states)
	for i, total := range s.proposed.totals {
		s.costs[i] = 0.5 * floats.Dot(shift.RawRowView(i), s.slopes.RawRowView(i))
		s.ratios[i] = total / (1 + floats.Dot(phi.RawRowView(i), oldWeights))
	}
	budget := limit * float64(states)
	if !(floats.Sum(s.costs) > budget) {
		return s
	}
	s.eta = 0
	for _, b := range bounds {
		total := 0.0
		for i, z := range s.ratios {
			factor, _ := b.factor(z)
			total += factor * s.costs[i]
		}
		if eta := math.Pow(budget/total, 1/b.power); eta > s.eta {
			s.eta, s.bound, s.total = eta, b, total
		}
	}
	s.weights = floats.ScaleTo(make([]float64, len(weights)), s.eta, weights)
	floats.AddScaled(s.weights, 1-s.eta, oldWeights)
	return s
}

// backward turns a gradient with respect to the projected weights into that
// with respect to the proposed ones, in place.
func (s weightStep) backward(gradient []float64) {
	dEta := floats.Dot(gradient, s.proposed.weights) - floats.Dot(gradient, s.oldWeights)
	floats.Scale(s.eta, gradient)
	if s.bound.factor == nil {
		return
	}
	dTotal := -dEta * s.eta / (s.bound.power * s.total)
	dMeans := mat.DenseCopyOf(s.slopes)
	for i, z := range s.ratios {
		factor, slope := s.bound.factor(z)
		floats.Scale(dTotal*factor, dMeans.RawRowView(i))
		floats.AddScaled(gradient, dTotal*slope*s.costs[i]*z/s.proposed.totals[i], s.proposed.phi.RawRowView(i))
	}
	s.proposed.backward(dMeans, gradient)
}
