package damage

import (
	"math/rand/v2"
	"testing"

	"github.com/brink-rl/brink/pkg/episode"
)

// kicked returns an episode that shakes hard for its first steps, and then moves steadily away.
func kicked(random *rand.Rand) (values []float32) {
	for step := range 100 {
		shake := float32(0)
		if step < 10 {
			shake = 0.3 * float32(step%2)
		}
		for range 2 {
			values = append(values, 0.05*float32(step)+shake+0.01*random.Float32())
		}
	}
	return values
}

func TestOnlyAStateThatHasLeftTheStartCanReturnToIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	log := episode.Rows{Width: 2, Values: kicked(random)}
	if resets := hiddenResets(log, log.Row(0)); len(resets) > 0 {
		t.Errorf("one episode has resets at %v", resets)
	}
	for range 4 {
		log.Values = append(log.Values, kicked(random)...)
	}
	if resets := hiddenResets(log, log.Row(0)); len(resets) == 0 || resets[0] != 99 {
		t.Errorf("five episodes of 100 states have resets at %v", resets)
	}
}
