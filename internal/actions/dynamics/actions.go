package dynamics

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
)

// Actions says what the logged actions range over.
type Actions struct {
	// Choices lists the actions of a discrete space that the log shows often enough, in ascending order. It is nil for a continuous one.
	Choices [][]float32 `json:"choices"`
	// Low and High hold the least and the greatest of each value.
	Low  []float32 `json:"low"`
	High []float32 `json:"high"`
	// ClipsLow and ClipsHigh say where logged values pile up at a bound, so that it is the environment's own.
	ClipsLow  []bool `json:"clips_low"`
	ClipsHigh []bool `json:"clips_high"`
	// Noise is the deviation of each value of a continuous action's code around the agent's mean.
	Noise []float32 `json:"noise"`
}

// leastCount is how often a choice must have been taken, or a value have been at its bound, for that to count.
const leastCount = 10

func actionsOf(log *experience.Log) (Actions, error) {
	width := log.Actions.Width
	a := Actions{Noise: make([]float32, width)}
	atLow, atHigh := make([]int, width), make([]int, width)
	for j := range width {
		a.Low, a.High = append(a.Low, float32(log.Space.Range.Min[j])), append(a.High, float32(log.Space.Range.Max[j]))
	}
	for _, e := range log.Episodes {
		for i, value := range e.Actions.Values {
			if value == a.Low[i%width] {
				atLow[i%width]++
			}
			if value == a.High[i%width] {
				atHigh[i%width]++
			}
		}
	}
	for j := range width {
		varies := a.High[j] > a.Low[j]
		a.ClipsLow, a.ClipsHigh = append(a.ClipsLow, varies && atLow[j] >= leastCount), append(a.ClipsHigh, varies && atHigh[j] >= leastCount)
	}
	choices, counts := log.Choices()
	if choices == nil && log.Space.Whole && width > 1 {
		return a, experience.Unsuitedf("each action is several whole numbers, in more than %d combinations. Log a discrete action as one number, from 0 to 1023", experience.MaxCombinations)
	}
	for k, choice := range choices {
		if counts[k] >= leastCount {
			a.Choices = append(a.Choices, choice)
		}
	}
	if choices != nil && len(a.Choices) < 2 {
		return a, Refusal{NoExploration, "the log shows no exploration: only one action was taken often"}
	}
	return a, nil
}

// Discrete reports whether an action is one of a few choices.
func (a *Actions) Discrete() bool { return a.Choices != nil }

// Width returns the number of values in an action.
func (a *Actions) Width() int { return len(a.Low) }

// CodeSize returns the number of values in an action's code.
func (a *Actions) CodeSize() int {
	if a.Discrete() {
		return len(a.Choices)
	}
	return a.Width()
}

// Choice returns the place of a discrete action among the choices, or false.
func (a *Actions) Choice(action []float32) (int, bool) {
	return slices.BinarySearchFunc(a.Choices, action, slices.Compare)
}

// Middle returns the middle of the range of value j.
func (a *Actions) Middle(j int) float32 { return a.Low[j]/2 + a.High[j]/2 }

// Half returns half the range of value j, which is the unit of its code. It is 0 for a constant.
func (a *Actions) Half(j int) float32 { return a.High[j]/2 - a.Low[j]/2 }

// Gain returns the inverse of Half, or 0 for a constant.
func (a *Actions) Gain(j int) float32 {
	if a.Half(j) < 1e-30 {
		return 0
	}
	return 1 / a.Half(j)
}

// Clipped returns value j of a continuous action as the environment would take it.
func (a *Actions) Clipped(j int, value float32) float32 {
	if a.ClipsLow[j] {
		value = max(value, a.Low[j])
	}
	if a.ClipsHigh[j] {
		value = min(value, a.High[j])
	}
	return value
}

// Encode writes an action's code into zeros. It returns false for a discrete action that is none of the choices.
func (a *Actions) Encode(code, action []float32) bool {
	if a.Discrete() {
		choice, known := a.Choice(action)
		if known {
			code[choice] = 1
		}
		return known
	}
	for j, value := range action {
		code[j] = (a.Clipped(j, value) - a.Middle(j)) * a.Gain(j)
	}
	return true
}

// Decode returns the continuous action of a code, held within the bounds.
func (a *Actions) Decode(code []float32) []float32 {
	action := make([]float32, len(code))
	for j, value := range code {
		action[j] = min(max(a.Middle(j)+value*a.Half(j), a.Low[j]), a.High[j])
	}
	return action
}

// LeastShare is the probability in a state from which the log supports a choice there.
func (a *Actions) LeastShare() float32 { return 0.02 / float32(len(a.Choices)) }

// Supports reports whether the agent's noise could have taken a continuous action's code so far from its mean.
func (a *Actions) Supports(code, mean []float32) bool {
	const mostDeviations = 4
	squares := 0.0
	for j, noise := range a.Noise {
		if a.Gain(j) > 0 {
			squares += math.Pow(float64(code[j]-mean[j])/math.Max(float64(noise), 1e-6), 2)
		}
	}
	return math.Sqrt(squares) <= math.Sqrt(float64(len(code)))+mostDeviations
}

// toMean turns the policy network's outputs into the mean of the action's code.
func (a *Actions) toMean(outputs []float32) {
	if !a.Discrete() {
		for j, value := range outputs {
			outputs[j] = min(max(value, -1), 1)
		}
		return
	}
	highest, total := slices.Max(outputs), float32(0)
	for k, logit := range outputs {
		outputs[k] = float32(math.Exp(float64(logit - highest)))
		total += outputs[k]
	}
	for k := range outputs {
		outputs[k] /= total
	}
}
