package evaluate

import (
	"math"
	"slices"
	"sort"
)

// binEdges are close together near 0, where most states are.
var binEdges = []float64{0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1}

// calibrate returns the bins of risk that hold a state.
func calibrate(traces []*episodeTrace) []Bin {
	bins := make([]Bin, len(binEdges)-1)
	for _, t := range traces {
		visited := make([]bool, len(bins))
		for s := range t.seen() {
			if !s.known {
				continue
			}
			i := sort.Search(len(bins)-1, func(i int) bool { return s.risk < binEdges[i+1] })
			bin := &bins[i]
			bin.States++
			bin.MeanRisk += s.risk
			bin.Observed += indicator(s.doomed())
			if !visited[i] {
				visited[i] = true
				bin.Episodes++
			}
		}
	}
	for i := range bins {
		bin := &bins[i]
		bin.From, bin.To = binEdges[i], binEdges[i+1]
		bin.MeanRisk /= float64(bin.States)
		bin.Observed /= float64(bin.States)
	}
	return slices.DeleteFunc(bins, func(b Bin) bool { return b.States == 0 })
}

// logLoss returns the mean negative log likelihood of the seen outcomes, and that
// of a constant risk at their rate. Both are nil where no state has a risk.
func logLoss(traces []*episodeTrace) (ofForecast, ofConstant *float64) {
	var sum, doomed, states float64
	for _, t := range traces {
		for s := range t.seen() {
			if s.known {
				sum += crossEntropy(indicator(s.doomed()), s.risk)
				doomed += indicator(s.doomed())
				states++
			}
		}
	}
	if states == 0 {
		return nil, nil
	}
	return new(sum / states), new(crossEntropy(doomed/states, doomed/states))
}

func crossEntropy(observed, risk float64) float64 {
	// Without a margin, one wrong certainty would make the loss infinite.
	const margin = 1e-6
	risk = min(max(risk, margin), 1-margin)
	return -observed*math.Log(risk) - (1-observed)*math.Log1p(-risk)
}
