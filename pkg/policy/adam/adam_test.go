package adam_test

import (
	"fmt"

	"github.com/brink-rl/brink/pkg/policy/adam"
)

// Both parameters of -1000(x-1)² - (y+2)²/1000 move at the same pace.
func Example() {
	p := []float64{0, 0}
	optimiser := adam.New(p, 0.1)
	for step := 1; step <= 300; step++ {
		optimiser.Ascend([]float64{-2000 * (p[0] - 1), -0.002 * (p[1] + 2)})
		if step == 1 || step == 300 {
			fmt.Printf("%.3f\n", p)
		}
	}
	// Output:
	// [0.100 -0.100]
	// [1.000 -2.000]
}
