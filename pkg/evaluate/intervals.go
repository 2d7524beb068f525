package evaluate

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/kernel/parallel"
)

const (
	resamples = 1000
	// deviations is the number of standard errors that a 95% interval spans to either side.
	deviations = 1.959964
)

// bootstrap returns the percentile interval of each of measure's figures over
// resamples of whole episodes. measure is told how many copies of each episode
// were drawn, and gives NaN for a figure that they leave undefined. The
// intervals mean nothing if the context has ended.
func bootstrap(ctx context.Context, episodes int, options Options, measure func(copies []float64) []float64) []*Interval {
	figures := make([][]float64, resamples)
	parallel.For(resamples, 16, func(i int) {
		if i > 0 && ctx.Err() != nil {
			return
		}
		random, copies := options.random(forResamples+uint64(i)), make([]float64, episodes)
		for range episodes {
			copies[random.IntN(episodes)]++
		}
		figures[i] = measure(copies)
	})
	intervals := make([]*Interval, len(figures[0]))
	for j := range intervals {
		var values []float64
		for _, row := range figures {
			if row != nil && !math.IsNaN(row[j]) {
				values = append(values, row[j])
			}
		}
		slices.Sort(values)
		if len(values) > 0 {
			intervals[j] = &Interval{quantile(values, 0.025), quantile(values, 0.975)}
		}
	}
	return intervals
}

func quantile(sorted []float64, p float64) float64 {
	return stat.Quantile(p, stat.Empirical, sorted, nil)
}

// ShareOf returns a share with its Wilson interval, or nil out of nothing.
func ShareOf(count, of int) *Share {
	if of == 0 {
		return nil
	}
	const z = deviations
	k, n := float64(count), float64(of)
	centre, half := (k+z*z/2)/(n+z*z), z*math.Sqrt(k*(n-k)/n+z*z/4)/(n+z*z)
	return &Share{k / n, count, of, Interval{min(max(centre-half, 0), k/n), max(min(centre+half, 1), k/n)}}
}
