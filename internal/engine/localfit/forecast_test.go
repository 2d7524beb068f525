package localfit

import (
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/wire"
)

func TestTheMetricIsLongOnlyWhereRiskChanges(t *testing.T) {
	const width = 6
	m := mat.NewSymDense(width, newLearner(width, 5, 0.4).learn(wander(3, 400, width)...).surveyor.Survey().metric.matrix)
	length := func(v ...float64) float64 {
		return mat.Inner(mat.NewVecDense(width, v), m, mat.NewVecDense(width, v))
	}
	towards, along, noise := length(1, 1, 0, 0, 0, 0), length(1, -1, 0, 0, 0, 0), length(0, 0, 1, 1, 0, 0)
	if towards < 8*along || towards < 8*noise || math.Abs(m.Trace()-width) > 1e-9 {
		t.Errorf("the squared lengths are %v towards the edge, %v along it and %v in the noise", towards, along, noise)
	}
}

func TestAnswersDoNotDependOnBatchesOrEarlierQueries(t *testing.T) {
	trips, probes := wander(4, 120, 4), wander(5, 30, 4)
	whole, stepwise := newLearner(4, 5, 0.2).learn(trips...), newLearner(4, 5, 0.2)
	var follower Surveyor
	for part := range slices.Chunk(trips, 7) {
		stepwise.learn(part...).At(part[0].states[0])
		var record wire.Writer
		stepwise.surveyor.Write(&record, false)
		r := wire.NewReader(record)
		if follower.Apply(r, 4); r.Finish() != nil {
			t.Fatal(r.Err())
		}
	}
	for _, probe := range probes {
		z := probe.states[len(probe.states)-1]
		for _, f := range []*Forecaster{stepwise.Forecaster, New(stepwise.graph, &follower)} {
			if diff := cmp.Diff(whole.At(z), f.At(z), cmp.AllowUnexported(Estimate{})); diff != "" {
				t.Fatal(diff)
			}
		}
	}
}

func TestSurveysAreRare(t *testing.T) {
	l, surveys := newLearner(3, 5, 0.2), 0
	for _, next := range wander(6, 300, 3) {
		var record wire.Writer
		if l.learn(next).surveyor.Write(&record, false); len(record) > 1 {
			surveys++
		}
	}
	if doublings := math.Log2(float64(l.graph.States()) / 40); float64(surveys) < doublings || float64(surveys) > 2*doublings+2 {
		t.Errorf("%d states took %d surveys", l.graph.States(), surveys)
	}
}

func TestADamagedMetricIsRefused(t *testing.T) {
	var record wire.Writer
	(&Surveyor{survey: Survey{metric: &metric{matrix: []float64{1, 2, 2, 1}}}}).Write(&record, true)
	r := wire.NewReader(record)
	if new(Surveyor).Apply(r, 2); r.Err() == nil {
		t.Error("a matrix with a negative eigenvalue was accepted")
	}
}

func TestAboutOneHeldOutStateInAHundredIsUnfamiliar(t *testing.T) {
	l := newLearner(6, 5, 0.4).learn(wander(7, 200, 6)...)
	var states, unfamiliar float64
	for _, held := range wander(8, 150, 6) {
		for _, z := range held.states {
			if states++; !l.At(z).Familiar {
				unfamiliar++
			}
		}
	}
	if share := unfamiliar / states; share < 0.002 || share > 0.03 {
		t.Errorf("%v of the states are unfamiliar", share)
	}
}

func TestFarFromTheLogNothingIsSafe(t *testing.T) {
	l := newLearner(4, 5, 0.2).learn(wander(9, 100, 4)...)
	for _, far := range []float32{-30, -1e9, -math.MaxFloat32, math.MaxFloat32} {
		z := []float32{far, far, 0, 0.3}
		e := l.At(z)
		if e.Familiar || !e.Known || !(e.Risk >= 0.9*doubt && e.Risk <= 1) || floats.HasNaN(e.Slope) {
			t.Errorf("%v gave %+v", z, e)
		}
		if change, ok := l.ToHalve(z, e, 0); ok {
			t.Errorf("%v is said to be half as risky after a change of %v", z, change)
		}
	}
}

func TestWithoutAFailureNothingIsKnown(t *testing.T) {
	safe := slices.DeleteFunc(wander(10, 30, 3), func(t trip) bool { return t.fatal })
	for _, l := range []*learner{newLearner(3, 5, 0.2), newLearner(3, 5, 0.2).learn(safe...)} {
		z := []float32{0, 0, 0.3}
		if _, known := l.Risk(z); known || l.At(z).Known {
			t.Errorf("a graph of %d nodes gave %+v", l.graph.Len(), l.At(z))
		}
	}
}

func TestTheFirstFailureCountsBeforeTheNextSurvey(t *testing.T) {
	l := newLearner(3, 5, 0.1).learn(slices.DeleteFunc(wander(11, 70, 3), func(t trip) bool { return t.fatal })...)
	z := []float32{1.2, 1.2, 0.3}
	before := l.At(z)
	if after := l.learn(trip{[][]float32{z, z}, true}).At(z); before.Known || after.Risk < 0.5 || len(after.Similar) != 1 || l.space != nil {
		t.Errorf("a failure changed %+v to %+v", before, after)
	}
}

func TestDeepAmongFailuresThereIsStillADirection(t *testing.T) {
	// Every trip from above 0 fails.
	var trips []trip
	for x := range 8 * neighbours {
		z := []float32{float32(x-4*neighbours) / neighbours}
		trips = append(trips, trip{[][]float32{z, z}, z[0] > 0})
	}
	if e := newLearner(1, 5, 0).learn(trips...).At([]float32{3}); e.Risk < 0.99 || e.Slope == nil || e.Slope[0] <= 0 {
		t.Errorf("got %+v", e)
	}
}

func TestAnOfferedChangeHalvesTheRisk(t *testing.T) {
	l, offered := newLearner(4, 5, 0.15).learn(wander(12, 500, 4)...), 0
	for _, probe := range wander(13, 150, 4) {
		z := probe.states[max(len(probe.states)-3, 0)]
		e := l.At(z)
		for feature := range z {
			if change, ok := l.ToHalve(z, e, feature); ok {
				moved := slices.Clone(z)
				moved[feature] += float32(change)
				if offered++; math.Abs(l.At(moved).Risk/e.Risk-0.5) > halfWithin+1e-4 || feature == 3 {
					t.Errorf("%v has the risk %v, and %v has %v", z, e.Risk, moved, l.At(moved).Risk)
				}
			}
		}
	}
	if offered < 40 {
		t.Errorf("only %d changes were offered", offered)
	}
}

func TestAChangeNeitherHalvesDoubtNorEndsAtAGuess(t *testing.T) {
	l := newLearner(4, 5, 0.15).learn(wander(12, 500, 4)...)
	var doubted, guessed int
	for i, probe := range wander(13, 300, 4) {
		z := slices.Clone(probe.states[max(len(probe.states)-3, 0)])
		z[3] += float32(l.FamiliarWithin()) * (0.8 + float32(i%5)/5) // off the log, in its constant feature
		e := l.At(z)
		if e.Familiar || e.Risk < negligible || e.Slope == nil {
			continue
		}
		if e.doubted {
			doubted++
		} else {
			guessed++
		}
		for feature := range z {
			if change, ok := l.ToHalve(z, e, feature); ok {
				moved := slices.Clone(z)
				if moved[feature] += float32(change); e.doubted || !l.At(moved).Familiar {
					t.Errorf("%v, with %+v, is told to move to %v", z, e, moved)
				}
			}
		}
	}
	if doubted < 3 || guessed < 3 {
		t.Errorf("only %d states had the floor for a risk, and %d a fitted one", doubted, guessed)
	}
}

func TestADiscreteChangeLeadsToALoggedState(t *testing.T) {
	// Of the ten trips from (x, 0), x fail.
	var trips []trip
	for x := range 9 {
		for i := range 10 {
			trips = append(trips, trip{[][]float32{{float32(x), 0}, {20, 1}}, i < x})
		}
	}
	l, z := newLearner(2, 5, 0).learn(trips...), []float32{7, 0}
	if change, ok := l.ToHalve(z, l.At(z), 0); !ok || change != -4 {
		t.Errorf("the change in x is %v, %v", change, ok)
	}
	if change, ok := l.ToHalve(z, l.At(z), 1); ok {
		t.Errorf("the change in y is %v", change)
	}
	if between := l.At([]float32{0.4, 0}); between.Familiar || between.Risk < 0.9*doubt {
		t.Errorf("a state that was never logged gave %+v", between)
	}
}

func TestTheTrendOfALinearValueIsItsSlope(t *testing.T) {
	l, z := newLearner(4, 5, 0.3).learn(wander(14, 200, 4)...), []float32{0, 0, 0, 0.3}
	linear := func(id stategraph.NodeID) (float64, bool) {
		return 1e6 + (2*l.graph.Sum(id)[0]-l.graph.Sum(id)[2])/float64(l.graph.Node(id).Visits), id%2 == 0
	}
	if got := l.Trend(z, linear); !floats.EqualApprox(got, []float64{2, 0, -1, 0}, 0.02) {
		t.Errorf("the slope is %v", got)
	}
	for _, logged := range []bool{true, false} {
		if got := l.Trend(z, func(stategraph.NodeID) (float64, bool) { return 3, logged }); got != nil {
			t.Errorf("a value that is constant or missing has the slope %v", got)
		}
	}
}
