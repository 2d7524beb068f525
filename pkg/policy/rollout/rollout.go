// Package rollout holds the experience that a policy is improved on: whole
// episodes, and their steps as a batch that is read in shuffled parts.
package rollout

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

// An Episode of n steps has n actions, n rewards and n+1 states.
type Episode struct {
	States [][]float64
	// Actions are as the policy drew them, before any clipping. A discrete
	// action is one number, its index.
	Actions [][]float64
	Rewards []float64
	// Terminated means that nothing follows the last state. An episode that was
	// only cut short, as by a time limit, would have gone on earning rewards.
	Terminated bool
}

// Return is the undiscounted sum of the rewards.
func (e Episode) Return() float64 { return floats.Sum(e.Rewards) }

// States returns every state in which an action was taken, in order.
func States(episodes []Episode) [][]float64 {
	var states [][]float64
	for _, e := range episodes {
		states = append(states, e.States[:len(e.Rewards)]...)
	}
	return states
}

// A Batch has an entry for each step that one policy took.
type Batch struct {
	States, Actions [][]float64
	Advantages      []float64
}

// NewBatch lists the episodes' steps in order, with one advantage for each.
// The batch shares the episodes' vectors.
func NewBatch(episodes []Episode, advantages []float64) Batch {
	batch := Batch{States: States(episodes), Advantages: advantages}
	for _, e := range episodes {
		batch.Actions = append(batch.Actions, e.Actions...)
	}
	return batch
}

// Check reports whether the batch has steps, and all of them are finite and of
// the given sizes.
func (b Batch) Check(stateSize, actionSize int) error {
	if len(b.States) == 0 || len(b.Actions) != len(b.States) || len(b.Advantages) != len(b.States) {
		return errors.New("a batch needs at least one state, and an action and an advantage for each")
	}
	for i, state := range b.States {
		if len(state) != stateSize || len(b.Actions[i]) != actionSize {
			return fmt.Errorf("step %d has %d features and %d actions, but the policy has %d and %d", i, len(state), len(b.Actions[i]), stateSize, actionSize)
		}
		if !gaussian.Finite(state...) || !gaussian.Finite(b.Actions[i]...) || !gaussian.Finite(b.Advantages[i]) {
			return fmt.Errorf("step %d has a state, action or advantage that is not finite", i)
		}
	}
	return nil
}

// Rows returns the batch of the given steps.
func (b Batch) Rows(rows []int) Batch {
	return Batch{Pick(b.States, rows), Pick(b.Actions, rows), Pick(b.Advantages, rows)}
}

// Pick returns the values at the given indices.
func Pick[T any](values []T, indices []int) []T {
	picked := make([]T, len(indices))
	for i, index := range indices {
		picked[i] = values[index]
	}
	return picked
}

// PickRows returns the given rows of a matrix in a new one.
func PickRows(m *mat.Dense, rows []int) *mat.Dense {
	_, columns := m.Dims()
	picked := mat.NewDense(len(rows), columns, nil)
	for i, row := range rows {
		copy(picked.RawRowView(i), m.RawRowView(row))
	}
	return picked
}

// Minibatches yields the indices below n once each, shuffled, in parts of at
// most size. The parts are nearly equal, so that none is too small to trust.
func Minibatches(n, size int, rng *rand.Rand) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		order, parts := rng.Perm(n), (n+size-1)/size
		for part := range parts {
			if !yield(slices.Clip(order[part*n/parts : (part+1)*n/parts])) {
				return
			}
		}
	}
}
