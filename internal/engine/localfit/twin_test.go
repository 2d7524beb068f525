package localfit

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"

	"github.com/brink-rl/brink/internal/engine/stategraph"
)

// naiveFit follows docs/forecast.md with a linear scan and a general optimiser.
// It returns the slopes and then the logit, or nil where all outcomes agree.
func naiveFit(g *stategraph.Graph, m *mat.SymDense, z []float32) []float64 {
	d := len(z)
	offset := func(at func(i int) float64) *mat.VecDense {
		v := mat.NewVecDense(d, nil)
		for i := range d {
			v.SetVec(i, at(i)-float64(z[i]))
		}
		return v
	}
	ids, squares := make([]stategraph.NodeID, g.Len()), make([]float64, g.Len())
	for id := range stategraph.NodeID(g.Len()) {
		v := offset(func(i int) float64 { return float64(g.Point(id)[i]) })
		ids[id], squares[id] = id, mat.Inner(v, m, v)
	}
	slices.SortFunc(ids, func(a, b stategraph.NodeID) int { return cmp.Compare(squares[a], squares[b]) })

	type row struct {
		x            []float64
		sign, weight float64
	}
	var rows []row
	for _, id := range ids[:neighbours] {
		node, failedSum := g.Node(id), g.FailedSum(id)
		closeness := (math.Exp(-falloff*squares[id]/squares[ids[neighbours-1]]) - math.Exp(-falloff)) / (1 - math.Exp(-falloff))
		if node.Failed > 0 {
			v := offset(func(i int) float64 { return failedSum[i] / float64(node.Failed) })
			rows = append(rows, row{v.RawVector().Data, 1, (closeness + 1e-6) * float64(node.Failed)})
		} else {
			failedSum = make([]float64, d)
		}
		if node.Known > node.Failed {
			v := offset(func(i int) float64 { return (g.Sum(id)[i] - failedSum[i]) / float64(node.Visits-node.Failed) })
			rows = append(rows, row{v.RawVector().Data, -1, (closeness + 1e-6) * float64(node.Known-node.Failed)})
		}
	}
	if !slices.ContainsFunc(rows, func(r row) bool { return r.sign != rows[0].sign }) {
		return nil
	}
	var inverse mat.Dense
	if err := inverse.Inverse(m); err != nil {
		panic(err)
	}
	evaluate := func(gradient, b []float64) float64 {
		slopes := mat.NewVecDense(d, b[:d])
		mat.NewVecDense(d, gradient[:d]).MulVec(&inverse, slopes)
		gradient[d] = 0
		floats.Scale(ridge, gradient)
		loss := floats.Dot(gradient, b) / 2
		for _, r := range rows {
			margin := r.sign * (floats.Dot(r.x, b[:d]) + b[d])
			pull := -r.weight * r.sign / (1 + math.Exp(margin))
			floats.AddScaled(gradient[:d], pull, r.x)
			gradient[d] += pull
			loss += r.weight * math.Log1p(math.Exp(-margin))
		}
		return loss
	}
	// A line search that stalls at rounding error is an error to gonum, and as good as done.
	result, _ := optimize.Minimize(optimize.Problem{
		Func: func(b []float64) float64 { return evaluate(make([]float64, d+1), b) },
		Grad: func(gradient, b []float64) { evaluate(gradient, b) },
	}, make([]float64, d+1), nil, &optimize.BFGS{})
	return result.X
}

func TestTheLocalFitEqualsItsNaiveTwin(t *testing.T) {
	for _, width := range []int{3, 4, 8} {
		l := newLearner(width, 5, 0.04*float64(width)).learn(wander(1, 150, width)...)
		m, fits := mat.NewSymDense(width, l.surveyor.Survey().metric.matrix), 0
		for _, probe := range wander(2, 40, width) {
			z := probe.states[len(probe.states)-1]
			got, want := l.At(z), naiveFit(l.graph, m, z)
			if risk, known := l.Risk(z); risk != got.Risk || !known {
				t.Fatalf("Risk gives %v at %v, and At %v", risk, z, got.Risk)
			}
			if want == nil && got.Risk > 0.5 {
				continue // the twin does not widen a neighbourhood
			}
			if (got.Slope == nil) != (want == nil) {
				t.Fatalf("the slope at %v is %v, want %v", z, got.Slope, want)
			}
			if want == nil || !got.Familiar {
				continue
			}
			if fits++; !floats.EqualApprox(append(got.Slope, logit(got.Risk)), want, 0.02) || got.Slope[width-1] != 0 {
				t.Errorf("at %v the slope is %v and the logit %v, want %v", z, got.Slope, logit(got.Risk), want)
			}
		}
		if fits < 10 {
			t.Errorf("only %d fits of width %d were compared", fits, width)
		}
	}
}

func TestTheChainEqualsASumOverLoggedSteps(t *testing.T) {
	const cells, horizon = 5, 3
	for seed := range uint64(20) {
		type step struct {
			to          int
			last, fatal bool
		}
		random, steps, trips := rand.New(rand.NewPCG(seed, 0)), map[int][]step{}, make([]trip, 12)
		for i := range trips {
			path := make([]int, 4+random.IntN(4))
			trips[i].fatal = i%3 == 0
			for k := range path {
				path[k] = random.IntN(cells)
				if trips[i].states = append(trips[i].states, []float32{float32(path[k])}); k > 0 {
					steps[path[k-1]] = append(steps[path[k-1]], step{path[k], k == len(path)-1, trips[i].fatal})
				}
			}
		}
		var risk func(cell, within int) float64
		risk = func(cell, within int) (sum float64) {
			for _, s := range steps[cell] {
				if s.last && s.fatal {
					sum++
				} else if !s.last && within > 1 {
					sum += risk(s.to, within-1)
				}
			}
			return sum / float64(len(steps[cell]))
		}
		l := newLearner(1, horizon, 0).learn(trips...)
		for cell := range steps {
			if got, want := l.At([]float32{float32(cell)}), risk(cell, horizon); math.Abs(got.Risk-want) > 1e-12 || !got.Familiar {
				t.Fatalf("seed %d: cell %d has %+v, want the risk %v", seed, cell, got, want)
			}
		}
	}
}
