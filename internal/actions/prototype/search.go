package prototype

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	sampleSteps = 6000
	// A search tries so many swaps for each rule, but no more than its budget of multiplications pays for.
	swapsPerRule = 150
	budget       = 1e10
	// tunings is how often in a search the sharpness is tuned.
	tunings = 10
)

// search swaps prototypes for other logged states at random, and keeps each swap that lowers the error.
func search(ctx context.Context, log *experience.Log, rows []int, options api.RuleOptions) (*mixture, error) {
	var drawn []int
	for _, i := range experience.Sample(len(rows), sampleSteps, options.Seed) {
		drawn = append(drawn, rows[i])
	}
	s, random := newSample(log, drawn, options.Count), rand.New(rand.NewPCG(options.Seed, 1))
	var prototypes []int
	for _, row := range drawn {
		if len(prototypes) < options.Count && s.isNew(row, prototypes) {
			prototypes = append(prototypes, row)
		}
	}

	rules, best := len(prototypes), s.mix(prototypes, 2/float64(log.Scaled.Width), nil)
	cost := len(drawn) * (rules*(rules/2+log.Space.Size) + log.Scaled.Width)
	for range tunings {
		best = best.tuned(ctx)
		for range min(swapsPerRule*rules, int(budget/float64(cost))) / tunings {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			k := random.IntN(rules)
			if row := best.candidate(k, random); s.isNew(row, best.prototypes) {
				swapped := slices.Clone(best.prototypes)
				swapped[k] = row
				if m := s.mix(swapped, best.sharpness, best); m.loss < best.loss {
					best = m
				}
			}
		}
	}
	return best, nil
}

func (s *sample) isNew(row int, prototypes []int) bool {
	return !slices.ContainsFunc(prototypes, func(prototype int) bool { return s.squaredDistance(prototype, row) == 0 })
}

// candidate draws a state to take a prototype's place: half the time any, and otherwise one near it.
func (m *mixture) candidate(k int, random *rand.Rand) int {
	const among = 100
	step := random.IntN(len(m.rows))
	for range among * random.IntN(2) {
		if other := random.IntN(len(m.rows)); m.influences[k][other] > m.influences[k][step] {
			step = other
		}
	}
	return m.rows[step]
}

// tuned returns the mixture with the best of some sharpnesses about its own.
func (m *mixture) tuned(ctx context.Context) *mixture {
	best := m
	for _, factor := range []float64{0.5, 0.8, 1.25, 2} {
		if ctx.Err() != nil {
			break
		}
		if other := m.mix(m.prototypes, factor*m.sharpness, nil); other.loss < best.loss {
			best = other
		}
	}
	return best
}
