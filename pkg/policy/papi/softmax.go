package papi

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/adam"
	"github.com/brink-rl/brink/pkg/policy/internal/logit"
	"github.com/brink-rl/brink/pkg/policy/internal/root"
	"github.com/brink-rl/brink/pkg/policy/network"
	"github.com/brink-rl/brink/pkg/policy/project"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// A Softmax is a policy over discrete actions whose logits are a network's output.
type Softmax struct {
	Logits *network.Network
}

// softmax returns the probabilities of each row of k*logits. None underflows to
// zero, which the projection would take for a forbidden action.
func softmax(k float64, logits *mat.Dense) *mat.Dense {
	var p mat.Dense
	p.Scale(k, logits)
	for i := range p.RawMatrix().Rows {
		row := logit.ToProbabilities(p.RawRowView(i))
		for a := range row {
			row[a] = max(row[a], 1e-200)
		}
	}
	return &p
}

// Update returns the policy that follows q, which collected the batch. It moves floor on.
//
// The soft-max projection blends probabilities, and no network of q's shape
// need give that blend. So the ascent also draws the network towards its own
// projection, and the update ends with a search over networks: as far along the
// line from q to the proposal as the limits allow.
func (q Softmax) Update(batch rollout.Batch, floor *Floor, options Options, rng *rand.Rand) (Softmax, Report, error) {
	if err := errors.Join(options.Check(), batch.Check(q.Logits.Inputs(), 1)); err != nil {
		return q, Report{}, err
	}
	for i, action := range batch.Actions {
		if a := action[0]; a != math.Floor(a) || a < 0 || a >= float64(q.Logits.Outputs()) {
			return q, Report{}, fmt.Errorf("step %d takes action %v, which is not an index below %d", i, a, q.Logits.Outputs())
		}
	}
	old := softmax(1, q.Logits.ApplyAll(batch.States))
	oldEntropy := project.MeanEntropy(old)
	limits := project.Limits{KL: options.KL, Entropy: floor.Next(oldEntropy)}

	proposal := q.Logits.Clone()
	pass, optimiser := proposal.NewPass(), adam.New(proposal.Parameters, options.Rate)
	for range options.Epochs {
		for rows := range rollout.Minibatches(len(batch.States), options.Minibatch, rng) {
			part, partOld := batch.Rows(rows), rollout.PickRows(old, rows)
			// A minibatch may lose as much entropy as the whole batch may.
			partLimits := project.Limits{KL: limits.KL, Entropy: project.MeanEntropy(partOld) - (oldEntropy - limits.Entropy)}
			_, ascent, pull, err := softmaxGradient(part, pass.Forward(part.States), partOld, partLimits)
			if err != nil {
				return q, Report{}, err
			}
			ascent.Add(ascent, pull)
			optimiser.Ascend(pass.Backward(ascent))
		}
	}

	p := q.search(proposal, batch.States, old, limits)
	final := softmax(1, p.Logits.ApplyAll(batch.States))
	return p, Report{Limits: limits, KL: project.MeanKL(final, old), Entropy: project.MeanEntropy(final)}, nil
}

// softmaxGradient returns the expected advantage of the projected policy, its
// gradient with respect to the logits, and the direction in which the logits
// come closer to that projection, which is zero within the limits.
func softmaxGradient(batch rollout.Batch, logits, old *mat.Dense, limits project.Limits) (value float64, ascent, pull *mat.Dense, err error) {
	proposed := softmax(1, logits)
	step, err := project.Softmax(proposed, old, limits)
	if err != nil {
		return 0, nil, nil, err
	}
	states, actions := logits.Dims()
	incoming := mat.NewDense(states, actions, nil)
	for i, advantage := range batch.Advantages {
		a := int(batch.Actions[i][0])
		incoming.Set(i, a, advantage/old.At(i, a)/float64(states))
		value += incoming.At(i, a) * step.Probabilities.At(i, a)
	}
	// Backward has centred each row, which leaves this of the soft-max's own gradient.
	ascent = step.Backward(incoming)
	ascent.MulElem(ascent, proposed)
	pull = &mat.Dense{}
	pull.Sub(step.Probabilities, proposed)
	pull.Scale(1/float64(states), pull)
	return value, ascent, pull, nil
}

// search returns a network between q and the proposal that is within the
// limits. Where one falls below the entropy floor, its logits are shrunk first.
func (q Softmax) search(proposal *network.Network, states [][]float64, old *mat.Dense, limits project.Limits) Softmax {
	best := q
	root.Furthest(8, func(eta float64) bool {
		candidate := q.Logits.Clone()
		moveTowards(candidate.Parameters, proposal.Parameters, eta)
		logits := candidate.ApplyAll(states)
		k := root.Furthest(14, func(k float64) bool { return project.MeanEntropy(softmax(k, logits)) >= limits.Entropy })
		if !(project.MeanKL(softmax(k, logits), old) <= limits.KL) {
			return false
		}
		candidate.Rescale(k, 0)
		best = Softmax{candidate}
		return true
	})
	return best
}
