package view

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	groupedEpisodes = 600 // at most, evenly chosen
	signatureSteps  = 8   // explained in each
	listedFeatures  = 6
	listedExamples  = 5
)

// Modes groups fatal episodes by what pushed them to their end.
type Modes struct {
	Modes []Mode `json:"modes"` // the largest first
	Fatal int    `json:"fatal_episodes"`
	// Examined is how many of them were looked at, and Undirected how many of those had no direction to be grouped by.
	Examined   int `json:"examined"`
	Undirected int `json:"undirected"`
	Horizon    int `json:"horizon"`
}

// A Mode is a group of fatal episodes with a like direction of risk in the last horizon of steps.
type Mode struct {
	Episodes int            `json:"episodes"`
	Share    float64        `json:"share"` // of those examined
	Features []Weight       `json:"top_features"`
	Steps    int64          `json:"median_steps"`
	Agents   map[string]int `json:"agents"`   // episodes of each
	Examples []Ref          `json:"examples"` // the most typical first
	Members  []int64        `json:"ordinals"`
}

// A Weight is a feature's part in a mean direction, with its median in the final states.
type Weight struct {
	Name       string  `json:"name"`
	Weight     float32 `json:"weight"`
	Actionable bool    `json:"actionable"`
	Final      float32 `json:"final_value"`
}

// An ending is how a fatal episode came to its end.
type ending struct {
	ledger.Episode
	direction []float64 // of length 1
	final     []float32
}

// FailureModes groups the fatal episodes.
func (s Subject) FailureModes(ctx context.Context) (Modes, error) {
	fatal := where(s.Episodes, isFatal)
	examined := spread(fatal, groupedEpisodes)
	endings, err := s.endings(ctx, examined)
	if err != nil {
		return Modes{}, err
	}
	result := Modes{[]Mode{}, len(fatal), len(examined), len(examined) - len(endings), s.Schema.Settings().Horizon}
	directions := make([][]float64, len(endings))
	for i, e := range endings {
		directions[i] = e.direction
	}
	for _, group := range cluster(directions) {
		members := make([]ending, len(group))
		for i, k := range group {
			members[i] = endings[k]
		}
		mode := s.describe(members)
		mode.Share = float64(len(group)) / float64(len(examined))
		result.Modes = append(result.Modes, mode)
	}
	slices.SortStableFunc(result.Modes, func(a, b Mode) int { return cmp.Compare(b.Episodes, a.Episodes) })
	return result, nil
}

// endings leaves out the episodes that have no direction before their end.
func (s Subject) endings(ctx context.Context, episodes []ledger.Episode) ([]ending, error) {
	excerpts := make([]*excerpt, len(episodes))
	for i, e := range episodes {
		from := max(e.FirstStep, e.LastStep-int64(s.Schema.Settings().Horizon))
		excerpts[i] = &excerpt{Episode: e, steps: stepsBetween(from, e.LastStep, signatureSteps)}
	}
	if err := s.gather(ctx, excerpts); err != nil {
		return nil, err
	}
	if err := s.explainRisk(ctx, excerpts); err != nil {
		return nil, err
	}
	var endings []ending
	for _, e := range excerpts {
		sum := make([]float64, len(s.Schema.Features()))
		if addDirections(sum, e.explanations); unit(sum) {
			endings = append(endings, ending{e.Episode, sum, s.Schema.Extend(e.rows()).Row(len(e.states) - 1)})
		}
	}
	return endings, nil
}

// addDirections adds each direction in proportion to its risk: where nothing threatens, a direction says little.
func addDirections(sum []float64, explanations []api.Explanation) {
	for _, e := range explanations {
		if e.Direction != nil && e.Risk != nil {
			floats.AddScaled(sum, *e.Risk, e.Direction)
		}
	}
}

func (s Subject) describe(members []ending) Mode {
	mode, centre := Mode{Episodes: len(members), Agents: map[string]int{}}, make([]float64, len(s.Schema.Features()))
	for _, e := range members {
		floats.Add(centre, e.direction)
		mode.Agents[e.Agent]++
		mode.Members = append(mode.Members, e.Ordinal)
	}
	mode.Steps, mode.Features = median(members, func(e ending) int64 { return e.Steps }), s.topWeights(centre)
	for i, w := range mode.Features {
		f := slices.Index(s.Schema.Features(), w.Name)
		mode.Features[i].Final = median(members, func(e ending) float32 { return e.final[f] })
	}
	slices.SortStableFunc(members, func(a, b ending) int {
		return cmp.Compare(floats.Dot(b.direction, centre), floats.Dot(a.direction, centre))
	})
	for _, e := range members[:min(listedExamples, len(members))] {
		mode.Examples = append(mode.Examples, refTo(e.Episode))
	}
	return mode
}

// topWeights returns the weightiest features of a direction, over the largest of them.
func (s Subject) topWeights(direction []float64) []Weight {
	weights, largest := []Weight{}, floats.Norm(direction, math.Inf(1))
	for f, name := range s.Schema.Features() {
		if direction[f] != 0 {
			weights = append(weights, Weight{Name: name, Weight: round(direction[f]/largest, 3), Actionable: slices.Contains(s.Schema.Settings().Actionable, name)})
		}
	}
	slices.SortStableFunc(weights, func(a, b Weight) int { return cmp.Compare(b.Weight*b.Weight, a.Weight*a.Weight) })
	return weights[:min(listedFeatures, len(weights))]
}

// median returns the upper median of a value of items, of which there must be one.
func median[T any, V cmp.Ordered](items []T, value func(T) V) V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
