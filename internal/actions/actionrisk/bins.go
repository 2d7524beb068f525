package actionrisk

import (
	"context"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/episode"
)

// bins sorts the actions of a discrete model into a few kinds. A discrete action
// is its own. A continuous one goes with the nearest of some typical ones.
type bins struct {
	Typical [][]float32 // in ascending order
	Span    []float64   // the unit of each value of a continuous action; nil for discrete ones
}

func newBins(ctx context.Context, log *experience.Log) (b bins) {
	if log.Space.Discrete {
		for choice := range log.Space.Size {
			b.Typical = append(b.Typical, []float32{float32(log.Space.First + choice)})
		}
		return b
	}
	if b.Typical, _ = log.Choices(); b.Typical != nil {
		return b
	}
	const rounds = 20
	width, values := log.Actions.Width, experience.Gather(log.Actions, log.StepRows())
	scale := stategraph.Standard(values, width)
	cover := experience.NewCover(ctx, episode.Rows{Width: width, Values: scale.Append(nil, values)}, min(2+2*width, 8), rounds)
	for id := range int32(cover.Len()) {
		b.Typical = append(b.Typical, experience.Unscale(scale, cover.Index.Point(id)))
	}
	slices.SortFunc(b.Typical, slices.Compare)
	b.Span = scale.Span
	return b
}

func (b *bins) len() int { return len(b.Typical) }

// of returns an action's bin, or -1 for one that the log has nothing like.
func (b *bins) of(action []float32) int {
	if bin, found := slices.BinarySearchFunc(b.Typical, action, slices.Compare); found {
		return bin
	}
	nearest, least := -1, math.Inf(1)
	for bin := 0; bin < b.len() && len(action) == len(b.Span); bin++ {
		squares := 0.0
		for j, span := range b.Span {
			distance := float64(action[j]-b.Typical[bin][j]) / span
			squares += distance * distance
		}
		if squares < least {
			nearest, least = bin, squares
		}
	}
	return nearest
}
