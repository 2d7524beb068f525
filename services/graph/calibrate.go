package graph

import (
	"context"
	"errors"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
)

// Scoring a sample of episodes for the alert threshold costs several times as
// much as building the graph. So a model that nobody monitors is built without,
// and answers. The same generation is then built again beside it, with the
// scores, and takes its place. A monitored batch waits for that.
const (
	// That starts once the stream has been quiet for a moment, or after a longer one regardless.
	calibrateWhenQuiet = 500 * time.Millisecond
	calibrateAfter     = 30 * time.Second
)

// calibratesAtOnce reports whether a successor needs its threshold from the start.
func (w *writer) calibratesAtOnce() bool { return w.holding || w.model.Summary().Monitored > 0 }

// tendCalibration starts the calibration if it is due, and reports whether it soon will be.
func (w *writer) tendCalibration(ctx context.Context, m *bus.Model) (soon bool) {
	quiet := min(w.quiet(m), time.Since(w.adoptedAt))
	switch {
	case !w.Uncalibrated:
		return false
	case w.holding:
	case w.model.Graph().Len() == 0:
		w.adoptedAt = time.Now()
		return false
	case quiet < calibrateWhenQuiet && time.Since(w.adoptedAt) < w.patience(calibrateAfter):
		return true
	}
	record := m.Record
	record.Settings.Settings, record.From = w.model.Settings(), w.From
	w.start(ctx, m, &rebuild{record: record, calibrate: true, twin: true})
	return false
}

// finishCalibration puts the twin in the model's place. Both have learned the same log, so their graphs are equal.
func (w *writer) finishCalibration(ctx context.Context, twin generation, err error) error {
	if err == nil && (twin.model.Outgrown() || twin.model.Epsilon != w.model.Epsilon || twin.model.Graph().Len() != w.model.Graph().Len()) {
		err = errors.New("the stream no longer gives the same graph")
	}
	if err != nil {
		w.log.Warn("alerts have no threshold from the training log until the next rebuild", "error", err)
		w.Uncalibrated = false
		return w.commit(ctx, journal.Change)
	}
	twin.Generation = w.Generation
	twin.model.Inherit(w.model)
	w.adopt(twin)
	return w.commit(ctx, journal.Reset)
}
