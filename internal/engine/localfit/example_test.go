package localfit_test

import (
	"fmt"

	"github.com/brink-rl/brink/internal/engine/localfit"
	"github.com/brink-rl/brink/internal/engine/stategraph"
)

func Example() {
	g := stategraph.New(1, 0, 5) // one feature, no columns, a horizon of five steps
	var surveyor localfit.Surveyor

	// One episode walks from 0 to 1, and fails there.
	var walk stategraph.Walk
	node := make([]stategraph.NodeID, 1)
	for step := range int64(21) {
		z := []float32{float32(step) / 20}
		g.Place(z, 0.01, 100, node, nil)
		surveyor.Watch(g)
		g.Visit(&walk, node, z, step)
	}
	g.Fail(&walk)

	f := localfit.New(g, &surveyor)
	for _, x := range []float32{0.1, 0.95} {
		e := f.At([]float32{x})
		fmt.Println(x, "is risky:", e.Risk > 0.5, "and more is worse:", e.Slope[0] > 0)
	}
	// Output:
	// 0.1 is risky: false and more is worse: true
	// 0.95 is risky: true and more is worse: true
}
