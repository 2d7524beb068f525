package repair

import (
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/overlay"
	"github.com/brink-rl/brink/pkg/spec"
)

// A policy is the logged one with a tilt at each node of a cover.
type policy struct {
	cover    *experience.Cover
	tilts    [][]float64 // nil where the agent is left alone
	exponent float64
	// shares has each node's frequencies of discrete actions. They stand in for probabilities that were not logged.
	shares [][]float64
}

// at returns the tilt of a row, or nil.
func (t policy) at(row int) []float64 {
	if !t.cover.Familiar(row) {
		return nil
	}
	return t.tilts[t.cover.Node[row]]
}

// change overwrites old and tilted with a row's discrete probabilities under both policies.
func (p *problem) change(t policy, old, tilted []float64, row int) {
	copy(old, t.shares[t.cover.Node[row]])
	if p.logged() {
		p.probabilities(old, row)
	}
	copy(tilted, old)
	if t.at(row) != nil {
		overlay.Tilt(tilted, old, t.at(row), t.exponent)
	}
}

// A cost holds means over steps.
type cost struct{ KL, before, after, changed float64 }

func (p *problem) cost(t policy, rows []int) cost {
	var sum cost
	old, tilted := make([]float64, p.Space.Size), make([]float64, p.Space.Size)
	// Without logged probabilities, all steps that a node changes cost the same.
	known := map[[2]int32]cost{}
	for _, row := range rows {
		tilt := t.at(row)
		key := [2]int32{t.cover.Node[row], int32(len(tilt))}
		own, ok := known[key]
		if !ok {
			p.change(t, old, tilted, row)
			own = cost{stat.KullbackLeibler(tilted, old), stat.Entropy(old), stat.Entropy(tilted), min(1, float64(len(tilt)))}
			if !p.logged() {
				known[key] = own
			}
		}
		sum = cost{sum.KL + own.KL, sum.before + own.before, sum.after + own.after, sum.changed + own.changed}
	}
	steps := float64(len(rows))
	return cost{sum.KL / steps, sum.before / steps, sum.after / steps, sum.changed / steps}
}

// lifts returns a function for how much likelier the policy makes a step's action, less 1.
// It weighs the residual and not the action, so that its mean is zero in every state.
func (p *problem) lifts(f *fit) func(row int) float64 {
	t := f.policy
	old, ratios := make([]float64, p.Space.Size), make([]float64, p.Space.Size)
	return func(row int) float64 {
		if t.at(row) == nil {
			return 0
		}
		p.change(t, old, ratios, row)
		for a, q := range old {
			ratios[a] /= q
			if q == 0 {
				ratios[a] = 1
			}
		}
		return dot(ratios, f.residuals.Row(row))
	}
}

func (p *problem) overlay(f *fit) *overlay.File {
	var logged stategraph.Range
	logged.Include(p.States.Values, p.States.Width)
	file := &overlay.File{
		Format: overlay.Format, Version: overlay.WithNodes, Features: p.Features,
		Scale: api.Scale{Offset: p.Scale.Offset, Span: p.Scale.Span}, Range: spec.Range{Min: logged.Min, Max: logged.Max},
		Kind: overlay.Discrete, Actions: p.Space.Size, KL: p.options.KL, Exponent: f.exponent,
	}
	for node, tilt := range f.tilts {
		center := make([]float64, p.Scaled.Width)
		addScaled(center, 1, f.cover.Index.Point(int32(node)))
		file.Nodes = append(file.Nodes, overlay.Node{Center: center, Reach: f.cover.Reach(int32(node)), Tilt: tilt})
	}
	return file
}
