package explain

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/retry"
	"github.com/brink-rl/brink/pkg/api"
)

// staleAfter is how far behind its stream a model is before it is called stale.
const staleAfter = 5 * time.Second

// A follower keeps one model in memory, with what its monitor has committed, and knows how far behind it is.
type follower struct {
	*replica.Follower
	service *Service
	model   *bus.Model
	ctx     context.Context // ends when the model is deleted, or the service stops
	stop    context.CancelFunc

	// explaining has a slot for each long query that may work at once. Each uses all cores,
	// so more would only crowd out other models.
	explaining chan struct{}

	monitor atomic.Pointer[envelope.Monitor] // nil until there is a record

	// awaited is a position that was acknowledged by awaitedAt and is not shown yet.
	awaiting  sync.Mutex
	awaited   uint64
	awaitedAt time.Time
}

// followMonitor reads the headers of the monitor's journal.
func (f *follower) followMonitor() {
	var at journal.Cursor
	for f.ctx.Err() == nil {
		f.service.store.Wait(f.ctx, envelope.MonitorJournal(f.model.ID), at, nil)
		_ = retry.Store.Do(f.ctx, func() error { // the model's status tells of a store that is away, and of a monitor that is
			records, err := stage.Read(f.ctx, f.service.store, envelope.MonitorJournal(f.model.ID), at)
			if stage.Damaged(err) {
				at = journal.Cursor{}
			}
			if err != nil || len(records) == 0 {
				return err
			}
			last := records[len(records)-1]
			header, _, err := envelope.Open[envelope.Monitor](last.Data)
			if err == nil {
				at, header.Alerts = last.Cursor, nil
				f.monitor.Store(&header)
				f.Moved.Notify()
			}
			return err
		})
	}
}

// timeLag notes when the model falls behind, so that its staleness is known whenever somebody asks.
func (f *follower) timeLag() {
	for f.ctx.Err() == nil {
		grown, moved := f.model.Work.Next(), f.Moved.Next()
		f.behindSince()
		select {
		case <-grown:
		case <-moved:
		case <-f.ctx.Done():
		}
	}
}

// monitored returns the position through which the version's batches have had their alerts published.
func (f *follower) monitored(v *replica.Version) uint64 {
	m := f.monitor.Load()
	switch {
	case v.LastMonitored == 0:
		return v.Reached.Position
	case m == nil || m.Recipe != v.Recipe:
		return 0
	case m.Published >= v.LastMonitored:
		return v.Reached.Position
	}
	return m.Published
}

// queryable returns the position through which the graph, the forecast and the alerts lack nothing.
func (f *follower) queryable(v *replica.Version) uint64 { return min(v.Covered, f.monitored(v)) }

// await waits, for at most the given time, until a version is shown for which the condition holds.
func (f *follower) await(ctx context.Context, atMost time.Duration, holds func(*replica.Version) bool) {
	timeout := time.After(atMost)
	for {
		moved := f.Moved.Next()
		if v := f.Shown(); v != nil && holds(v) {
			return
		}
		select {
		case <-moved:
			continue
		case <-time.After(time.Second):
			continue
		case <-timeout:
		case <-ctx.Done():
		case <-f.ctx.Done():
		case <-f.service.accepting.Done():
		}
		return
	}
}

// awaitLoaded gives a model that has just been created the time to appear.
func (f *follower) awaitLoaded(ctx context.Context) {
	const patience = 3 * time.Second
	if f.Shown() == nil && f.service.storeDownAt.Load() == nil {
		f.await(ctx, patience, func(*replica.Version) bool { return true })
	}
}

func (f *follower) position() uint64 {
	if shown := f.Shown(); shown != nil {
		return shown.Reached.Position
	}
	return 0
}

// behindSince returns a time by which a batch that is not shown had been acknowledged, or zero if all are shown.
func (f *follower) behindSince() time.Time {
	shown := f.position()
	acknowledged, _, _ := f.model.Positions()
	f.awaiting.Lock()
	defer f.awaiting.Unlock()
	if shown >= acknowledged {
		f.awaited, f.awaitedAt = 0, time.Time{}
	} else if shown >= f.awaited {
		f.awaited, f.awaitedAt = acknowledged, time.Now()
	}
	return f.awaitedAt
}

func (f *follower) staleness() api.Staleness {
	since, reason := f.behindSince(), ""
	if downAt := f.service.storeDownAt.Load(); downAt != nil {
		reason = "the journals cannot be reached, so answers come from memory"
		if since.IsZero() || downAt.Before(since) {
			since = *downAt
		}
	}
	var behind time.Duration
	if !since.IsZero() {
		behind = time.Since(since)
	}
	switch _, streamLost := f.model.Stream(); {
	case reason != "":
	case f.service.bus.Ready() != nil:
		reason = "NATS cannot be reached, so later batches may exist"
	case streamLost:
		reason = bus.ErrNoStream.Error()
	case f.Shown() == nil:
		reason = replica.ErrNotLoaded.Error()
	case behind > staleAfter:
		reason = "a stage is behind"
	}
	return api.Staleness{Stale: reason != "", StaleSeconds: math.Round(behind.Seconds()*1e3) / 1e3, StaleReason: reason}
}

func (f *follower) lag() api.Lag {
	acknowledged, merged, labelled := f.model.Positions()
	// The journals can be ahead of the notices.
	shown := f.position()
	acknowledged, merged, labelled = max(acknowledged, shown), max(merged, shown), max(labelled, shown)
	lag := api.Lag{Graph: acknowledged - merged, Risk: merged - labelled, Explain: labelled - shown}
	if v := f.Shown(); v != nil {
		lag.Forecast, lag.Monitor = v.Learned-v.Covered, v.Reached.Position-min(f.monitored(v), v.Reached.Position)
	}
	return lag
}

// Lag returns how many positions this replica is behind risk with a model.
func (s *Service) Lag(m *bus.Model) uint64 { return s.follower(m).lag().Explain }
