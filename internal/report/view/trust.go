package view

import (
	"context"
	"errors"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/evaluate"
)

const (
	// A second model is built from the latest episodes with so many steps, and scores about so many states.
	splitSteps   = 2_000_000
	scoredStates = 50_000
)

// Trust says how well the forecast does on episodes that the scoring model has not learned.
type Trust struct {
	// Report is nil where there is a Reason for having none.
	Report *evaluate.Report `json:"report"`
	Reason string           `json:"reason,omitempty"`
	// Split says that a second model was scored, built with the same settings
	// from only a part of the episodes. Otherwise it was the model itself.
	Split bool `json:"split"`
	// Episodes is how many were drawn on. Copies of them were set aside, as repeating another.
	Episodes int `json:"episodes"`
	Copies   int `json:"copies"`
}

// Trust evaluates the forecast. The model itself is scored, on the episodes
// that it has not learned, if it may be held for that long and they include a
// failure. Otherwise a second model is built without the episodes that it is scored on.
func (s Subject) Trust(ctx context.Context, hold bool) (Trust, error) {
	trust, options := Trust{Episodes: len(s.Episodes)}, evaluate.Options{MaxStates: scoredStates}
	if hold && slices.ContainsFunc(s.Episodes, func(e ledger.Episode) bool { return !e.Mode.Learns() }) {
		log := s.Holding(s.Episodes)
		copies, monitored, err := s.copies(ctx, log)
		if err != nil {
			return trust, err
		}
		trust.Copies = len(copies)
		unseen := dataset.Select(ctx, s.Schema, log, func(ordinal int64) bool { return monitored[ordinal] && !copies[ordinal] })
		err = s.Read(func(m *engine.Explainer) (err error) {
			trust.Report, err = evaluate.Score(ctx, m, unseen, options)
			return err
		})
		if !errors.Is(err, evaluate.ErrTooFewEpisodes) && (err != nil || trust.Report.HeldOut.FailedEpisodes > 0) {
			return trust.orReason(err)
		}
	}

	recent := latest(s.Episodes, splitSteps)
	log := s.Holding(recent)
	if len(recent) < len(s.Episodes) {
		log = from(log, recent[0].Positions[0])
	}
	copies, _, err := s.copies(ctx, log)
	if err != nil {
		return trust, err
	}
	trust = Trust{Split: true, Episodes: len(recent), Copies: len(copies)}
	distinct := dataset.Select(ctx, s.Schema, log, func(ordinal int64) bool { return !copies[ordinal] })
	trust.Report, err = evaluate.Split(ctx, s.Schema.Settings(), distinct, options)
	return trust.orReason(err)
}

func (t Trust) orReason(err error) (Trust, error) {
	if errors.Is(err, evaluate.ErrNoFailure) || errors.Is(err, evaluate.ErrTooFewEpisodes) {
		t.Reason, err = err.Error(), nil
	}
	return t, err
}

// latest returns the last episodes that it takes to have the given number of steps.
func latest(episodes []ledger.Episode, steps int64) []ledger.Episode {
	first := len(episodes)
	for ; first > 0 && steps > 0; first-- {
		steps -= episodes[first-1].Steps
	}
	return episodes[first:]
}
