package rollout

import "math"

// Moments are the running mean and spread of every feature. The zero value has
// seen nothing.
type Moments struct {
	Count   int       `json:"count"`
	Mean    []float64 `json:"mean"`
	Squares []float64 `json:"squares"` // the sums of squared deviations from Mean
}

// Add takes in more states.
func (m *Moments) Add(states [][]float64) {
	for _, state := range states {
		if m.Count == 0 {
			m.Mean, m.Squares = make([]float64, len(state)), make([]float64, len(state))
		}
		m.Count++
		for i, value := range state {
			gap := value - m.Mean[i]
			m.Mean[i] += gap / float64(m.Count)
			m.Squares[i] += gap * (value - m.Mean[i])
		}
	}
}

// Scales returns each feature's standard deviation, or 1 for a feature that has
// not varied by more than the rounding of a float32.
func (m Moments) Scales() []float64 {
	scales := make([]float64, len(m.Mean))
	for i, squares := range m.Squares {
		scales[i] = math.Sqrt(squares / float64(m.Count))
		if scales[i] <= max(1e-12, 1e-7*math.Abs(m.Mean[i])) {
			scales[i] = 1
		}
	}
	return scales
}
