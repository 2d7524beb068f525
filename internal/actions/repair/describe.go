package repair

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
)

// describe fills in what the final fit costs, and where it gains.
func (p *problem) describe(ctx context.Context, r *api.Repair, f *fit) (err error) {
	cost := p.cost(f.policy, rowsOf(p.trials))
	r.KL, r.Changed, r.Nodes = cost.KL, cost.changed, f.cover.Len()
	r.Entropy = &api.Entropy{Before: cost.before, After: cost.after, Floor: p.options.Entropy * cost.before}
	r.Sources = p.sources(f)
	const mostNodes = 1500 // solving takes the cube of this
	if f.cover.Len() <= mostNodes {
		r.Model, err = p.model(ctx, f)
	}
	return err
}

func (p *problem) sources(f *fit) []api.RepairSource {
	const listed = 10
	sources, total := make([]api.RepairSource, f.cover.Len()), 0.0
	for node := range sources {
		sources[node] = api.RepairSource{Node: node, Visits: int(f.evidence.visits[node]), Change: make([]float64, p.Space.Size)}
	}
	advantages, lift := p.advantages(p.trials, f.risk), p.lifts(f)
	old, tilted := make([]float64, p.Space.Size), make([]float64, p.Space.Size)
	for _, row := range rowsOf(p.trials) {
		source, gain := &sources[f.cover.Node[row]], lift(row)*advantages[row]
		source.Share += gain
		total += gain
		p.change(f.policy, old, tilted, row)
		floats.Sub(tilted, old)
		floats.AddScaled(source.Change, 1/float64(source.Visits), tilted)
	}
	sources = slices.DeleteFunc(sources, func(s api.RepairSource) bool { return s.Share <= 0 || total <= 0 })
	slices.SortStableFunc(sources, func(a, b api.RepairSource) int { return cmp.Compare(b.Share, a.Share) })
	sources = sources[:min(listed, len(sources))]
	for i := range sources {
		sources[i].Share /= total
		sources[i].State = experience.Unscale(p.Scale, f.cover.Index.Point(int32(sources[i].Node)))
	}
	return sources
}
