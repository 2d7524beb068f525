package forecast

import (
	"cmp"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
)

type scoredState struct {
	risk, weight float64
	failed       bool
}

// scoresOf sorts the states and scores them. It returns nil unless both outcomes are among them.
func scoresOf(states []scoredState) *api.ForecastScores {
	const surest = 1e-4 // bounds one state's log loss
	slices.SortFunc(states, func(a, b scoredState) int { return cmp.Compare(b.risk, a.risk) })
	var s api.ForecastScores
	var failed, survived float64
	for i := 0; i < len(states); {
		var tiedFailed, tiedSurvived float64
		risk := states[i].risk
		for ; i < len(states) && states[i].risk == risk; i++ {
			if states[i].failed {
				tiedFailed += states[i].weight
			} else {
				tiedSurvived += states[i].weight
			}
		}
		s.AUROC += tiedSurvived * (failed + tiedFailed/2)
		failed, survived = failed+tiedFailed, survived+tiedSurvived
		s.AveragePrecision += tiedFailed * failed / (failed + survived)
		risk = min(max(risk, surest), 1-surest)
		s.LogLoss -= tiedFailed*math.Log(risk) + tiedSurvived*math.Log1p(-risk)
	}
	if failed == 0 || survived == 0 {
		return nil
	}
	return &api.ForecastScores{
		AveragePrecision: s.AveragePrecision / failed,
		AUROC:            s.AUROC / (failed * survived),
		LogLoss:          s.LogLoss / (failed + survived),
		BaseRate:         failed / (failed + survived),
	}
}
