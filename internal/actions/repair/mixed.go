package repair

import (
	"math"

	"gonum.org/v1/gonum/stat"
)

// mixesPolicies reports whether the episodes seem to come from several policies, given the held-out lifts.
//
// Without logged probabilities, a residual is taken from the mean of all the episodes. If they
// have different policies, it tells which one played, and the better one's habits pass for a gain.
// Under one policy the lifts are chance, and sum to no more in an episode than chance would. Under
// several, an episode's lifts lean one way throughout, and in a training run so do its neighbours'.
func (p *problem) mixesPolicies(lifts []float64) bool {
	const standardErrors, mostExcess = 4, 1
	if p.logged() {
		return false
	}
	var leanings, excesses []float64
	for _, t := range p.trials {
		var sum, squares float64
		for _, lift := range lifts[t.first:t.last] {
			sum, squares = sum+lift, squares+lift*lift
		}
		if squares > 0 {
			leanings, excesses = append(leanings, sum/math.Sqrt(squares)), append(excesses, sum*sum/squares-1)
		}
	}
	count := float64(len(leanings))
	if count < minEpisodes {
		return false
	}
	excess, deviation := stat.MeanStdDev(excesses, nil)
	isPersistent := excess > mostExcess && excess > standardErrors*deviation/math.Sqrt(count)
	return isPersistent || stat.Correlation(leanings[1:], leanings[:len(leanings)-1], nil) > standardErrors/math.Sqrt(count)
}
