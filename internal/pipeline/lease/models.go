package lease

import (
	"context"
	"log/slog"
	"strings"
	"sync"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
)

// ModelWork is like [Work], for the journal of a model. Its context also ends when the model is deleted.
type ModelWork func(ctx context.Context, m *bus.Model, lease journal.Lease) error

// Run does a stage's work for this replica's share of the models, each under the
// lease of the journal STAGE.ID. Work that fails or panics is logged, shows in its
// model's status as stalled, and is started again. Run returns once ctx has ended
// and the leases are free.
func Run(ctx context.Context, b *bus.Bus, store *journal.Store, stage string, log *slog.Logger, work ModelWork) {
	prefix := stage + "."
	p := newPool(store, stage, log, func(ctx context.Context, lease journal.Lease) error {
		m := b.ByID(strings.TrimPrefix(lease.Journal, prefix))
		if m == nil {
			return nil
		}
		ctx, cancel := m.Context(ctx)
		defer cancel()
		if err := work(ctx, m, lease); ctx.Err() == nil {
			return err
		}
		return nil
	})
	p.installation = func() string { return "." + b.Installation() }
	p.report = func(ctx context.Context, name string, err error) {
		b.Report(ctx, strings.TrimPrefix(name, prefix), stage, err)
	}

	var running sync.WaitGroup
	running.Go(func() { p.Run(ctx) })
	b.OnChange(ctx, func(models []*bus.Model) {
		var journals []string
		for _, m := range models {
			if m.Err == nil {
				journals = append(journals, prefix+m.ID)
			}
		}
		p.Set(journals)
	})
	running.Wait()
}
