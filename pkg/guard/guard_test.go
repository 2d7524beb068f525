package guard

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/actions/experience/experiencetest"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/filter"
	"github.com/brink-rl/brink/pkg/forecast"
)

type policy = func(state []float32) float32

// outward is a deterministic policy that runs off the ridge.
func outward(s []float32) float32 { return 0.04 * s[0] }

func continuous(act policy, noise float64) experiencetest.World {
	return experiencetest.Ridge(func(r *rand.Rand, s []float32) (float32, []float32) {
		return min(max(act(s)+float32(noise*r.NormFloat64()), -0.2), 0.2), nil
	}, experiencetest.Directly)
}

// fleeing is the same for the actions 0 and 1.
func fleeing(s []float32) float32 { return map[bool]float32{true: 1}[s[0] > 0] }

func discrete(act policy, exploration float64) experiencetest.World {
	return experiencetest.Ridge(func(r *rand.Rand, s []float32) (float32, []float32) {
		if r.Float64() < exploration {
			return float32(r.IntN(2)), nil
		}
		return act(s), nil
	}, experiencetest.Sideways)
}

func fit(t *testing.T, batch *episode.Batch) (*Guard, error) {
	t.Helper()
	return Fit(t.Context(), experiencetest.Forecast(t, batch, 10), episode.Batches(batch), Options{})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// guards returns an untried guard for continuous actions, and one for discrete ones. The tests share them.
func guards(t *testing.T) []*Guard {
	fitOnce.Do(func() {
		fitted = []*Guard{must(fit(t, continuous(outward, 0.1).Play(800, 1))), must(fit(t, discrete(fleeing, 0.8).Play(800, 1)))}
	})
	return fitted
}

var (
	fitOnce sync.Once
	fitted  []*Guard
)

func (g *Guard) around(act policy) policy {
	return func(s []float32) float32 { return must(g.Apply(s, []float32{act(s)}))[0] }
}

func column(values ...float32) episode.Rows { return episode.Rows{Width: 1, Values: values} }

func TestADeterministicPolicyFailsLess(t *testing.T) {
	all := guards(t)
	for name, worlds := range map[string][2]experiencetest.World{
		"continuous": {continuous(outward, 0), continuous(must(all[0].With(Setting{Shift: 0.3})).around(outward), 0)},
		"discrete":   {discrete(fleeing, 0), discrete(must(all[1].With(Setting{Shift: 0.6})).around(fleeing), 0)},
	} {
		if before, after := worlds[0].FailureRate(500), worlds[1].FailureRate(500); before < 0.2 || after > before/4 {
			t.Errorf("%s: the failure rate went from %.3f to %.3f", name, before, after)
		}
	}
}

func TestAnUntriedGuardDoesNotAct(t *testing.T) {
	g := guards(t)[0]
	if _, err := g.Apply([]float32{0.8}, []float32{0}); !errors.Is(err, ErrUntried) {
		t.Errorf("got %v", err)
	}
	for _, s := range []Setting{{}, {Shift: 1.5}, {Shift: math.NaN()}, {Shift: 0.1, Danger: "far"}, {Shift: 0.1, Gate: "open"}} {
		if _, err := g.With(s); err == nil {
			t.Errorf("%+v was taken", s)
		}
	}
}

func TestAChangeKeepsToTheShiftTheBoundsAndTheLimits(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	limits := must(filter.New(filter.Limits{Anchor: filter.Vector{0.1}, Low: []*float64{new(-0.05)}}))
	for _, gate := range gates {
		for _, shift := range []float64{0.02, 0.3, 1} {
			free := must(guards(t)[0].With(Setting{Shift: shift, Gate: gate}))
			limited, changed := must(free.Within(limits)), 0
			for range 300 {
				state, proposed := []float32{2*rng.Float32() - 1}, []float32{0.25*rng.Float32() - 0.05}
				for _, g := range []*Guard{free, limited} {
					action := float64(must(g.Apply(state, proposed))[0])
					if math.Abs(action-float64(proposed[0])) > shift*0.2+1e-6 || math.Abs(action) > 0.2+1e-7 || g == limited && action < -0.05 {
						t.Fatalf("gate %s, shift %v: at %v, %v became %v", gate, shift, state, proposed, action)
					}
					if action != float64(proposed[0]) {
						changed++
					}
				}
			}
			if changed < 200 {
				t.Errorf("gate %s, shift %v: only %d actions changed", gate, shift, changed)
			}
		}
	}
}

// The naive twin of the slope is a finite difference of the logarithm of one critic's hazard.
func TestTheSlopeMatchesFiniteDifferences(t *testing.T) {
	g := guards(t)[0]
	one := &content{info: g.info, model: g.model, critics: g.critics[:1]}
	for danger := range dangers {
		for _, x := range []float32{-0.7, -0.4, 0.3, 0.6} {
			const step = 0.01
			views := one.look(t.Context(), column(x, x, x), column(0.05-step, 0.05, 0.05+step), danger)
			level := func(v view) float64 { return math.Log(-math.Log1p(-float64(v.danger))) }
			want := (level(views[2]) - level(views[0])) / (2 * step) * float64(g.model.Actions.Half(0))
			if got := float64(views[1].slope[0]); math.Abs(got-want) > 0.02*math.Abs(want)+1e-3 {
				t.Errorf("danger %d at %v: the slope is %v, and the difference %v", danger, x, got, want)
			}
		}
	}
}

func TestItSaysWhatItDid(t *testing.T) {
	g := must(must(guards(t)[0].With(Setting{Shift: 0.5})).Named([]string{"push to the right"}))
	changes := must(g.Explain(t.Context(), forecast.States{Rows: column(0.8, -0.8, 50)}, column(0.03, -0.03, 0.1)))
	for i, words := range []string{"less push to the right", "more push to the right"} {
		if c := changes[i]; c.Words != words || *c.RiskAfter >= *c.RiskBefore || *c.DangerAfter >= *c.DangerBefore {
			t.Errorf("%q, with the risk from %v to %v", c.Words, *c.RiskBefore, *c.RiskAfter)
		}
	}
	if far := changes[2]; far.Familiar || far.Action[0] != 0.1 || far.RiskBefore != nil || !strings.Contains(far.Words, "nothing like") {
		t.Errorf("an unfamiliar state got %+v", far)
	}
	switched := must(must(guards(t)[1].With(Setting{Shift: 0.5})).Explain(t.Context(), forecast.States{Rows: column(0.8, 0.8)}, column(1, 7)))
	if switched[0].Words != "action 0 in place of 1" || switched[1].Familiar || switched[1].Action[0] != 7 {
		t.Errorf("the discrete guard did %+v", switched)
	}
}

func TestASafeStateIsLeftAlone(t *testing.T) {
	// Beyond 0 the ridge is wide and has walls, and no agent comes back from there.
	world := continuous(outward, 0.1)
	open := world.Step
	world.Start = func(r *rand.Rand) []float32 { return []float32{r.Float32() - 0.5 + 3*float32(r.IntN(2))} }
	world.Step = func(r *rand.Rand, s []float32, action float32) ([]float32, episode.End) {
		if s[0] > 2 {
			return []float32{min(max(s[0]+action-0.12, 2.5), 3.5)}, map[int]episode.End{0: episode.Safe}[r.IntN(10)]
		}
		return open(r, s, action)
	}
	untried := must(fit(t, world.Play(1500, 3)))
	for _, gate := range gates {
		c := must(must(untried.With(Setting{Shift: 1, Gate: gate})).Explain(t.Context(), forecast.States{Rows: column(3)}, column(0.1)))[0]
		if c.Action[0] != 0.1 || c.Words != "left alone: the state is safe" {
			t.Errorf("gate %s: %+v", gate, c)
		}
	}
}

func TestALogThatCannotTeachIsRefused(t *testing.T) {
	unheeded := continuous(outward, 0.1)
	unheeded.Step = experiencetest.Ridge(nil, func(float32) float32 { return 0.02 }).Step
	noActions := continuous(outward, 0.1).Play(200, 1)
	for i := range noActions.Segments {
		noActions.Segments[i].Actions = episode.Rows{}
	}
	for _, c := range []struct {
		batch *episode.Batch
		cause string
	}{
		{noActions, "holds no actions"},
		{continuous(outward, 0).Play(300, 1), "no exploration"},
		{continuous(func(s []float32) float32 { return 0.1 * float32(math.Sin(60*float64(s[0]))) }, 0).Play(2000, 1), "no exploration"},
		{discrete(func(s []float32) float32 { return fleeing([]float32{s[0] * (s[0]*s[0] - 0.09)}) }, 0).Play(300, 1), "no exploration"},
		{unheeded.Play(300, 1), "does not help to predict"},
		{continuous(outward, 0.1).Play(10, 1), "too little data"},
	} {
		_, err := fit(t, c.batch)
		if _, unsuited := errors.AsType[experience.Unsuited](err); !unsuited || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want %q", err, c.cause)
		}
	}
}

func TestAFileGivesBackTheSameGuard(t *testing.T) {
	for _, untried := range guards(t) {
		g := must(untried.With(Setting{Shift: 0.25, Danger: "long", Gate: "slope"}))
		data := must(g.MarshalBinary())
		read := must(Read(data))
		states, actions := forecast.States{Rows: column(-0.8, -0.1, 0.5, 0.8)}, column(0, 0, 1, 1)
		if !bytes.Equal(must(read.MarshalBinary()), data) || !reflect.DeepEqual(must(read.Explain(t.Context(), states, actions)), must(g.Explain(t.Context(), states, actions))) {
			t.Error("the guard changed on its way through a file")
		}
		if _, isSet := must(Read(must(untried.MarshalBinary()))).Setting(); isSet {
			t.Error("an untried guard came back with a setting")
		}
		for want, bad := range map[string][]byte{"cut short": data[:len(data)/2], `holds a "forecast"`: must(g.Forecast().MarshalBinary()), "changed": slices.Concat(data, []byte{0})} {
			if _, err := Read(bad); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}
