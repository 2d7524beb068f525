package tune

import (
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
)

// patience is how many generations in a row must score alike before a restart.
const patience = 10

// A Result is what a search has found so far. Scores are as the command gave them.
type Result struct {
	Best  []float64 `json:"best"`
	Value float64   `json:"value"` // the score of Best

	// Mean is the centre of the generation whose samples scored best on average.
	// Where scores are noisy it is a better answer than Best, which was lucky.
	Mean      []float64 `json:"mean"`
	MeanValue float64   `json:"mean_value"` // that average

	Evaluations int `json:"evaluations"`
	Generations int `json:"generations"`
	Restarts    int `json:"restarts"`
}

// A search hands out one point at a time. Each generation tries the
// distribution's centre, which is usually better than any sample, and then the
// samples. These depend only on the seed, the generation and the optimiser, so
// the exported fields are enough to resume after any evaluation.
type search struct {
	Settings  Settings  `json:"settings"`
	Optimizer optimizer `json:"optimizer"`
	Result    Result    `json:"result"`
	Scores    []float64 `json:"scores"` // of the current generation so far
	Flat      int       `json:"flat"`   // generations in a row whose scores were alike

	points [][]float64 // of the current generation; nil until they are drawn
}

func newSearch(settings Settings) (*search, error) {
	settings, err := settings.resolve()
	if err != nil {
		return nil, err
	}
	optimizer, err := settings.newOptimizer()
	return &search{Settings: settings, Optimizer: optimizer}, err
}

// next returns the point to score.
func (s *search) next() []float64 {
	if s.points == nil {
		s.draw()
	}
	return s.points[len(s.Scores)]
}

func (s *search) draw() {
	rng := rand.New(rand.NewPCG(s.Settings.Seed, uint64(s.Result.Generations)))
	s.points = append([][]float64{s.Optimizer.Distribution().Mean}, s.Optimizer.Ask(rng)...)
}

// record takes the score of the point that next returned.
func (s *search) record(score float64) {
	r := &s.Result
	if r.Evaluations == 0 || s.better(score, r.Value) {
		r.Best, r.Value = s.next(), score
	}
	if r.Evaluations == 0 {
		r.Mean, r.MeanValue = r.Best, score
	}
	r.Evaluations++
	s.Scores = append(s.Scores, score)
}

func (s *search) better(a, b float64) bool {
	if s.Settings.Minimize {
		return a < b
	}
	return a > b
}

// complete reports whether the whole generation has been scored.
func (s *search) complete() bool { return len(s.Scores) > s.Settings.Population }

// average returns the mean score of the generation's samples so far.
func (s *search) average() float64 {
	samples := s.Scores[min(1, len(s.Scores)-1):]
	sum := 0.0
	for _, score := range samples {
		sum += score / float64(len(samples))
	}
	return max(floats.Min(samples), min(sum, floats.Max(samples))) // Rounding could overflow.
}

// spread returns the geometric mean of the distribution's principal standard deviations.
func (s *search) spread() float64 {
	return math.Exp(s.Optimizer.Distribution().Cov.LogDet() / float64(2*s.Settings.Dimensions))
}

// advance updates the optimiser from a complete generation. A search that has
// converged starts afresh, since the rest of the budget may find a better optimum.
func (s *search) advance() error {
	returns := append([]float64(nil), s.Scores[1:]...)
	if s.Settings.Minimize {
		floats.Scale(-1, returns)
	}
	if err := s.Optimizer.Tell(s.points[1:], returns); err != nil {
		return fmt.Errorf("updating the search: %w. If the scores grow without bound, check their sign and --minimize", err)
	}
	if average := s.average(); s.Result.Generations == 0 || s.better(average, s.Result.MeanValue) {
		s.Result.Mean, s.Result.MeanValue = s.points[0], average
	}
	s.Flat++
	if best := floats.Max(returns); best-floats.Min(returns) > 1e-12*math.Abs(best) {
		s.Flat = 0
	}
	s.Result.Generations++
	s.Scores, s.points = nil, nil
	if s.Flat < patience && !s.collapsed() {
		return nil
	}
	s.Flat = 0
	s.Result.Restarts++
	var err error
	s.Optimizer, err = s.Settings.newOptimizer()
	return err
}

// collapsed reports whether some direction has become too narrow to compute
// with, or every direction too narrow to matter.
func (s *search) collapsed() bool {
	distribution := s.Optimizer.Distribution()
	widest := 0.0
	for i, mean := range distribution.Mean {
		deviation := distribution.Cov.Factor().At(i, i)
		relative := deviation / s.Settings.Spread[i]
		if unresolved(mean, deviation) || relative < 1e-30 {
			return true
		}
		widest = max(widest, relative)
	}
	return widest < 1e-12
}
