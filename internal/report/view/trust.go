package view

import (
	"context"
	"errors"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/evaluate"
)

// trustedSteps bounds the latest episodes that are scored, or that a second model is built from.
const trustedSteps = 2_000_000

// Trust says how well the forecast does on episodes that the scoring model has not learned.
type Trust struct {
	// Report is nil where there is a Reason for having none.
	Report *evaluate.Report `json:"report"`
	Reason string           `json:"reason,omitempty"`
	// Split says that a second model was scored, built with the same settings
	// from only a part of the learned episodes. Otherwise it was the model itself.
	Split bool `json:"split"`
	// Episodes is how many were drawn on, and Older how many before those were not. Copies were set aside, as repeating another.
	Episodes int `json:"episodes"`
	Older    int `json:"older_episodes"`
	Copies   int `json:"copies"`
}

// Trust gives what `brink evaluate` would for the same logs. It scores the model on the episodes that were
// only monitored, if those hold a failure, and otherwise splits the learned ones. It holds the model meanwhile.
func (s Subject) Trust(ctx context.Context, lead int) (Trust, error) {
	options := evaluate.Options{Seed: s.Schema.Settings().Seed, Lead: lead}
	learned := where(s.Episodes, func(e ledger.Episode) bool { return e.Mode.Learns() })
	if monitored := where(s.Episodes, func(e ledger.Episode) bool { return !e.Mode.Learns() }); len(monitored) > 0 {
		trust, held := s.latestOf(monitored)
		err := s.Read(func(m *engine.Explainer) (err error) {
			trust.Report, err = evaluate.Unseen(ctx, m, s.logOf(learned), held, options)
			return err
		})
		if !errors.Is(err, evaluate.ErrTooFewEpisodes) && (err != nil || trust.Report.HeldOut.FailedEpisodes > 0) {
			return trust.orReason(err)
		}
	}
	trust, log := s.latestOf(learned)
	report, err := evaluate.Split(ctx, s.Schema.Settings(), log, options)
	trust.Split, trust.Report = true, report
	return trust.orReason(err)
}

// latestOf returns the log of the last episodes that it takes to have trustedSteps.
func (s Subject) latestOf(episodes []ledger.Episode) (Trust, episode.Source) {
	first := len(episodes)
	for steps := int64(0); first > 0 && steps < trustedSteps; first-- {
		steps += episodes[first-1].Steps
	}
	return Trust{Episodes: len(episodes) - first, Older: first}, s.logOf(episodes[first:])
}

// logOf returns the batches from the first of some episodes on that are learned if those are, and otherwise only monitored.
func (s Subject) logOf(episodes []ledger.Episode) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		if len(episodes) == 0 {
			return nil
		}
		return s.Holding(episodes)(func(position uint64, batch *episode.Batch) error {
			if position < episodes[0].Positions[0] || batch.Mode.Learns() != episodes[0].Mode.Learns() {
				return nil
			}
			return each(position, batch)
		})
	}
}

func (t Trust) orReason(err error) (Trust, error) {
	if errors.Is(err, evaluate.ErrNoFailure) || errors.Is(err, evaluate.ErrTooFewEpisodes) {
		t.Reason, err = err.Error(), nil
	}
	if t.Report != nil {
		t.Copies = t.Report.Copies
	}
	return t, err
}
