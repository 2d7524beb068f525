package evaluate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// A kind is what the split keeps in proportion.
type kind struct {
	agent             string
	failed, monitored bool
}

// split divides a log's episodes at random. Each part gets its share of the
// episodes with a failure, which are often few, and of each agent's.
func split(ctx context.Context, schema *spec.Schema, log episode.Source, options Options) (learned, held episode.Source, err error) {
	share := cmp.Or(options.HoldOut, DefaultHoldOut)
	if !(share > 0 && share < 1) {
		return nil, nil, fmt.Errorf("the share of episodes to hold out must be above 0 and below 1, not %v", share)
	}
	kinds, err := classify(ctx, schema, log, options)
	if err != nil {
		return nil, nil, err
	}

	// Episodes of one kind are adjacent in order, which is then sampled at even steps.
	order := options.random(forSplit).Perm(len(kinds))
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := kinds[i], kinds[j]
		return cmp.Or(cmp.Compare(indicator(b.failed), indicator(a.failed)), cmp.Compare(a.agent, b.agent))
	})
	isHeld := make([]bool, len(kinds))
	shares, due := map[bool]float64{false: share, true: 1}, map[bool]float64{}
	for _, i := range order {
		monitored := kinds[i].monitored
		before := due[monitored]
		due[monitored] += shares[monitored]
		isHeld[i] = math.RoundToEven(due[monitored]) > math.RoundToEven(before)
	}
	if !slices.Contains(isHeld, true) {
		return nil, nil, ErrTooFewEpisodes
	}
	count := int64(len(kinds)) // a file may have grown since it was classified
	learned = dataset.Select(ctx, schema, log, func(i int64) bool { return i < count && !isHeld[i] && !kinds[i].monitored })
	held = dataset.Select(ctx, schema, log, func(i int64) bool { return i < count && isHeld[i] })
	return learned, held, nil
}

// classify returns each episode's kind by ordinal.
func classify(ctx context.Context, schema *spec.Schema, log episode.Source, options Options) (kinds []kind, err error) {
	err = dataset.Read(ctx, schema, log, options.reading(), func(e *dataset.Episode) error {
		for int64(len(kinds)) <= e.Ordinal {
			kinds = append(kinds, kind{})
		}
		k := &kinds[e.Ordinal]
		k.agent = e.Agent
		k.failed = k.failed || e.Failed()
		k.monitored = k.monitored || !e.Mode.Learns()
		return nil
	})
	return kinds, err
}
