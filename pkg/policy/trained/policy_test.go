package trained_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/trained"
)

const heater = `{
  "format": "brink-policy", "version": 1,
  "environment": {"observation": {"size": 1}, "action": {"type": "box", "low": [0], "high": [100]}},
  "experts": {"metric": [0.1], "prototypes": [[15]], "weights": [1], "actions": [[1.5]]},
  "cholesky": [[0.1]]
}`

func Example() {
	policy, _ := trained.Parse([]byte(heater))
	cold, _ := policy.Act([]float64{15}, 0, nil)
	unknown, _ := policy.Act([]float64{80}, 0, nil)
	fmt.Println(cold, unknown)
	for _, rule := range policy.Rules([][]float64{{15}}) {
		fmt.Println(rule.Text([]string{"celsius"}, nil))
	}
	// Output:
	// [87.5] [50]
	// IF the state is like (celsius=15) DO 125
	// OTHERWISE DO 50
}

func TestDecode(t *testing.T) {
	var box trained.Action
	_ = json.Unmarshal([]byte(`{"type":"box","low":[2,2,null,5,null,3],"high":[6,6,null,null,-1,3]}`), &box)
	if got, want := box.Decode([]float64{0.5, -3, 7, 1, 1, 9}), []float64{5, 2, 7, 6, -1, 3}; !floats.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := (trained.Action{Type: trained.Discrete, N: 3, Start: -1}).Decode([]float64{0, 2, 5}); got[0] != 1 {
		t.Errorf("got %v, want 1", got)
	}
}

func TestDrawsFollowThePolicy(t *testing.T) {
	const draws = 20_000
	rng := rand.New(rand.NewPCG(1, 1))
	gaussian, _ := trained.Parse([]byte(heater))
	softmax, err := trained.Parse([]byte(`{"format": "brink-policy", "version": 1,
		"environment": {"observation": {"size": 1}, "action": {"type": "discrete", "n": 3, "start": 5}},
		"network": {"shift": [0], "scale": [1], "layers": [[[1, 0], [0, 0], [-1, 0]]]}}`))
	if err != nil {
		t.Fatal(err)
	}
	heat, frequencies := make([]float64, draws), make([]float64, 3)
	for i := range draws {
		action, _ := gaussian.Act([]float64{80}, 0, rng)
		heat[i] = action[0]
		choice, action := softmax.Draw([]float64{math.Ln2}, 0, rng)
		if frequencies[int(choice[0])] += 1.0 / draws; action[0] != choice[0]+5 {
			t.Fatalf("choice %v is action %v", choice, action)
		}
	}
	if mean, deviation := stat.MeanStdDev(heat, nil); math.Abs(mean-50) > 0.2 || math.Abs(deviation-5) > 0.2 {
		t.Errorf("the actions have mean %v and deviation %v, want 50 and 5", mean, deviation)
	}
	want := []float64{4.0 / 7, 2.0 / 7, 1.0 / 7}
	if got := softmax.Probabilities([]float64{math.Ln2}); !floats.EqualApprox(got, want, 1e-12) || !floats.EqualApprox(frequencies, want, 0.015) {
		t.Errorf("the probabilities are %v and the frequencies %v, want %v", got, frequencies, want)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"brink-policy"`, `"other"`, "not a Brink policy"},
		{`"version": 1`, `"version": 2`, "format version 2"},
		{`"size": 1`, `"size": 2`, "its environment needs 2 to 1"},
		{`"high": [100]`, `"high": [-1]`, "above its upper bound"},
		{`"high": [100]`, `"high": [100], "shape": [2]`, "shape [2]"},
		{`"box"`, `"tuple"`, `"tuple"`},
		{`"cholesky"`, `"noise"`, "cholesky"},
		{`"experts"`, `"rules"`, "exactly one"},
		{`"weights": [1]`, `"weights": []`, "0 weights"},
	} {
		if _, err := trained.Parse([]byte(strings.Replace(heater, c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, want %q", c.new, err, c.want)
		}
	}
	policy, _ := trained.Parse([]byte(heater))
	for _, observation := range [][]float64{nil, {1, 2}, {math.NaN()}} {
		if _, err := policy.Act(observation, 0, nil); err == nil {
			t.Errorf("%v was accepted", observation)
		}
	}
}
