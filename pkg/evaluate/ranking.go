package evaluate

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// rank measures how well a score ranks the doomed states above the others.
func rank(ctx context.Context, traces []*episodeTrace, score func(state) float64, options Options) Ranking {
	cells := tabulate(traces, score)
	precision, auroc := areas(cells, slices.Repeat([]float64{1}, len(traces)))
	if math.IsNaN(auroc) {
		return Ranking{}
	}
	ranking := Ranking{AveragePrecision: &precision, AUROC: &auroc}
	if count(traces).FailedEpisodes > 1 {
		intervals := bootstrap(ctx, len(traces), options, func(copies []float64) []float64 {
			precision, auroc := areas(cells, copies)
			return []float64{precision, auroc}
		})
		ranking.AveragePrecisionInterval, ranking.AUROCInterval = intervals[0], intervals[1]
	}
	return ranking
}

// A cell counts one episode's states at one level of a score.
type cell struct {
	level, episode int32
	doomed, others float64
}

// tabulate returns the cells from the highest level down.
//
// Each score that a doomed state has is a level, and so is each gap between
// them, since neither area depends on the order within a gap. That leaves far
// fewer cells than states, which is what makes a thousand resamples cheap.
func tabulate(traces []*episodeTrace, score func(state) float64) []cell {
	var marks []float64
	for _, t := range traces {
		for s := range t.seen() {
			if s.doomed() {
				marks = append(marks, score(s))
			}
		}
	}
	slices.Sort(marks)
	marks = slices.Compact(marks)

	var cells []cell
	places := map[int32]int{} // of the current episode's levels in cells
	for i, t := range traces {
		clear(places)
		for s := range t.seen() {
			below, tied := slices.BinarySearch(marks, score(s))
			level := int32(2*below) + int32(indicator(tied))
			if _, seen := places[level]; !seen {
				places[level], cells = len(cells), append(cells, cell{level: level, episode: int32(i)})
			}
			c := &cells[places[level]]
			c.doomed += indicator(s.doomed())
			c.others += indicator(!s.doomed())
		}
	}
	slices.SortFunc(cells, func(a, b cell) int { return cmp.Compare(b.level, a.level) })
	return cells
}

// areas returns the average precision and the AUROC where each episode counts
// copies[episode] times. Tied states are passed together, as scikit-learn does.
// Both are NaN unless there are states of both kinds.
func areas(cells []cell, copies []float64) (precision, auroc float64) {
	var doomed, others float64
	for i := 0; i < len(cells); {
		var tiedDoomed, tiedOthers float64
		for level := cells[i].level; i < len(cells) && cells[i].level == level; i++ {
			tiedDoomed += copies[cells[i].episode] * cells[i].doomed
			tiedOthers += copies[cells[i].episode] * cells[i].others
		}
		auroc += tiedOthers * (doomed + tiedDoomed/2)
		doomed, others = doomed+tiedDoomed, others+tiedOthers
		if tiedDoomed > 0 {
			precision += tiedDoomed * doomed / (doomed + others)
		}
	}
	if doomed == 0 || others == 0 {
		return math.NaN(), math.NaN()
	}
	return precision / doomed, auroc / (doomed * others)
}
