package view

import (
	"math"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/episode"
)

// All returns the whole log.
func (between Between) All() episode.Source { return between(1, math.MaxUint64) }

// Joined returns a learned log, which ends at a position, followed by one that is
// only monitored. The second keeps its own episodes even where it is the same file.
func Joined(learned Between, last uint64, monitored Between) Between {
	return func(from, through uint64) episode.Source {
		return func(each func(uint64, *episode.Batch) error) error {
			if err := learned(from, through)(each); err != nil || through <= last {
				return err
			}
			return monitored(max(from, last)-last, through-last)(func(position uint64, batch *episode.Batch) error {
				apart := *batch
				apart.Producer, apart.Mode = batch.Producer+"-explained", episode.Monitor
				return each(last+position, &apart)
			})
		}
	}
}

// OfLog returns the subject of a model that no longer changes. The log starts with all that the model has learned.
func OfLog(m *engine.Explainer, log Between) (Subject, error) {
	episodes := ledger.New()
	err := log.All()(func(position uint64, batch *episode.Batch) error {
		episodes.Admit(position, batch)
		return nil
	})
	return Subject{
		Schema: m.Schema(), Episodes: episodes.Episodes(), Holding: log.Holding,
		Read: func(use func(*engine.Explainer) error) error { return use(m) },
	}, err
}
