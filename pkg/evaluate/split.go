package evaluate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// A reader reads a log as a model would admit it.
type reader struct {
	ctx    context.Context
	schema *spec.Schema
	source episode.Source
	strict bool
}

// read calls each with every batch and its runs. Ordinals count up from 0.
func (r reader) read(each func(*episode.Batch, []ledger.Run) error) error {
	episodes := ledger.New()
	return r.source(func(position uint64, batch *episode.Batch) error {
		switch err := r.schema.Check(batch); {
		case err == nil:
			runs, _ := episodes.Admit(position, batch)
			return cmp.Or(each(batch, runs), r.ctx.Err())
		case r.strict:
			return fmt.Errorf("%.80q: %w", batch.Agent, err)
		}
		return r.ctx.Err()
	})
}

// only returns the log of the episodes that keep accepts.
func (r reader) only(keep func(ordinal int64) bool) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		var position uint64
		sequences := map[string]uint64{}
		return r.read(func(batch *episode.Batch, runs []ledger.Run) error {
			part := &episode.Batch{Producer: batch.Producer, Agent: batch.Agent, Sequence: sequences[batch.Producer] + 1}
			for _, run := range runs {
				if keep(run.Ordinal) {
					part.Segments = append(part.Segments, *run.Segment)
				}
			}
			if len(part.Segments) == 0 {
				return nil
			}
			position++
			sequences[batch.Producer]++
			return each(position, part)
		})
	}
}

// A kind is what the split keeps in proportion.
type kind struct {
	agent             string
	failed, monitored bool
}

// split divides a log's episodes at random. Each part gets its share of the
// episodes with a failure, which are often few, and of each agent's.
func split(log reader, options Options) (learned, held episode.Source, err error) {
	share := cmp.Or(options.HoldOut, DefaultHoldOut)
	if !(share > 0 && share < 1) {
		return nil, nil, fmt.Errorf("the share of episodes to hold out must be above 0 and below 1, not %v", share)
	}
	kinds, states, err := survey(log)
	if err != nil {
		return nil, nil, err
	}
	monitoredShare := 1.0
	if options.MaxStates > 0 {
		monitoredShare = min(1, float64(options.MaxStates)/(share*states[false]+states[true]))
		share *= monitoredShare
	}

	// Episodes of one kind are adjacent in order, which is then sampled at even steps.
	order := options.random(forSplit).Perm(len(kinds))
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := kinds[i], kinds[j]
		return cmp.Or(cmp.Compare(indicator(b.failed), indicator(a.failed)), cmp.Compare(a.agent, b.agent))
	})
	isHeld := make([]bool, len(kinds))
	shares, due := map[bool]float64{false: share, true: monitoredShare}, map[bool]float64{}
	for _, i := range order {
		monitored := kinds[i].monitored
		before := due[monitored]
		due[monitored] += shares[monitored]
		isHeld[i] = math.RoundToEven(due[monitored]) > math.RoundToEven(before)
	}
	if !slices.Contains(isHeld, true) {
		return nil, nil, ErrTooFewEpisodes
	}
	surveyed := func(ordinal int64) bool { return ordinal < int64(len(kinds)) }
	learned = log.only(func(i int64) bool { return surveyed(i) && !isHeld[i] && !kinds[i].monitored })
	return learned, log.only(func(i int64) bool { return surveyed(i) && isHeld[i] }), nil
}

// survey returns each episode's kind, and the number of states by whether they were only monitored.
func survey(log reader) (kinds []kind, states map[bool]float64, err error) {
	states = map[bool]float64{}
	err = log.read(func(batch *episode.Batch, runs []ledger.Run) error {
		for _, run := range runs {
			if int(run.Ordinal) == len(kinds) {
				kinds = append(kinds, kind{agent: batch.Agent})
			}
			k := &kinds[run.Ordinal]
			k.failed = k.failed || slices.Contains(log.schema.Failures(run.Segment), true)
			k.monitored = k.monitored || !batch.Mode.Learns()
			states[k.monitored] += float64(run.Steps())
		}
		return nil
	})
	return kinds, states, err
}
