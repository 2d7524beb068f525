package view

import (
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/episode"
)

// Joined returns a learned log followed by one that is only monitored. The
// second keeps its own episodes even where it is the same file.
func Joined(learned, monitored episode.Source) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		var last uint64
		err := learned(func(position uint64, batch *episode.Batch) error {
			last = position
			return each(position, batch)
		})
		if err != nil {
			return err
		}
		return monitored(func(position uint64, batch *episode.Batch) error {
			apart := *batch
			apart.Producer, apart.Mode = batch.Producer+"-explained", episode.Monitor
			return each(last+position, &apart)
		})
	}
}

// OfLog returns the subject of a model that no longer changes. The log starts with all that the model has learned.
func OfLog(m *engine.Explainer, log episode.Source) (Subject, error) {
	episodes := ledger.New()
	err := log(func(position uint64, batch *episode.Batch) error {
		episodes.Admit(position, batch)
		return nil
	})
	return Subject{
		Schema: m.Schema(), Episodes: episodes.Episodes(),
		Holding: func([]ledger.Episode) episode.Source { return log },
		Read:    func(use func(*engine.Explainer) error) error { return use(m) },
	}, err
}
