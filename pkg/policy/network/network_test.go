package network_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/network"
)

// This network is 2*tanh((x-1)/4) + 3.
func Example() {
	var n network.Network
	_ = json.Unmarshal([]byte(`{"shift":[1],"scale":[4],"layers":[[[1,0]],[[2,3]]]}`), &n)
	fmt.Printf("%.6f %.6f %.6f\n", n.Apply([]float64{5}), n.Apply([]float64{1e9}), n.Apply([]float64{-1e9}))
	// Output: [4.523188] [5.000000] [1.000000]
}

func random(rng *rand.Rand, hidden ...int) *network.Network {
	n := network.New(3, hidden, 2, rng)
	testkit.Jitter(rng, n.Parameters, 0.5)
	n.SetInput([]float64{1, -2, 0}, []float64{0.5, 2, 1})
	return n
}

func TestBatchesMatchSingleStates(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	n, states := random(rng, 5, 4), testkit.Normals(rng, 300, 3)
	outputs := n.ApplyAll(states)
	for i, state := range states {
		if !floats.EqualApprox(outputs.RawRowView(i), n.Apply(state), 1e-12) {
			t.Fatalf("state %d gives %v in a batch and %v alone", i, outputs.RawRowView(i), n.Apply(state))
		}
	}
}

func TestGradients(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, hidden := range [][]int{{}, {4}, {5, 4}} {
		n := random(rng, hidden...)
		pass, head := n.NewPass(), testkit.Normals(rng, 1, len(n.Head()))[0]
		for _, count := range []int{7, 3, 9} { // one pass serves batches of any size
			states, weights := testkit.Normals(rng, count, 3), testkit.Normals(rng, 2, 2*count)
			objective := func() float64 {
				own := floats.Dot(pass.Forward(states).RawMatrix().Data, weights[0])
				return own + floats.Dot(pass.WithHead(head).RawMatrix().Data, weights[1])
			}
			objective()
			extra := network.Extra{Head: head, Incoming: mat.NewDense(count, 2, weights[1])}
			gradient := slices.Clone(pass.Backward(mat.NewDense(count, 2, weights[0]), extra))
			testkit.CheckGradient(t, fmt.Sprint("hidden layers ", hidden), gradient, n.Parameters, objective)
		}
	}
}

func TestStandardiseAndRescale(t *testing.T) {
	n, state := random(rand.New(rand.NewPCG(3, 3)), 4), []float64{0.3, -1, 2}
	before := n.Apply(state)
	n.Standardise([]float64{5, 6, 7}, []float64{3, 0.1, 9})
	n.Rescale(2, 1)
	if want := []float64{2*before[0] + 1, 2*before[1] + 1}; !floats.EqualApprox(n.Apply(state), want, 1e-12) {
		t.Errorf("got %v, want %v", n.Apply(state), want)
	}
}

func TestJSON(t *testing.T) {
	n, state := random(rand.New(rand.NewPCG(4, 4)), 5, 4), []float64{1, 2, 3}
	data, _ := json.Marshal(n)
	var read network.Network
	if err := json.Unmarshal(data, &read); err != nil || !slices.Equal(read.Apply(state), n.Apply(state)) {
		t.Errorf("the network did not come back exactly: %v", err)
	}
	for _, bad := range []string{
		`{"shift":[0],"scale":[1],"layers":[]}`,
		`{"shift":[0],"scale":[0],"layers":[[[1,0]]]}`,
		`{"shift":[0],"scale":[1],"layers":[[[1,0]],[[1,2,3]]]}`,
	} {
		if json.Unmarshal([]byte(bad), &read) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}
