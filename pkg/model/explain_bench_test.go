//go:build datasets

package model_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/model"
)

func openDataSets(b *testing.B, names ...string) *logfile.Log {
	for i, name := range names {
		names[i] = filepath.Join(os.Getenv("BRINK_DATA_SETS"), name+".npz")
	}
	log := must(logfile.Open(b.Context(), names, logfile.Options{}))
	b.Cleanup(func() { log.Close() })
	return log
}

// BenchmarkExplain gives default explanations for every state of three agents, on all cores.
func BenchmarkExplain(b *testing.B) {
	for _, task := range []string{"bipedal", "lunar"} {
		b.Run(task, func(b *testing.B) {
			train := openDataSets(b, task+"_train")
			m := must(model.Build(b.Context(), model.Settings{Features: train.Features()}, train.Source(), model.BuildOptions{}))
			states := episode.Rows{Width: len(train.Features())}
			err := openDataSets(b, task+"_bad", task+"_better", task+"_good").Source()(func(_ uint64, batch *episode.Batch) error {
				for _, s := range batch.Segments {
					states.Values = append(states.Values, s.States.Slice(0, s.Steps()).Values...)
				}
				return nil
			})
			if err != nil {
				b.Fatal(err)
			}
			must(m.Explain(states.Slice(0, 1), model.Query{})) // the first query takes the survey
			for b.Loop() {
				must(m.Explain(states, model.Query{}))
			}
			b.ReportMetric(float64(b.N*states.Len())/b.Elapsed().Seconds(), "states/s")
		})
	}
}
