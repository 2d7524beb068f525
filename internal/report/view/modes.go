package view

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/evaluate"
	"github.com/brink-rl/brink/pkg/spec"
)

const (
	groupedEpisodes = 600 // at most, evenly chosen
	signatureSteps  = 8   // explained before each failure
	listedFeatures  = 6
	listedExamples  = 5
)

// Modes groups failures by their cause, and then by what pushed them there.
type Modes struct {
	Modes []Mode `json:"modes"` // the largest first
	Fatal int    `json:"fatal_episodes"`
	// Examined counts the failures that were looked at: the first of each cause in an episode. Undirected
	// counts those of them that had no direction to be grouped by. Sampled says that there were more episodes to look at.
	Examined   int  `json:"examined"`
	Undirected int  `json:"undirected"`
	Sampled    bool `json:"sampled"`
	Horizon    int  `json:"horizon"`
}

// A Mode is a group of failures of one cause, with a like direction of risk in the horizon before them.
type Mode struct {
	Cause    string  `json:"cause"`
	Episodes int     `json:"episodes"`
	Share    float64 `json:"share"` // of the examined failures
	// ShareInterval is set where those are a sample.
	ShareInterval *evaluate.Interval `json:"share_interval,omitempty"`
	Features      []Weight           `json:"top_features"`
	Steps         int64              `json:"median_steps"` // before the failure
	Agents        map[string]int     `json:"agents"`       // episodes of each
	Examples      []Ref              `json:"examples"`     // the most typical first
	Members       []int64            `json:"ordinals"`
}

// A Weight is a feature's part in a mean direction, with its median at the failures.
type Weight struct {
	Name       string  `json:"name"`
	Weight     float32 `json:"weight"`
	Actionable bool    `json:"actionable"`
	Final      float32 `json:"final_value"`
}

// An ending is how an episode came to a failure.
type ending struct {
	ledger.Episode
	step      int64     // of the failure
	direction []float64 // of length 1, or nil
	final     []float32
}

// FailureModes groups the failures. No group has two causes.
func (s Subject) FailureModes(ctx context.Context) (Modes, error) {
	settings, candidates := s.Schema.Settings(), where(s.Episodes, isFatal)
	result := Modes{Modes: []Mode{}, Fatal: len(candidates), Horizon: settings.Horizon}
	if len(settings.RiskyRules()) > 0 { // a state that matches one may be in any episode
		candidates = s.Episodes
	}
	result.Sampled = len(candidates) > groupedEpisodes
	byCause, err := s.endings(ctx, spread(candidates, groupedEpisodes))
	if err != nil {
		return Modes{}, err
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		all := len(byCause[cause])
		endings := slices.DeleteFunc(byCause[cause], func(e ending) bool { return e.direction == nil })
		slices.SortFunc(endings, func(a, b ending) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
		result.Examined += all
		result.Undirected += all - len(endings)
		directions := make([][]float64, len(endings))
		for i, e := range endings {
			directions[i] = e.direction
		}
		for _, group := range cluster(ctx, directions) {
			members := make([]ending, len(group))
			for i, k := range group {
				members[i] = endings[k]
			}
			result.Modes = append(result.Modes, s.describe(cause, members))
		}
	}
	for i, mode := range result.Modes {
		share := evaluate.ShareOf(mode.Episodes, result.Examined)
		result.Modes[i].Share = share.Rate
		if result.Sampled {
			result.Modes[i].ShareInterval = &share.Interval
		}
	}
	slices.SortStableFunc(result.Modes, func(a, b Mode) int { return cmp.Compare(b.Episodes, a.Episodes) })
	return result, ctx.Err()
}

// endings returns, by cause, each episode's first failure of that cause.
func (s Subject) endings(ctx context.Context, episodes []ledger.Episode) (map[string][]ending, error) {
	type key struct {
		ordinal int64
		cause   string
	}
	found, byCause := map[key]bool{}, map[string][]ending{}
	err := s.read(ctx, episodes, func(e *dataset.Episode) error {
		for _, failure := range e.Failures {
			if found[key{e.Ordinal, failure.Cause}] {
				continue
			}
			found[key{e.Ordinal, failure.Cause}] = true
			direction, err := s.signature(ctx, e, failure)
			if err != nil {
				return err
			}
			recorded, _ := s.Episode(e.Ordinal)
			final := slices.Clone(s.Schema.Extend(e.States.Slice(failure.At, failure.At+1)).Values)
			byCause[failure.Cause] = append(byCause[failure.Cause], ending{recorded, e.FirstStep + int64(failure.At), direction, final})
		}
		return nil
	})
	return byCause, err
}

// signature returns the mean direction of its cause in the horizon before a failure, at length 1, or nil where there is none.
func (s Subject) signature(ctx context.Context, e *dataset.Episode, failure spec.Failure) ([]float64, error) {
	var indices []int
	for _, i := range stepsBetween(int64(max(failure.At-s.Schema.Settings().Horizon, 0)), int64(failure.At), signatureSteps) {
		indices = append(indices, int(i))
	}
	explanations, err := s.explain(ctx, s.statesAt(e, indices), ofRisk, directionOnly)
	sum := make([]float64, len(s.Schema.Features()))
	for _, explanation := range explanations {
		if own, several := explanation.DirectionByCause[failure.Cause]; several {
			explanation.Direction, explanation.Risk = own, new(explanation.RiskByCause[failure.Cause])
		}
		addDirection(sum, explanation)
	}
	if !unit(sum) {
		return nil, err
	}
	return sum, err
}

// addDirection adds a direction in proportion to its risk: where nothing threatens, a direction says little.
func addDirection(sum []float64, e api.Explanation) {
	if e.Direction != nil && e.Risk != nil {
		floats.AddScaled(sum, *e.Risk, e.Direction)
	}
}

func (s Subject) describe(cause string, members []ending) Mode {
	mode, centre := Mode{Cause: cause, Episodes: len(members), Agents: map[string]int{}}, make([]float64, len(s.Schema.Features()))
	for _, e := range members {
		floats.Add(centre, e.direction)
		mode.Agents[e.Agent]++
		mode.Members = append(mode.Members, e.Ordinal)
	}
	mode.Steps, mode.Features = median(members, func(e ending) int64 { return e.step - e.FirstStep }), s.topWeights(centre)
	for i, w := range mode.Features {
		f := slices.Index(s.Schema.Features(), w.Name)
		mode.Features[i].Final = median(members, func(e ending) float32 { return e.final[f] })
	}
	slices.SortStableFunc(members, func(a, b ending) int {
		return cmp.Compare(floats.Dot(b.direction, centre), floats.Dot(a.direction, centre))
	})
	for _, e := range members[:min(listedExamples, len(members))] {
		mode.Examples = append(mode.Examples, Ref{e.Ordinal, e.Name, e.Agent, e.step})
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
