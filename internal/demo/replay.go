package demo

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
)

const (
	// A replay sends one batch at each tick. Its pace is the steps in a batch.
	tick         = 250 * time.Millisecond
	trainingPace = 30
	flightPace   = 60

	// flightRounds lasts about three hours, and keeps a forgotten demo from filling the disk.
	flightRounds = 120
)

// replay sends episodes a few steps at a time, as a live agent would.
func replay(ctx context.Context, producer *client.Producer, episodes iter.Seq[episode.Segment], pace int) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for whole := range episodes {
		for step := 0; step < whole.Steps(); step += pace {
			if err := producer.Send(ctx, whole.Slice(step, min(step+pace, whole.Steps()))); err != nil {
				return err
			}
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// rounds yields the flights over and over, each time under a new name.
func rounds(flights []episode.Segment) iter.Seq[episode.Segment] {
	return func(yield func(episode.Segment) bool) {
		for i := range flightRounds * len(flights) {
			flight := flights[i%len(flights)]
			if flight.Episode = fmt.Sprint("flight-", i+1); !yield(flight) {
				return
			}
		}
	}
}
