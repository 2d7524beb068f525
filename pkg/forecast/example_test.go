package forecast_test

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// A motor's heat wanders, and it burns out above 90 degrees. Its hum tells nothing.
func Example() {
	ctx, rng := context.Background(), rand.New(rand.NewPCG(1, 1))
	settings := spec.Settings{Features: []string{"heat", "hum"}, Horizon: 10}
	log := &episode.Batch{Producer: "bench", Sequence: 1}
	for i := range 100 {
		run := episode.Segment{Episode: fmt.Sprint(i), States: episode.Rows{Width: 2}, End: episode.Truncated}
		for heat := 40 + 45*rng.Float64(); run.Steps() < 50 && run.End != episode.Fatal; heat += 2 * rng.NormFloat64() {
			run.States.Values = append(run.States.Values, float32(heat), rng.Float32())
			if heat > 90 {
				run.End = episode.Fatal
			}
		}
		log.Segments = append(log.Segments, run)
	}
	schema, _ := spec.Compile(settings)
	episodes, _ := dataset.ReadAll(ctx, schema, episode.Batches(log), dataset.Options{})

	f, _ := forecast.Fit(ctx, settings, episodes, forecast.Options{})
	states := forecast.States{Rows: episode.Rows{Width: 2, Values: []float32{50, 0.5, 83, 0.5, 50, 400}}}
	explanations, _ := f.Explain(ctx, states, forecast.ExplainOptions{})
	fmt.Println(explanations[0].Verdict)
	fmt.Println(explanations[1].Verdict, "by", explanations[1].TopFeatures[0].Name)
	fmt.Println(explanations[2].Verdict)
	// Output:
	// low
	// raised by heat
	// unfamiliar
}
