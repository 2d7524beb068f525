package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
)

const (
	// 20 producers, each with 100 steps every 100 ms, send 20,000 transitions a second.
	liveProducers, liveSteps, livePeriod = 20, 100, 100 * time.Millisecond
	// Each phase lasts this long, unless the log runs out.
	livePhase = 15 * time.Second
	// queryGap is the mean time between two queries.
	queryGap = 4 * time.Millisecond
	// Every so many batches, a producer times how long one takes to show in answers.
	watchEvery = 4
)

// timings may be added to concurrently.
type timings struct {
	sync.Mutex
	seconds []float64
}

func (t *timings) since(start time.Time) {
	t.Lock()
	defer t.Unlock()
	t.seconds = append(t.seconds, time.Since(start).Seconds())
}

func (t *timings) report(name string, into figures) {
	slices.Sort(t.seconds)
	into[name+"_p50"], into[name+"_p99"] = t.seconds[len(t.seconds)/2], t.seconds[len(t.seconds)*99/100]
}

// live times single explanations, first on an idle model and then while the log arrives.
func live(ctx context.Context, m *client.Model, log *logfile.Log, states episode.Rows) (figures, error) {
	shares, rounds, err := dealLive(log)
	if err != nil {
		return nil, err
	}
	phase := time.Duration(rounds) * livePeriod

	if err := settle(ctx, m); err != nil {
		return nil, err
	}
	var idle, busy, visible timings
	if err := ask(ctx, m, states, phase, &idle); err != nil {
		return nil, err
	}
	var running, watching errgroup.Group
	started := time.Now()
	running.Go(func() error { return ask(ctx, m, states, phase, &busy) })
	running.Go(func() error {
		return pace(ctx, m, shares, rounds, episode.Learn, func(position uint64, turn int) {
			if acknowledged := time.Now(); turn%watchEvery == 0 {
				watching.Go(func() error {
					defer visible.since(acknowledged)
					_, err := m.WaitVisible(ctx, position)
					return err
				})
			}
		})
	})
	if err := running.Wait(); err != nil {
		return nil, err
	}
	measured := figures{"rate": float64(rounds*liveProducers*liveSteps) / time.Since(started).Seconds()}
	err = watching.Wait()
	idle.report("idle", measured)
	busy.report("busy", measured)
	visible.report("visible", measured)
	return measured, err
}

// dealLive returns each live producer's batches, and how many of them a phase sends.
func dealLive(log *logfile.Log) (shares []share, rounds int, err error) {
	shares, err = deal(log, liveProducers, liveSteps)
	rounds = int(livePhase / livePeriod)
	for _, own := range shares {
		rounds = min(rounds, len(own.batches))
	}
	return shares, rounds, err
}

// pace sends a batch of each share in each period, and reports every acknowledgement.
func pace(ctx context.Context, m *client.Model, shares []share, rounds int, mode episode.Mode, acknowledged func(position uint64, turn int)) error {
	var sending errgroup.Group
	started := time.Now()
	for i, own := range shares {
		sending.Go(func() error {
			producer := m.Producer("bench")
			producer.Mode = mode
			for round, segments := range own.batches[:rounds] {
				time.Sleep(time.Until(started.Add(time.Duration(round*liveProducers+i) * livePeriod / liveProducers)))
				if err := producer.Send(ctx, segments...); err != nil {
					return err
				}
				acknowledged(producer.Position(), round+i)
			}
			return nil
		})
	}
	return sending.Wait()
}

// ask sends queries at random times, without waiting for earlier answers, so
// that a stall counts against every query that falls in it.
func ask(ctx context.Context, m *client.Model, states episode.Rows, span time.Duration, took *timings) error {
	random, started := rand.New(rand.NewPCG(1, 2)), time.Now()
	var asking errgroup.Group
	for due := time.Duration(0); due < span; due += time.Duration(random.ExpFloat64() * float64(queryGap)) {
		time.Sleep(time.Until(started.Add(due)))
		i := random.IntN(states.Len())
		asking.Go(func() error {
			defer took.since(time.Now())
			_, err := m.Explain(ctx, api.Query{States: states.Slice(i, i+1)})
			return err
		})
	}
	return asking.Wait()
}
