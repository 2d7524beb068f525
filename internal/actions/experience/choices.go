package experience

import "slices"

// MaxCombinations is the most distinct actions that count as choices, unless each is one whole number.
const MaxCombinations = 64

// Choices returns the distinct actions in ascending order, with how often each was
// taken. It returns nil where they are too many, as continuous ones are.
func (l *Log) Choices() (choices [][]float32, counts []int) {
	for _, e := range l.Episodes {
		for action := range slices.Chunk(e.Actions.Values, l.Actions.Width) {
			at, known := slices.BinarySearchFunc(choices, action, slices.Compare)
			if !known {
				if len(choices) == MaxCombinations && !l.Space.Discrete {
					return nil, nil
				}
				choices, counts = slices.Insert(choices, at, slices.Clone(action)), slices.Insert(counts, at, 0)
			}
			counts[at]++
		}
	}
	return choices, counts
}
