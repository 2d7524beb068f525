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
	"github.com/brink-rl/brink/pkg/guard"
	"github.com/brink-rl/brink/pkg/overlay"
)

type actor = func(*rand.Rand, []float32) (float32, []float32)

var ridge, sideways, directly = experiencetest.Ridge, experiencetest.Sideways, experiencetest.Directly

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
	return runOn(t, w.Play(episodes, seed), options)
}

func runOn(t *testing.T, batch *episode.Batch, options api.RepairOptions) *api.Repair {
	t.Helper()
	log := experiencetest.Load(t, batch)
	report, err := repair.Run(t.Context(), log, options, func() (*guard.Guard, error) {
		var mean []string
		if log.Expected.Width > 0 {
			mean = []string{experiencetest.MeanColumn}
		}
		return guard.Fit(t.Context(), experiencetest.Forecast(t, batch, 10), episode.Batches(batch), guard.Options{Mean: mean})
	})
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
	rate, predicted := repaired.FailureRate(3000), r.FailureRate.After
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

func TestAShiftCutsFailuresWithinItsBudgetAndPredictsNothing(t *testing.T) {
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
		var kls []float64
		rate := ridge(gaussian(func(s []float32, mean float64) float64 {
			shifted, _ := o.Shift(s, []float64{mean}, []float64{noise})
			moved := (shifted[0] - mean) / noise
			kls = append(kls, moved*moved/2)
			return shifted[0]
		}, false), directly).FailureRate(1000)
		if kl := stat.Mean(kls, nil); rate > 0.7*report.FailureRate.Before || kl > api.DefaultKL || kl < api.DefaultKL/2 {
			t.Errorf("logged %v: the failure rate went from %.3f to %.3f, at a mean KL of %v", logged, report.FailureRate.Before, rate, kl)
		}
		if !report.Untried || report.Gain != nil || report.FailureRate.After != nil {
			t.Errorf("logged %v: the report predicts %+v", logged, report.FailureRate.After)
		}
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
			return map[bool]float32{true: 1}[pattern(s)+0.5*r.NormFloat64() > 0], nil
		},
		Step: func(r *rand.Rand, s []float32, _ float32) ([]float32, episode.End) {
			return []float32{s[0] + 1e-5}, map[bool]episode.End{true: episode.Fatal}[r.Float64() < 0.02+0.004*pattern(s)]
		},
	}
	if report := run(t, world, 500, 4, api.RepairOptions{}); report.Overlay != nil || report.Refusal == api.RefusedWithinNoise && report.Confounding == 0 {
		t.Errorf("the gain is %+v, and the allowance for confounding %v", report.Gain, report.Confounding)
	}
}

// The actions do nothing. But the later policy, which fails less for reasons of its own, has another habit.
func TestALogOfSeveralPoliciesPredictsNoGain(t *testing.T) {
	policy := func(right, hazard float64, logged bool) experiencetest.World {
		world := ridge(drawing(func([]float32) []float64 { return []float64{1 - right, right} }, logged), sideways)
		world.Step = func(r *rand.Rand, _ []float32, _ float32) ([]float32, episode.End) {
			return []float32{r.Float32()}, map[bool]episode.End{true: episode.Fatal}[r.Float64() < hazard]
		}
		return world
	}
	for _, c := range []struct {
		later            float64
		shuffled, logged bool
		want             api.Refusal
	}{{0.7, false, false, api.RefusedMixedPolicies}, {0.7, true, false, api.RefusedMixedPolicies}, {0.5, false, false, api.RefusedMixedPolicies}, {0.7, false, true, api.RefusedWithinNoise}} {
		batch := policy(0.4, 0.04, c.logged).Play(500, 1)
		for _, s := range policy(c.later, 0.005, c.logged).Play(500, 2).Segments {
			s.Episode += "-later"
			batch.Segments = append(batch.Segments, s)
		}
		if all := batch.Segments; c.shuffled {
			rand.New(rand.NewPCG(1, 1)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		}
		if report := runOn(t, batch, api.RepairOptions{}); report.Refusal != c.want || !c.logged && report.FailureRate.After != nil {
			t.Errorf("%+v: the refusal is %q, and %+v is predicted", c, report.Refusal, report.FailureRate.After)
		}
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
	_, err := repair.Run(t.Context(), experiencetest.Load(t, world.Play(10, 6)), api.RepairOptions{}, nil)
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
