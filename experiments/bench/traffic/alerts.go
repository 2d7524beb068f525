package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
)

// alerts times each alert of a monitored log, from its batch's acknowledgement until a watcher has it.
func alerts(ctx context.Context, m *client.Model, log *logfile.Log) (figures, error) {
	shares, rounds, err := dealLive(log)
	if err != nil {
		return nil, err
	}
	if err := settle(ctx, m); err != nil {
		return nil, err
	}
	type arrival struct {
		position uint64
		at       time.Time
	}
	var arrivals []arrival
	var watching errgroup.Group
	watch, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() error {
		return m.Watch(watch, 0, func(alert api.Alert) error {
			arrivals = append(arrivals, arrival{alert.Position, time.Now()})
			return nil
		})
	})

	var acknowledged sync.Map // the time, by position
	started := time.Now()
	err = pace(ctx, m, shares, rounds, episode.Monitor, func(position uint64, _ int) { acknowledged.LoadOrStore(position, time.Now()) })
	measured := figures{"rate": float64(rounds*liveProducers*liveSteps) / time.Since(started).Seconds()}
	if err := errors.Join(err, settle(ctx, m)); err != nil {
		return nil, err
	}
	time.Sleep(time.Second) // for the last alerts to come through
	stop()
	if err := watching.Wait(); !errors.Is(err, context.Canceled) {
		return nil, err
	}

	var took timings
	for _, a := range arrivals {
		if since, found := acknowledged.Load(a.position); found {
			took.seconds = append(took.seconds, a.at.Sub(since.(time.Time)).Seconds())
		}
	}
	if len(took.seconds) == 0 {
		return nil, errors.New("the log raised no alert")
	}
	measured["alerts"] = float64(len(took.seconds))
	took.report("alert", measured)
	return measured, nil
}
