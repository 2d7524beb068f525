package localfit

import (
	"math/rand/v2"

	"github.com/brink-rl/brink/internal/engine/stategraph"
)

// A trip is an episode that ends fatally or safely.
type trip struct {
	states [][]float32
	fatal  bool
}

// wander makes trips that drift at random, and fail once the first two features
// sum to 2. The others are fresh noise at each step, but for the last, which is constant.
func wander(seed uint64, count, width int) []trip {
	random := rand.New(rand.NewPCG(seed, 0))
	trips := make([]trip, count)
	for i := range trips {
		t := &trips[i]
		for x, y := random.NormFloat64()/2, random.NormFloat64()/2; !t.fatal && len(t.states) < 40; {
			x, y = x+random.NormFloat64()/6, y+random.NormFloat64()/6
			state := []float32{float32(x), float32(y)}
			for len(state) < width-1 {
				state = append(state, float32(random.NormFloat64()))
			}
			t.states, t.fatal = append(t.states, append(state, 0.3)), x+y >= 2
		}
	}
	return trips
}

// A learner keeps a graph, and what forecasts from it.
type learner struct {
	*Forecaster
	epsilon  float64
	episodes int64
}

func newLearner(width, horizon int, epsilon float64) *learner {
	return &learner{Forecaster: New(stategraph.New(width, 0, horizon), new(Surveyor)), epsilon: epsilon}
}

// learn merges the trips as one batch: it places all their states before it visits any.
func (l *learner) learn(trips ...trip) *learner {
	var z []float32
	for _, t := range trips {
		for _, state := range t.states {
			z = append(z, state...)
		}
	}
	g := l.graph
	nodes := make([]stategraph.NodeID, len(z)/g.Width())
	g.Place(z, l.epsilon, 1<<20, nodes, nil)
	for _, t := range trips {
		walk := stategraph.Walk{Episode: stategraph.Episode{Ordinal: l.episodes}}
		for step, state := range t.states {
			l.surveyor.Watch(g)
			g.Visit(&walk, nodes[step:step+1], state, int64(step))
		}
		if t.fatal {
			g.Fail(&walk)
		} else {
			g.EndSafely(&walk)
		}
		nodes, l.episodes = nodes[len(t.states):], l.episodes+1
	}
	l.Refresh()
	return l
}
