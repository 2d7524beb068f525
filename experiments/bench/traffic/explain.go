package main

import (
	"context"
	"runtime"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

// explain builds a model with the default settings, weighs it, and times whole explanations.
func explain(ctx context.Context, log *logfile.Log, states episode.Rows) (figures, error) {
	before := liveBytes()
	m, err := engine.Analyze(ctx, spec.Settings{Features: log.Features()}, log.Source(), engine.BuildOptions{Strict: true})
	if err != nil {
		return nil, err
	}
	started := time.Now()
	if _, err := m.Explain(ctx, forecast.States{Rows: states}, spec.Query{}); err != nil {
		return nil, err
	}
	rate := float64(states.Len()) / time.Since(started).Seconds()
	held := liveBytes() - before
	summary := m.Summary()
	return figures{"rate": rate, "epsilon": summary.Epsilon, "nodes": float64(summary.Nodes), "bytes": held}, nil
}

func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
