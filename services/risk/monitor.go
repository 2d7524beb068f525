package risk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/engine/monitor"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// A step comes no sooner than stepGap after the last, so that small
	// batches share one, and ends no later than commitAfter into a backlog.
	stepGap     = 5 * time.Millisecond
	commitAfter = 100 * time.Millisecond
	// quietGap is the least time before a commit that no alert waits for. Every explain replica reads each one.
	quietGap = 25 * time.Millisecond
	// upkeepEvery is how often a busy monitor marks its place in the alert stream.
	upkeepEvery = time.Second
	// longestHold is how long a monitor that has a forecast waits for a better one.
	longestHold = 30 * time.Second
	// explainedAtOnce bounds the alerts of one glance at the model, which keeps its updates waiting.
	explainedAtOnce = 32
)

// A watcher runs one model's monitor for as long as its lease lasts. It reads the
// stream by itself, and commits its alerts with its position before it publishes them.
type watcher struct {
	*Service
	model    *bus.Model
	log      *slog.Logger
	stream   bus.Log
	journal  *stage.Writer
	outbox   *bus.Publisher
	follower *replica.Follower

	monitor *monitor.Monitor
	envelope.Monitor
	queue []bus.Message // read, and not scored yet

	using     *replica.Version // whose forecast the monitor has; nil until it has one's
	rescoring *rescoring       // for the next forecast, or nil
	heldSince time.Time        // since when the queue has waited for a forecast; zero while it does not

	unsaved, unmarked bool // something has happened since the last commit, and since the last mark
	savedAt, upkeptAt time.Time
}

// A rescoring scores the agents' latest episodes with a new forecast, while alerts go on with the old.
type rescoring struct {
	*stage.Task[monitor.Peaks]
	version *replica.Version
}

func (s *Service) monitor(ctx context.Context, m *bus.Model, lease journal.Lease) error {
	s.alerts.Add(ctx, 0, instrument.Model(m.Name)) // Prometheus sees no increase in a series that first appears at 1
	for _, kind := range []api.DriftKind{api.DriftUnfamiliar, api.DriftStates, api.DriftFailures} {
		s.drifts.Add(ctx, 0, driftLabels(m, kind))
	}
	if !s.awaitMonitoring(ctx, m) {
		return nil
	}
	w := &watcher{
		Service: s, model: m, log: s.log.With("model", m.Name), stream: s.bus.Log(m.ID),
		journal: stage.NewWriter(s.bus, s.store, lease), unmarked: true,
	}
	if s.Borrow != nil {
		w.follower = s.Borrow(m)
	} else {
		defer w.follow(ctx).Stop()
	}
	defer w.stopRescoring()

	err := w.open(ctx)
	w.follower.DropStart()
	for err == nil && ctx.Err() == nil {
		work, moved, started, before := m.Work.Next(), w.follower.Moved.Next(), time.Now(), w.Reached
		err = stage.Persevere(ctx, s.bus, m.ID, "monitor", func() error { return w.step(ctx) })
		switch {
		case errors.Is(err, bus.ErrRewound), errors.Is(err, bus.ErrTrimmed):
			w.log.Warn("the monitor's journal does not match the stream; reading the stream again", "error", err)
			err = w.restore(ctx, nil)
		case err != nil:
		case w.Reached != before:
			bus.Await(ctx, nil, stepGap-time.Since(started))
		case w.unsaved:
			bus.Await(ctx, work, quietGap-time.Since(w.savedAt))
		default:
			w.idle(ctx, work, moved)
		}
	}
	return err
}

// follow starts a follower of the watcher's own.
func (w *watcher) follow(ctx context.Context) *stage.Task[struct{}] {
	w.follower = replica.NewFollower(w.bus, w.store, w.model)
	w.follower.KeepStart()
	return stage.Start(ctx, func() {}, func(ctx context.Context) (struct{}, error) {
		w.follower.Run(ctx, "the monitor's copy of the model")
		return struct{}{}, nil
	})
}

func driftLabels(m *bus.Model, kind api.DriftKind) metric.MeasurementOption {
	return instrument.Model(m.Name, attribute.String("kind", string(kind)))
}

// awaitMonitoring waits for the model's first monitored batch. Until then a monitor costs nothing.
func (s *Service) awaitMonitoring(ctx context.Context, m *bus.Model) bool {
	for {
		changed := m.Work.Next()
		if latest := s.bus.ByID(m.ID); latest != nil && latest.Monitored {
			return true
		}
		if !bus.Wait(ctx, changed) {
			return false
		}
	}
}

// idle waits for the stream, the follower, or a journal that needs repair.
func (w *watcher) idle(ctx context.Context, work, moved <-chan struct{}) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if w.unmarked || !w.heldSince.IsZero() {
		defer time.AfterFunc(upkeepEvery, stop).Stop()
	}
	go func() {
		defer stop()
		bus.Wait(ctx, moved)
	}()
	if w.journal.Idle(ctx, work) {
		w.upkeptAt = time.Time{}
	}
}

// step scores what has arrived. Nothing more is scored until the committed
// alerts are out, so a successor finds any that are left in the last record.
func (w *watcher) step(ctx context.Context) error {
	if err := w.publish(ctx); err != nil {
		return err
	}
	if err := w.followForecast(ctx, w.follower.Shown()); err != nil {
		return err
	}
	err := w.score(ctx)
	if err == nil && (len(w.Alerts) > 0 || w.unsaved && time.Since(w.savedAt) >= quietGap) {
		err = w.commit(ctx, false)
	}
	if err == nil {
		err = w.publish(ctx)
	}
	if err != nil || time.Since(w.upkeptAt) < upkeepEvery {
		return err
	}
	return w.upkeep(ctx)
}

// followForecast moves the monitor to a version's forecast, once the agents' thresholds are ready for it.
func (w *watcher) followForecast(ctx context.Context, v *replica.Version) error {
	if r := w.rescoring; r != nil && r.Ended() {
		w.rescoring = nil
		peaks, err := r.Result()
		if err != nil && !errors.Is(err, bus.ErrTrimmed) {
			return err
		}
		w.use(r.version, peaks)
	}
	switch {
	case v == nil:
	case v.Recipe != w.Recipe:
		return w.restore(ctx, w.monitor)
	case v.Published == nil && !w.monitor.CalibratedFor(nil):
		// A follower that has just started passes through versions from before the forecast, which must not cost the agents their thresholds.
	case w.rescoring != nil || w.using != nil && w.using.Published == v.Published:
	case v.Model.Forecast == nil || w.monitor.CalibratedFor(v.Model.Forecast):
		w.use(v, nil)
	default:
		w.rescore(ctx, v)
	}
	return nil
}

func (w *watcher) use(v *replica.Version, peaks monitor.Peaks) {
	w.unsaved = w.unsaved || !w.monitor.CalibratedFor(v.Model.Forecast)
	w.monitor.Use(v.Model.Forecast, peaks)
	w.using = v
}

func (w *watcher) rescore(ctx context.Context, v *replica.Version) {
	from, needed := w.monitor.RescoreFrom(v.Model.Forecast.Info().Position)
	m := w.bus.ByID(w.model.ID)
	if !needed || m == nil {
		w.use(v, nil)
		return
	}
	through, schema := w.Reached.Position, w.monitor.Schema()
	w.rescoring = &rescoring{version: v, Task: stage.StartLong(ctx, m.Work.Notify, func(ctx context.Context) (monitor.Peaks, error) {
		state, err := w.stream.State(ctx)
		if err != nil {
			return nil, err
		}
		return monitor.Rescore(ctx, schema, v.Model.Forecast, w.stream.Kept(ctx, m.At(v.LogVersion), max(from, state.First), through))
	})}
}

func (w *watcher) stopRescoring() {
	if w.rescoring != nil {
		w.rescoring.Stop()
		w.rescoring = nil
	}
}

// score takes messages from the stream until it has no more, it must wait for a forecast, or a commit is due.
// NATS can fail it only before it has changed anything. After any other error the monitor is unusable.
func (w *watcher) score(ctx context.Context) (err error) {
	m := w.bus.ByID(w.model.ID)
	if m == nil {
		return bus.ErrNoStream
	}
	if len(w.queue) == 0 {
		w.queue, err = w.stream.After(ctx, w.Reached)
	}
	for started := time.Now(); err == nil && len(w.queue) > 0 && time.Since(started) < commitAfter; {
		message := w.queue[0]
		batches, _, err := stage.Batches(m.At(w.Recipe.LogVersion), message)
		if err != nil {
			return err
		}
		monitored := slices.ContainsFunc(batches, isMonitored)
		if monitored && w.mustHold(m) {
			return nil
		}
		for _, batch := range batches {
			if err := w.observe(ctx, message.Anchor, batch); err != nil {
				return fmt.Errorf("scoring position %d: %w", message.Position, err)
			}
		}
		w.queue, w.Reached = w.queue[1:], message.Anchor
		w.unsaved, w.unmarked = true, w.unmarked || monitored
	}
	return err
}

func isMonitored(batch bus.Traced) bool { return batch.Mode.Monitors() }

// mustHold reports whether monitored batches have to wait, because the forecast
// has missed most of the log, as it has just after a load. It asks for a better one.
func (w *watcher) mustHold(m *bus.Model) bool {
	needed := w.monitor.Needs()
	if w.using != nil && (needed == 0 || m.Failure != "" || w.using.Published != nil && w.using.Published.Grown >= needed) {
		w.heldSince = time.Time{}
		return false
	}
	w.follower.Want(needed)
	if w.heldSince.IsZero() {
		w.heldSince = time.Now()
	}
	return w.using == nil || w.using.Model.Forecast == nil || time.Since(w.heldSince) < longestHold
}

// observe scores a batch, and adds its alerts to those of the next commit.
func (w *watcher) observe(ctx context.Context, at bus.Anchor, batch bus.Traced) error {
	raised, err := w.monitor.Observe(ctx, at.Position, batch.Batch)
	if len(raised) == 0 {
		return err
	}
	for some := range slices.Chunk(raised, explainedAtOnce) {
		err := w.follower.Glance(func(v *replica.Version) error {
			explainer := *w.using.Model // once the follower has left a recipe, that one's last copy no longer changes
			if v.Recipe == w.Recipe {
				explainer.Replica = v.Model.Replica
			}
			alerts, err := monitor.Explain(ctx, &explainer, some)
			for _, alert := range alerts {
				alert.Model, alert.Time = w.model.Name, at.Time()
				w.Alerts = append(w.Alerts, alert)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// publish publishes the committed alerts.
func (w *watcher) publish(ctx context.Context) error {
	for len(w.Alerts) > 0 {
		count, fresh, err := w.outbox.Publish(ctx, w.Alerts)
		if err != nil {
			return err
		}
		for i := 0; i < count && fresh; i++ {
			if drift := w.Alerts[i].Drift; drift != nil {
				w.drifts.Add(ctx, 1, driftLabels(w.model, drift.Kind))
			} else {
				w.alerts.Add(ctx, 1, instrument.Model(w.model.Name))
			}
		}
		w.Alerts, w.unsaved = w.Alerts[count:], true
	}
	return nil
}

// upkeep checks that the journal and the stream are as they were left, and marks
// in the alert stream how far batches have been scored.
func (w *watcher) upkeep(ctx context.Context) error {
	w.upkeptAt = time.Now()
	err := w.repair(ctx, w.journal.Verify(ctx))
	if err == nil {
		err = w.stream.Verify(ctx, w.Reached)
	}
	if err == nil && w.unmarked && w.Reached.Stamp != 0 {
		err = w.outbox.Mark(ctx, w.Reached)
	}
	w.unmarked = w.unmarked && err != nil
	if errors.Is(err, bus.ErrFull) { // scoring needs no room until it raises an alert
		return nil
	}
	return err
}
