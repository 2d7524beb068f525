package geometry

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// add gives a sampler an episode in runs of at most so many steps.
func add(s *Sampler, producer string, ordinal int, states []float32, steps int) {
	whole := episode.Segment{States: episode.Rows{Width: s.width, Values: states}, End: episode.Safe}
	for first := 0; first == 0 || first < whole.Steps(); first += steps {
		part := whole.Slice(first, min(first+steps, whole.Steps()))
		s.Add(producer, ledger.Run{Segment: &part, Ordinal: int64(ordinal), Continues: first > 0}, part.States.Values)
	}
}

func fit(settings spec.Settings, width int, episodes ...[]float32) Geometry {
	s := NewSampler(width)
	for i, states := range episodes {
		add(s, "p", i, states, 1000)
	}
	g, _ := Fit(settings, s)
	return g
}

// walks returns random walks in the plane.
func walks(seed uint64, count, states int) (episodes [][]float32) {
	random := rand.New(rand.NewPCG(seed, 1))
	for range count {
		walk := []float32{0, 0}
		for len(walk) < 2*states {
			walk = append(walk, walk[len(walk)-2]+float32(random.NormFloat64()))
		}
		episodes = append(episodes, walk)
	}
	return episodes
}

func TestTheSampleOfAnOrdinaryLog(t *testing.T) {
	const size = SampleSize
	for _, c := range []struct{ states, stride, rows, validBelow int }{
		{5, 1, 5, 6}, {size, 1, size, 4 * size}, {4*size - 1, 1, size, 4 * size}, {4 * size, 4, size, 16 * size}, {17 * size, 16, size, 64 * size},
	} {
		log, s := make([]float32, c.states), NewSampler(1)
		for i := range log {
			log[i] = float32(i) + 0.5
		}
		for i, states := range slices.Collect(slices.Chunk(log, 333)) {
			add(s, "p", i, states, 100)
		}
		sample, validBelow := s.sample()
		if len(sample) != c.rows || validBelow != int64(c.validBelow) {
			t.Fatalf("%+v: %d rows, valid below %d", c, len(sample), validBelow)
		}
		for i, r := range sample {
			if r.state[0] != log[i*c.stride] {
				t.Fatalf("%+v: row %d is state %v", c, i, r.state)
			}
		}
	}
}

// A live model keeps its geometry below ValidBelow, so it must be the one that a rebuild would fit.
func TestTheSampleStaysWhileItIsValid(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 2)), NewSampler(1)
	var kept sample
	var validBelow int64
	refits := 0
	for ordinal := 0; s.now.states < 400_000; ordinal++ {
		states := make([]float32, 1+random.IntN([]int{50, 2000, 30_000}[random.IntN(3)]))
		for i := range states {
			if ordinal%3 > 0 {
				states[i] = random.Float32()
			}
		}
		add(s, "p", ordinal, states, 1+random.IntN(500))
		now, until := s.sample()
		if until <= s.now.states || s.now.states < validBelow && !reflect.DeepEqual(now, kept) {
			t.Fatalf("the sample changed at %d states, below %d, or is valid only below %d", s.now.states, validBelow, until)
		}
		if s.now.states >= validBelow {
			kept, validBelow, refits = now, until, refits+1
		}
	}
	if refits < 2 {
		t.Errorf("only %d refits", refits)
	}
}

func TestOneBadEpisodeHardlyMovesTheScaleOrEpsilon(t *testing.T) {
	good := walks(1, 150, 200)
	clean := fit(spec.Settings{}, 2, good...)
	if want := stategraph.Standard(slices.Concat(good...)[:2*SampleSize], 2); !reflect.DeepEqual(clean.Scale, want) {
		t.Errorf("a clean log has the scale %v, not %v", clean.Scale, want)
	}
	high := func(states int) []float32 {
		walk := walks(2, 1, states)[0]
		for i := 0; i < len(walk); i += 2 {
			walk[i] = 9999.5
		}
		return walk
	}
	for name, bad := range map[string][]float32{
		"high": high(16), "long and high": high(280_000), "huge": slices.Repeat([]float32{1e30}, 32),
		"stuck": slices.Repeat([]float32{1.5, 2.5}, 280_000), "two states in turn": slices.Repeat([]float32{1.5, 2.5, 0, 1}, 140_000),
	} {
		for _, at := range []int{0, 50} {
			g := fit(spec.Settings{}, 2, slices.Insert(slices.Clone(good), at, bad)...)
			for _, ratio := range []float64{g.Epsilon / clean.Epsilon, g.Scale.Span[0] / clean.Scale.Span[0], g.Scale.Span[1] / clean.Scale.Span[1]} {
				if ratio < 1/1.5 || ratio > 1.5 {
					t.Errorf("%s at %d: epsilon %v and scale %v, for %v and %v", name, at, g.Epsilon, g.Scale, clean.Epsilon, clean.Scale)
				}
			}
		}
	}
	if g := fit(spec.Settings{Scale: spec.MinMax}, 2, slices.Insert(good, 0, high(16))...); g.Scale.Span[0] < 9999 || g.Usual.Outside([]float32{9999, 0}) != 0 {
		t.Errorf("min-max has the scale %v and the bounds %v", g.Scale, g.Usual)
	}
}

func TestOneWorkerOfFourIsOutvotedButARareLargeValueIsNot(t *testing.T) {
	for _, isWorker := range []bool{true, false} {
		s := NewSampler(2)
		for i, walk := range walks(1, 60, 50) {
			producer := string(rune('a' + i%4))
			if isWorker && i%4 == 0 || !isWorker && i < 15 {
				walk[20] = 9999
			}
			add(s, producer, i, walk, 1000)
		}
		if g, _ := Fit(spec.Settings{}, s); (g.Scale.Span[0] < 20) != isWorker {
			t.Errorf("from one worker: %v; the scale is %v", isWorker, g.Scale)
		}
	}
}

func TestDiscreteStatesStayExactHoweverWide(t *testing.T) {
	const width = 100
	random, states := rand.New(rand.NewPCG(1, 1)), make([]float32, 6000*width)
	for state := range slices.Chunk(states, width) {
		state[random.IntN(width)] = 1
	}
	if g := fit(spec.Settings{}, width, states, slices.Repeat([]float32{9999}, width)); g.Epsilon != 0 || g.Width() != width {
		t.Errorf("epsilon is %v, and a point has %d values", g.Epsilon, g.Width())
	}
}

// latent returns episodes of wide states that mix a few factors, with noise.
func latent(width, factors, count int, noise float64) (episodes [][]float32) {
	random := rand.New(rand.NewPCG(3, 3))
	mixing := mat.NewDense(factors, width, nil)
	mixing.Apply(func(i, _ int, _ float64) float64 { return random.NormFloat64() / float64(1+i) }, mixing)
	for range count {
		causes := mat.NewDense(50, factors, nil)
		causes.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, causes)
		var states mat.Dense
		states.Mul(causes, mixing)
		var values []float32
		for _, v := range states.RawMatrix().Data {
			values = append(values, float32(v+noise*random.NormFloat64()))
		}
		episodes = append(episodes, values)
	}
	return episodes
}

func TestWideStatesKeepTheVarianceOfTheirPrincipalComponents(t *testing.T) {
	const width = 120
	episodes := latent(width, 60, 20, 0.05)
	g, states := fit(spec.Settings{}, width, episodes...), slices.Concat(episodes...)
	scaled := mat.NewDense(len(states)/width, width, nil)
	for i, z := range g.Scale.Append(nil, states) {
		scaled.Set(i/width, i%width, float64(z))
	}
	var exact stat.PC
	exact.PrincipalComponents(scaled, nil)
	want := 0.0
	for _, variance := range exact.VarsTo(nil)[:Components] {
		want += variance
	}
	if got := math.Pow(stategraph.Radius(g.Append(nil, states), g.Width()), 2); g.Width() != Components || math.Abs(got/want-1) > 0.005 {
		t.Errorf("%d components hold the variance %v, not %v", g.Width(), got, want)
	}
	for _, settings := range []spec.Settings{{Epsilon: spec.FixedEpsilon(1)}, {Scale: spec.MinMax}} {
		if g := fit(settings, width, episodes...); g.Width() != width {
			t.Errorf("%+v gives points of %d values", settings, g.Width())
		}
	}
}

func TestAPointGivesBackAStateOfFewFactors(t *testing.T) {
	const width = 200
	episodes := latent(width, 5, 10, 0)
	g, state := fit(spec.Settings{}, width, episodes...), episodes[3][:width]
	for i, v := range g.State(g.Append(nil, state)) {
		if math.Abs(float64(v-state[i])) > 1e-2 {
			t.Fatalf("feature %d is %v, not %v", i, v, state[i])
		}
	}
	for _, v := range g.Append(nil, slices.Repeat([]float32{math.MaxFloat32}, width)) {
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			t.Fatalf("the largest state has the component %v", v)
		}
	}
}

func BenchmarkFit(b *testing.B) {
	for name, width := range map[string]int{"24": 24, "348": 348, "4096": 4096} {
		b.Run(name, func(b *testing.B) {
			episodes := latent(width, 12, SampleSize/50, 0.05)
			for b.Loop() {
				fit(spec.Settings{}, width, episodes...)
			}
		})
	}
}
