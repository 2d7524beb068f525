package forecast

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

func TestAFitDependsOnNeitherNamesNorThreads(t *testing.T) {
	settings := cartSettings(3)
	first := fitted(t, settings, carts(settings, 60, 1), Options{Position: 5})

	renamed := carts(settings, 60, 1)
	for _, e := range renamed {
		e.Producer, e.Episode, e.Ordinal, e.Position = "other", "x"+e.Episode, 3*e.Ordinal+1, 9
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	second := fitted(t, settings, renamed, Options{Position: 77})
	states := Consecutive(renamed[0].States, 0)
	if first.ID() != second.ID() || !slices.Equal(risksOf(t, first, states), risksOf(t, second, states)) || second.Info().Position != 77 {
		t.Errorf("the fits differ: %+v and %+v", first.Info(), second.Info())
	}
	settings.Seed = 1
	if other := fitted(t, settings, renamed, Options{}); other.ID() == first.ID() {
		t.Error("another seed gave the same forecast")
	}
}

func TestAFitNeedsAFailureAndASurvival(t *testing.T) {
	settings := spec.Settings{Features: []string{"x"}}
	ending := func(end episode.End) episode.Segment {
		return episode.Segment{States: episode.Rows{Width: 1, Values: []float32{0, 1}}, End: end}
	}
	for want, segments := range map[error][]episode.Segment{
		ErrNoFailure:  {ending(episode.Safe), ending(episode.Truncated)},
		ErrNoSurvival: {ending(episode.Fatal), ending(episode.Truncated), ending(episode.Open)},
		nil:           {ending(episode.Fatal), ending(episode.Safe)},
	} {
		if _, err := Fit(t.Context(), settings, episodesOf(settings, segments...), Options{}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

// A countdown is a context that ends once it has been asked so many times.
type countdown struct {
	context.Context
	left atomic.Int64
}

func (c *countdown) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func TestAFitThatIsCancelledAtAnyStageStops(t *testing.T) {
	episodes := walks(30, 1)
	looks := func(allowed int64) (int64, error) {
		ctx := &countdown{Context: t.Context()}
		ctx.left.Store(allowed)
		_, err := Fit(ctx, gridSettings, episodes, Options{Discrete: true})
		return allowed - ctx.left.Load(), err
	}
	all, err := looks(math.MaxInt32)
	if err != nil {
		t.Fatal(err)
	}
	for stage := range int64(24) {
		if _, err := looks(all * stage / 24); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled at look %d of %d, it returned %v", all*stage/24, all, err)
		}
	}
}

func TestOddLogsGiveFiniteAnswers(t *testing.T) {
	rng := seeded(1)
	values := []float32{0, 0, 1, -1, 1e-40, 1e-10, 9999, 1e30, math.MaxFloat32, -math.MaxFloat32, 16777216, 16777218}
	for round := range 40 {
		settings := spec.Settings{Features: []string{"a", "b", "c"}[:1+rng.IntN(3)], Horizon: []int{1, 3, 20, 10_000}[rng.IntN(4)], History: rng.IntN(3)}
		kinds := 1 + rng.IntN(len(values))
		segments := make([]episode.Segment, 2+rng.IntN(12))
		for i := range segments {
			s := &segments[i]
			s.States.Width, s.End = len(settings.Features), []episode.End{episode.Fatal, episode.Safe, episode.Truncated, episode.Open}[i%4]
			for range s.States.Width * (1 + rng.IntN(5)) {
				s.States.Values = append(s.States.Values, values[(round+rng.IntN(kinds))%len(values)])
			}
		}
		f := fitted(t, settings, episodesOf(settings, segments...), Options{Discrete: round%3 == 0})
		for _, s := range segments {
			explanations := explained(t, f, Consecutive(s.States, 0), ExplainOptions{Changes: 3})
			if _, err := json.Marshal([]any{f.Info(), explanations}); err != nil {
				t.Fatalf("round %d: %v", round, err)
			}
		}
	}
}

func TestIrrelevantFeaturesCostLittle(t *testing.T) {
	noisy := cartSettings(60)
	train, fresh := carts(noisy, 200, 1), carts(noisy, 300, 2)
	want := scored(t, fitted(t, cartSettings(0), only(2, train), Options{}), only(2, fresh))
	f := fitted(t, noisy, train, Options{})
	got := scored(t, f, fresh)
	if importance := f.Info().Importance; got.AveragePrecision < want.AveragePrecision-0.03 || got.LogLoss > 1.25*want.LogLoss || slices.Max(importance[2:]) > 0.1*importance[0] {
		t.Errorf("the scores are %+v without noise and %+v with it; the importance is %.3f", want, got, importance)
	}
}

// only returns the episodes with their first few features.
func only(features int, episodes []*dataset.Episode) []*dataset.Episode {
	var narrowed []*dataset.Episode
	for _, e := range episodes {
		copied := *e
		copied.States = episode.Rows{Width: features}
		for i := range e.States.Len() {
			copied.States.Values = append(copied.States.Values, e.States.Row(i)[:features]...)
		}
		narrowed = append(narrowed, &copied)
	}
	return narrowed
}

func TestALogOfNoiseGivesNoConfidentRisk(t *testing.T) {
	settings, rng := spec.Settings{Features: []string{"a", "b", "c"}}, seeded(1)
	episodes := func(count int) []*dataset.Episode {
		segments := make([]episode.Segment, count)
		for i := range segments {
			own := []float32{rng.Float32(), rng.Float32(), rng.Float32()} // it tells the episode, and nothing of its end
			segments[i] = episode.Segment{States: episode.Rows{Width: 3, Values: slices.Repeat(own, 20)}, End: []episode.End{episode.Fatal, episode.Safe, episode.Safe}[i%3]}
		}
		return episodesOf(settings, segments...)
	}
	blind := -math.Log(1.0/3)/3 - 2*math.Log(2.0/3)/3
	if got := scored(t, fitted(t, settings, episodes(150), Options{}), episodes(600)); got.LogLoss > 1.05*blind {
		t.Errorf("the log loss is %.3f, where the share of failures alone gives %.3f", got.LogLoss, blind)
	}
}

func TestAConstantFeatureGetsNoWeight(t *testing.T) {
	settings := cartSettings(0)
	settings.Derived = []spec.Derived{{Name: "g", Expression: "9.81"}}
	f := fitted(t, settings, carts(settings, 30, 1), Options{})
	if e := explainedOne(t, f, 0.8, 0.02); e.Direction[2] != 0 || f.Info().Importance[2] != 0 || len(e.TopFeatures) != 2 || !e.Familiar {
		t.Errorf("got %+v", e)
	}
}

func TestOneWildEpisodeSpoilsNothing(t *testing.T) {
	settings := cartSettings(1)
	fresh := carts(settings, 100, 2)
	want := scored(t, fitted(t, settings, carts(settings, 100, 1), Options{}), fresh)
	for name, values := range map[string][]float32{
		"one feature": slices.Repeat([]float32{9999, 0, 0, 9998, 0, 1}, 8),
		"all":         slices.Repeat([]float32{1e30, 1e30, 1e30}, 16),
		"stuck":       slices.Repeat([]float32{0.1, 0, 0}, 280_000),
	} {
		wild := episodesOf(settings, episode.Segment{States: episode.Rows{Width: 3, Values: values}, End: episode.Truncated})
		f := fitted(t, settings, append(carts(settings, 100, 1), wild...), Options{})
		if got := scored(t, f, fresh); got.AveragePrecision < want.AveragePrecision-0.02 || got.LogLoss > 1.25*want.LogLoss {
			t.Errorf("%s: the scores went from %+v to %+v", name, want, got)
		}
		if deviation := f.Deviations()[0]; deviation < 0.3 || deviation > 0.7 || explainedOne(t, f, 9999, 0, 0).Familiar || !explainedOne(t, f, 0.3, 0.01, 1).Familiar {
			t.Errorf("%s: what is usual has changed; x has the deviation %v", name, deviation)
		}
	}
}

// In these episodes the state says nothing, and each step fails with a fixed chance.
func TestRiskAllowsForCensoringAndWeights(t *testing.T) {
	const chance = 0.02
	settings, rng := spec.Settings{Features: []string{"x"}}, seeded(1)
	var segments []episode.Segment
	for range 3000 {
		s := episode.Segment{States: episode.Rows{Width: 1, Values: []float32{0}}, End: episode.Truncated}
		for limit := 5 + rng.IntN(40); s.Steps() < limit && s.End != episode.Fatal; {
			s.States.Values = append(s.States.Values, 0)
			if rng.Float64() < chance {
				s.End, s.States.Values[s.Steps()] = episode.Fatal, 1
			}
		}
		segments = append(segments, s)
	}
	var thinned []*dataset.Episode
	for i, e := range episodesOf(settings, segments...) {
		if !e.Failed() {
			e.Weight = 4
		}
		if e.Failed() || i%4 == 0 {
			thinned = append(thinned, e)
		}
	}
	for _, discrete := range []bool{false, true} {
		for _, at := range explainedOne(t, fitted(t, settings, thinned, Options{Discrete: discrete}), 0).RiskByHorizon {
			if want := 1 - math.Pow(1-chance, float64(at.Horizon)); at.Horizon <= 28 && math.Abs(at.Risk-want) > 0.12*want+0.005 {
				t.Errorf("discrete %v: the risk within %d steps is %.3f, want %.3f", discrete, at.Horizon, at.Risk, want)
			}
		}
	}
}

func TestHistoryShowsWhatTheStateHides(t *testing.T) {
	train, fresh := carts(cartSettings(0), 150, 1), carts(cartSettings(0), 300, 2)
	whole := scored(t, fitted(t, cartSettings(0), train, Options{}), fresh)
	settings := spec.Settings{Features: []string{"x"}, Horizon: 10}
	without := scored(t, fitted(t, settings, only(1, train), Options{}), only(1, fresh))
	settings.History = 4
	with := scored(t, fitted(t, settings, only(1, train), Options{}), only(1, fresh))
	if lost := without.LogLoss - whole.LogLoss; lost < 0.02 || with.LogLoss > whole.LogLoss+lost/3 {
		t.Errorf("the log loss is %.3f with the velocity, %.3f without it, and %.3f with history in its place", whole.LogLoss, without.LogLoss, with.LogLoss)
	}
}

func TestOneLongEpisodeIsHeldOutInPieces(t *testing.T) {
	settings := cartSettings(0)
	settings.Risky = "x > 0.8"
	run := func(seed uint64) []*dataset.Episode {
		s, rng := episode.Segment{States: episode.Rows{Width: 2}, End: episode.Open}, seeded(seed)
		for x, v := 0.0, 0.0; s.Steps() < 20_000; x, v = x+v, 0.95*v-0.005*x+0.012*rng.NormFloat64() {
			s.States.Values = append(s.States.Values, float32(x), float32(v))
		}
		return episodesOf(settings, s)
	}
	f := fitted(t, settings, run(1), Options{})
	got, info := scored(t, f, run(2)), f.Info()
	if got.AveragePrecision < 0.8 || info.Scores == nil || info.Alerting.CalibratedOn != api.OnNothing {
		t.Errorf("the scores are %+v, and the forecast is %+v", got, info)
	}
}

func TestFalseAlarmsStayNearTheRateAcrossRefits(t *testing.T) {
	const refits = 6
	settings := cartSettings(2)
	settings.FalseAlarmRate = 0.1
	fresh := carts(settings, 1000, 100)
	var alarms, survivors, calibrating float64
	for seed := range uint64(refits) {
		f := fitted(t, settings, carts(settings, 200, seed), Options{})
		calibrating += float64(f.Info().Alerting.Episodes)
		for _, e := range fresh {
			if peak, ok := e.Peak(risksOf(t, f, Consecutive(e.States, 0)), settings.Horizon); ok {
				survivors++
				if peak > f.Info().Alerting.Threshold {
					alarms++
				}
			}
		}
	}
	margin := 2 * math.Sqrt(0.1*0.9*(1/calibrating+refits/survivors))
	if rate := alarms / survivors; math.Abs(rate-0.1) > margin || margin > 0.04 {
		t.Errorf("false alarms came in %.3f of the episodes, want 0.1 within %.3f", rate, margin)
	}
}

func BenchmarkFitASmallLog(b *testing.B) {
	settings := cartSettings(2)
	episodes := carts(settings, 20, 1)
	for b.Loop() {
		fitted(b, settings, episodes, Options{})
	}
}

func BenchmarkFitAWideLog(b *testing.B) {
	settings := cartSettings(episode.MaxWidth - 2)
	episodes := carts(settings, 200, 1)
	var f *Forecast
	for b.Loop() {
		f = fitted(b, settings, episodes, Options{})
	}
	b.ReportMetric(scored(b, f, carts(settings, 100, 2)).AveragePrecision, "precision")
}
