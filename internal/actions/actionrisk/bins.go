package actionrisk

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/nearest"
)

// bins sorts actions into a few kinds. A discrete action is its own. A
// continuous one goes with the nearest of some typical ones.
type bins struct {
	space   api.ActionSpace
	typical [][]float32 // by bin, in ascending order
	scale   stategraph.Scale
	index   *nearest.Index // of the scaled typical actions; nil if they are discrete
}

func newBins(ctx context.Context, log *experience.Log) bins {
	b := bins{space: log.Space.ActionSpace}
	if log.Space.Discrete {
		for choice := range log.Space.Size {
			b.typical = append(b.typical, []float32{float32(log.Space.First + choice)})
		}
		return b
	}
	width, values := log.Actions.Width, experience.Gather(log.Actions, log.StepRows())
	b.scale = stategraph.Standard(values, width)
	scaled := episode.Rows{Width: width, Values: b.scale.Append(nil, values)}

	const mostDistinct, rounds = 32, 20
	cover := experience.ExactCover(scaled, mostDistinct)
	if cover == nil {
		cover = experience.NewCover(ctx, scaled, min(2+2*width, 8), rounds)
	}
	for id := range int32(cover.Len()) {
		b.typical = append(b.typical, experience.Unscale(b.scale, cover.Index.Point(id)))
	}
	slices.SortFunc(b.typical, slices.Compare)
	b.buildIndex()
	return b
}

func (b *bins) buildIndex() {
	b.index = nearest.New(len(b.typical[0]))
	b.index.Add(b.scale.Append(nil, slices.Concat(b.typical...)))
}

func (b *bins) len() int { return len(b.typical) }

// of returns an action's bin, or -1 for one that the log has nothing like.
func (b *bins) of(action []float32) int {
	switch {
	case len(action) != len(b.typical[0]):
		return -1
	case b.index != nil:
		found, _ := b.index.Nearest(b.scale.Append(nil, action))
		return int(found.ID)
	}
	if bin := int(action[0]) - b.space.First; bin >= 0 && bin < b.len() && b.typical[bin][0] == action[0] {
		return bin
	}
	return -1
}
