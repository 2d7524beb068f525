package model_test

import (
	"context"
	"fmt"

	"github.com/brink-rl/brink/internal/testkit/drift"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/evaluate"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/model"
)

var _ evaluate.Model = (*model.Model)(nil)

func Example() {
	// In this log an episode fails when x reaches 1.
	log := episode.Batches(drift.Batches(episode.Batch{Producer: "worker"}, drift.Episodes(1, 300), 1000)...)
	ctx := context.Background()
	m, _ := model.Build(ctx, model.Settings{Features: []string{"x", "y"}}, log)
	state := episode.Rows{Width: 2, Values: []float32{0.95, 0}}
	answers, _ := m.Explain(ctx, forecast.States{Rows: state}, model.Query{})
	fmt.Println(answers[0].Verdict, answers[0].TopFeatures[0].Name)
	// Output: high x
}
