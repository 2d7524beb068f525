package nearest_test

import (
	"fmt"

	"github.com/brink-rl/brink/pkg/nearest"
)

func Example() {
	states := []float32{
		0, 0,
		0.5, 0, // within epsilon of the first state
		3, 4,
		0, 2,
		3, 3.5,
	}
	index := nearest.New(2)
	nodes := make([]int32, 5)
	index.Cover(states, 1, 100, nodes)
	fmt.Println("nodes:", nodes)

	for _, n := range index.KNearest([]float32{0, 3}, 2, nil) {
		fmt.Println(n.ID, index.Point(n.ID), n.Squared)
	}
	// Output:
	// nodes: [0 0 1 2 1]
	// 2 [0 2] 1
	// 0 [0 0] 9
}
