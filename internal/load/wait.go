package load

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
)

// Wait is the model's Wait, with a sign of life on a terminal. It does not give
// up on a stage that has stopped, but says so now and then.
func Wait(ctx context.Context, m *client.Model, position uint64) (api.Status, error) {
	return await(ctx, m, position, m.Wait)
}

func await(ctx context.Context, m *client.Model, position uint64, wait func(context.Context, uint64) (api.Status, error)) (api.Status, error) {
	const noticeEvery = 20 * time.Second
	bar := console.Progress("building", -1)
	defer func() { _ = bar.Finish() }()
	_ = bar.RenderBlank()

	waiting, done := context.WithCancel(ctx)
	defer done()
	go func() {
		for ticks := time.Tick(noticeEvery); ; {
			select {
			case <-waiting.Done():
				return
			case <-ticks:
			}
			if s, err := m.Status(waiting); err == nil && s.Stale {
				fmt.Fprintf(os.Stderr, "\rstill waiting: %s (lag: graph %d, risk %d, explain %d)\n", console.Text(s.StaleReason), s.Lag.Graph, s.Lag.Risk, s.Lag.Explain)
			}
		}
	}()
	return wait(ctx, position)
}

// Forget is the model's Forget, and returns once the graph is without those episodes.
func Forget(ctx context.Context, m *client.Model, what api.Forget) (api.Status, error) {
	status, err := m.Forget(ctx, what)
	if err == nil {
		status, err = await(ctx, m, status.Position, m.WaitVisible)
	}
	if err == nil && status.RebuildError != "" && !status.Rebuilding {
		err = fmt.Errorf("the rebuild failed, and generation %d still answers: %s", status.Generation, status.RebuildError)
	}
	return status, err
}
