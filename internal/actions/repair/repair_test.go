package repair_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/actions/experience/experiencetest"
	"github.com/brink-rl/brink/internal/actions/repair"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/overlay"
)

type actor = func(*rand.Rand, []float32) (float32, []float32)

// ridge has a fall on either side. push says how far an action moves the agent.
func ridge(act actor, push func(float32) float32) experiencetest.World {
	return experiencetest.World{
		Start: func(r *rand.Rand) []float32 { return []float32{r.Float32() - 0.5} }, Act: act, Limit: 40,
		Step: func(r *rand.Rand, s []float32, action float32) ([]float32, episode.End) {
			x := s[0] + push(action) + 0.05*float32(r.NormFloat64())
			return []float32{x}, map[bool]episode.End{true: episode.Fatal}[x*x > 1]
		},
	}
}

func sideways(action float32) float32 { return 0.3*action - 0.15 }
func directly(action float32) float32 { return action }

func own(s []float32) []float64 {
	right := 1 / (1 + math.Exp(0.3*float64(s[0])))
	return []float64{1 - right, right}
}

func drawing(policy func([]float32) []float64, logged bool) actor {
	return func(r *rand.Rand, s []float32) (action float32, expected []float32) {
		p := policy(s)
		if r.Float64() < p[1] {
			action = 1
		}
		if logged {
			expected = []float32{float32(p[0]), float32(p[1])}
		}
		return action, expected
	}
}

func run(t *testing.T, w experiencetest.World, episodes int, seed uint64, options api.RepairOptions) *api.Repair {
	t.Helper()
	report, err := repair.Run(t.Context(), experiencetest.Load(t, w.Play(episodes, seed)), options)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func accepted(t *testing.T, r *api.Repair) *overlay.Overlay {
	t.Helper()
	if r.Overlay == nil {
		t.Fatalf("refused: %s", r.Reason)
	}
	o, err := overlay.New(*r.Overlay)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// checkGain plays the repaired agent, and compares it with the report.
func checkGain(t *testing.T, r *api.Repair, repaired experiencetest.World) {
	t.Helper()
	const episodes = 3000
	failed := slices.DeleteFunc(repaired.Play(episodes, 99).Segments, func(s episode.Segment) bool { return s.End != episode.Fatal })
	rate, predicted := float64(len(failed))/episodes, r.FailureRate.After
	if rate > 0.7*r.FailureRate.Before || rate < predicted.Low-0.03 || rate > predicted.High+0.03 {
		t.Errorf("the failure rate went from %.3f to %.3f, and %+v was predicted", r.FailureRate.Before, rate, predicted)
	}
}

func TestATiltCutsFailuresWithinItsBudget(t *testing.T) {
	for _, logged := range []bool{true, false} {
		report := run(t, ridge(drawing(own, logged), sideways), 1000, 1, api.RepairOptions{})
		o := accepted(t, report)
		var kls []float64
		checkGain(t, report, ridge(drawing(func(s []float32) []float64 {
			tilted, _ := o.Apply(s, own(s))
			kls = append(kls, stat.KullbackLeibler(tilted, own(s)))
			return tilted
		}, false), sideways))
		if kl := stat.Mean(kls, nil); kl > api.DefaultKL || kl < api.DefaultKL/2 {
			t.Errorf("logged %v: the mean KL is %v", logged, kl)
		}
		if m := report.Model; m.After >= m.Before || slices.ContainsFunc(m.Bounds, func(b api.Bound) bool { return b.LeastGain > m.Before-m.After }) {
			t.Errorf("logged %v: the estimated model is %+v", logged, m)
		}
	}
}

func TestAShiftCutsFailures(t *testing.T) {
	const noise = 0.15
	gaussian := func(shift func(s []float32, mean float64) float64, logged bool) actor {
		return func(r *rand.Rand, s []float32) (float32, []float32) {
			mean := shift(s, -0.02*float64(s[0]))
			return float32(mean + noise*r.NormFloat64()), map[bool][]float32{true: {float32(mean)}}[logged]
		}
	}
	for _, logged := range []bool{true, false} {
		report := run(t, ridge(gaussian(func(_ []float32, mean float64) float64 { return mean }, logged), directly), 1000, 2, api.RepairOptions{})
		o := accepted(t, report)
		checkGain(t, report, ridge(gaussian(func(s []float32, mean float64) float64 {
			shifted, _ := o.Shift(s, []float64{mean}, []float64{noise})
			return shifted[0]
		}, false), directly))
	}
}

func TestTheEntropyFloorHolds(t *testing.T) {
	for _, logged := range []bool{true, false} {
		world := ridge(drawing(own, logged), sideways)
		o := accepted(t, run(t, world, 400, 3, api.RepairOptions{KL: 0.5, Entropy: 0.9}))
		var before, after float64
		for _, s := range world.Play(400, 3).Segments {
			for step := range s.Steps() {
				tilted, _ := o.Apply(s.States.Row(step), own(s.States.Row(step)))
				before, after = before+stat.Entropy(own(s.States.Row(step))), after+stat.Entropy(tilted)
			}
		}
		if kept := after / before; kept < 0.895 || kept > 0.95 {
			t.Errorf("logged %v: %.3f of the entropy is kept", logged, kept)
		}
	}
}

// The actions move the agent, but failure strikes at random. A critic would find a slope here, and confirm it.
func TestNoGainIsFoundWhereThereIsNone(t *testing.T) {
	world, found := ridge(drawing(own, true), sideways), 0
	world.Step = func(r *rand.Rand, s []float32, action float32) ([]float32, episode.End) {
		return []float32{0.9*s[0] + sideways(action)}, map[int]episode.End{0: episode.Fatal}[r.IntN(50)]
	}
	for seed := range uint64(20) {
		if report := run(t, world, 100, seed, api.RepairOptions{}); report.Refusal != api.RefusedWithinNoise || report.Overlay != nil {
			found++
		}
	}
	if found > 1 {
		t.Errorf("%d of 20 repairs were not refused as noise", found)
	}
}

// The actions do nothing, but they and the danger both follow a pattern that is too fine to regress on.
func TestWhatOnlyGoesWithFailureIsNotCredited(t *testing.T) {
	pattern := func(s []float32) float64 { return math.Sin(300 * float64(s[0])) }
	world := experiencetest.World{
		Start: func(r *rand.Rand) []float32 { return []float32{r.Float32()} }, Limit: 40,
		Act: func(r *rand.Rand, s []float32) (float32, []float32) {
			return float32(pattern(s) + 0.5*r.NormFloat64()), nil
		},
		Step: func(r *rand.Rand, s []float32, _ float32) ([]float32, episode.End) {
			return []float32{s[0] + 1e-5}, map[bool]episode.End{true: episode.Fatal}[r.Float64() < 0.02+0.004*pattern(s)]
		},
	}
	if report := run(t, world, 500, 4, api.RepairOptions{}); report.Refusal != api.RefusedWithinNoise || report.Confounding == 0 {
		t.Errorf("the gain is %+v, and the allowance for confounding %v", report.Gain, report.Confounding)
	}
}

func TestDeterministicAgentsAreRefused(t *testing.T) {
	outward := func(s []float32) float32 { return map[bool]float32{true: 1}[s[0] > 0] }
	for name, w := range map[string]experiencetest.World{
		"no probabilities": ridge(func(_ *rand.Rand, s []float32) (float32, []float32) { return outward(s), nil }, sideways),
		"certain": ridge(func(_ *rand.Rand, s []float32) (float32, []float32) {
			return outward(s), []float32{1 - outward(s), outward(s)}
		}, sideways),
		"likeliest": ridge(func(_ *rand.Rand, s []float32) (float32, []float32) {
			return outward(s), []float32{0.7 - 0.4*outward(s), 0.3 + 0.4*outward(s)}
		}, sideways),
		"continuous": ridge(func(_ *rand.Rand, s []float32) (float32, []float32) { return s[0] * s[0] * s[0], nil }, directly),
		"its mean":   ridge(func(_ *rand.Rand, s []float32) (float32, []float32) { return s[0] / 9, []float32{s[0] / 9} }, directly),
	} {
		if report := run(t, w, 100, 5, api.RepairOptions{Force: true}); report.Refusal != api.RefusedDeterministic || report.Overlay != nil {
			t.Errorf("%s: the refusal is %q", name, report.Refusal)
		}
	}
}

func TestRareActionsHaveNoAdvantage(t *testing.T) {
	world := ridge(drawing(own, true), sideways)
	if report := run(t, world, 100, 6, api.RepairOptions{MinCount: 5000, Force: true}); report.Refusal != api.RefusedTooLittleData || report.Overlay != nil {
		t.Errorf("the refusal is %q", report.Refusal)
	}
	_, err := repair.Run(t.Context(), experiencetest.Load(t, world.Play(10, 6)), api.RepairOptions{})
	if _, unsuited := errors.AsType[experience.Unsuited](err); !unsuited {
		t.Errorf("ten episodes gave %v", err)
	}
}

func TestARepairIsRepeatable(t *testing.T) {
	world, options := ridge(drawing(own, false), sideways), api.RepairOptions{Force: true}
	if !reflect.DeepEqual(run(t, world, 200, 7, options), run(t, world, 200, 7, options)) {
		t.Error("two runs differ")
	}
}
