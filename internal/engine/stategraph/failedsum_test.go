package stategraph

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/wire"
)

func TestFailedSumsSurviveSavingAtEveryStep(t *testing.T) {
	const steps, horizon = 400, 3
	random := rand.New(rand.NewPCG(1, 2))
	g, follower := New(2, 0, horizon), New(2, 0, horizon)
	var walk Walk
	states, ids, failures := make([][]float32, steps), make([]NodeID, steps), make([]bool, steps)
	for i := range steps {
		states[i] = []float32{float32(random.IntN(16)), float32(random.IntN(16))}
		g.Place(states[i], 4, steps, ids[i:i+1], nil)
		g.Visit(&walk, ids[i:i+1], states[i], int64(i))
		if failures[i] = random.IntN(10) == 0; failures[i] {
			g.Fail(&walk)
		}
		var w wire.Writer
		g.WriteChanges(&w)
		g.WriteWalk(&w, &walk)
		r := wire.NewReader(w)
		follower.Apply(r)
		if restored := follower.ReadWalk(r, Episode{}); i > steps/2 {
			walk = restored
		}
		if err := r.Finish(); err != nil {
			t.Fatal(err)
		}
	}
	want := make([][]float64, g.Len())
	for i, id := range ids {
		if slices.Contains(failures[i:min(i+horizon+1, steps)], true) {
			want[id] = Grow(want[id], 2)
			want[id][0] += float64(states[i][0])
			want[id][1] += float64(states[i][1])
		}
	}
	for id := range NodeID(g.Len()) {
		if !slices.Equal(g.FailedSum(id), want[id]) || !slices.Equal(follower.FailedSum(id), want[id]) {
			t.Errorf("node %d has %v, and %v in the follower; want %v", id, g.FailedSum(id), follower.FailedSum(id), want[id])
		}
	}
}
