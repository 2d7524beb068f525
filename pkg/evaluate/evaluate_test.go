package evaluate_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/brink-rl/brink/internal/testkit/drift"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/evaluate"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/model"
	"github.com/brink-rl/brink/pkg/spec"
)

var settings = spec.Settings{Features: drift.Features}

func logOf(producer string, episodes []episode.Segment, steps int) episode.Source {
	return episode.Batches(drift.Batches(episode.Batch{Producer: producer}, episodes, steps)...)
}

func isFatal(s episode.Segment) bool { return s.End == episode.Fatal }

func split(t *testing.T, log episode.Source, options evaluate.Options) *evaluate.Report {
	t.Helper()
	report, err := evaluate.Split(t.Context(), settings, log, options)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestASplitKeepsEpisodesWholeAndFailuresInProportion(t *testing.T) {
	episodes := drift.Episodes(1, 120)
	r := split(t, logOf("p", episodes, 1e6), evaluate.Options{})
	steps := 0
	for _, s := range episodes {
		steps += s.Steps()
	}
	failures := int(r.Learned.Failures) + r.HeldOut.FailedEpisodes
	if r.Learned.Episodes != 90 || r.HeldOut.Episodes != 30 || int(r.Learned.Transitions)+r.HeldOut.States != steps ||
		math.Abs(float64(r.HeldOut.FailedEpisodes)-float64(failures)/4) > 0.5 {
		t.Errorf("%d steps were split into %+v and %+v", steps, r.Learned, r.HeldOut)
	}
	if diff := cmp.Diff(r, split(t, logOf("p", episodes, 13), evaluate.Options{})); diff != "" {
		t.Errorf("smaller batches changed the report: %s", diff)
	}
	if other := split(t, logOf("p", episodes, 1e6), evaluate.Options{Seed: 1}); other.HeldOut == r.HeldOut {
		t.Error("another seed gave the same split")
	}
	again := drift.Batches(episode.Batch{Producer: "again"}, episodes[:7], 500)
	twice := split(t, episode.Batches(append(drift.Batches(episode.Batch{Producer: "p"}, episodes, 1e6), again...)...), evaluate.Options{})
	if r.Copies = 7; !cmp.Equal(r, twice) {
		t.Errorf("copies changed the report: %s", cmp.Diff(r, twice))
	}
}

func TestWhatCannotBeMeasuredIsSaid(t *testing.T) {
	learned := logOf("p", drift.Episodes(4, 30), 500)
	safe := logOf("q", slices.DeleteFunc(drift.Episodes(5, 12), isFatal), 500)
	for want, held := range map[string]episode.Source{
		"no scored state comes before a failure":     safe,
		"takes 24 scored episodes without a failure": safe,
	} {
		r, err := evaluate.HeldOut(t.Context(), settings, learned, held, evaluate.Options{})
		if err != nil || !strings.Contains(strings.Join(r.Warnings, "\n"), want) || (r.AUROC == nil) != (r.HeldOut.Doomed == 0) {
			t.Errorf("got %+v and %v, want %q", r, err, want)
		}
	}
	if _, err := evaluate.HeldOut(t.Context(), settings, learned, learned, evaluate.Options{}); !strings.Contains(fmt.Sprint(err), "all repeat learned ones") {
		t.Errorf("scoring the learned log gave %v", err)
	}
	for want, log := range map[error]episode.Source{evaluate.ErrNoFailure: safe, evaluate.ErrTooFewEpisodes: logOf("p", drift.Episodes(6, 1), 500)} {
		if _, err := evaluate.Split(t.Context(), settings, log, evaluate.Options{}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

// falls returns episodes that hover until, in a share of them, x climbs for 15 steps to a fall.
// A time limit cuts the given share of those a few steps before it.
func falls(seed uint64, count int, falling, cut float64) []episode.Segment {
	random := rand.New(rand.NewPCG(seed, 0))
	episodes := make([]episode.Segment, count)
	for i := range episodes {
		s := episode.Segment{Episode: fmt.Sprint(i), States: episode.Rows{Width: 2}, End: episode.Truncated}
		for range 60 {
			s.States.Values = append(s.States.Values, 0.1*random.Float32(), random.Float32())
		}
		if random.Float64() < falling {
			climb := 15
			if random.Float64() < cut {
				climb -= 2
			} else {
				s.End = episode.Fatal
			}
			for step := range climb {
				s.States.Values = append(s.States.Values, 0.3+0.05*float32(step)+0.01*random.Float32(), random.Float32())
			}
		}
		episodes[i] = s
	}
	return episodes
}

func TestEpisodesCutJustBeforeAFallAreNoFalseAlarms(t *testing.T) {
	settings := spec.Settings{Features: drift.Features, Horizon: 15}
	held := falls(2, 200, 0.4, 0.5)
	r, err := evaluate.HeldOut(t.Context(), settings, logOf("p", falls(1, 200, 0.4, 0.5), 500), logOf("q", held, 500), evaluate.Options{})
	if err != nil {
		t.Fatal(err)
	}
	truncated := len(slices.DeleteFunc(held, isFatal))
	if r.HeldOut.Unseen != truncated*(settings.Horizon-1) {
		t.Errorf("%d truncated episodes have %d unseen states", truncated, r.HeldOut.Unseen)
	}
	if a := r.Alerts; a.Threshold > 0.5 || a.Warned.Rate < 0.95 || a.FalseAlarms.Rate > 0.1 {
		t.Errorf("the threshold is %v, with warnings of %+v and false alarms of %+v", a.Threshold, a.Warned, a.FalseAlarms)
	}
	if top := r.Calibration[len(r.Calibration)-1]; *r.AveragePrecision < 0.9 || top.Observed < 0.99 {
		t.Errorf("the average precision is %v, and the highest bin %+v", *r.AveragePrecision, top)
	}
}

func TestAnEpisodeShorterThanTheHorizonIsNeitherSurvivalNorFailure(t *testing.T) {
	held := drift.Episodes(5, 80)
	learned := logOf("p", drift.Episodes(4, 60), 500)
	before, err := evaluate.HeldOut(t.Context(), settings, learned, logOf("q", held, 500), evaluate.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range slices.DeleteFunc(drift.Episodes(6, 40), func(s episode.Segment) bool { return s.Steps() < 6 }) {
		s = s.Slice(s.Steps()-5, s.Steps()-1)
		s.Episode, s.End = "cut "+s.Episode, episode.Truncated
		held = append(held, s)
	}
	after, err := evaluate.HeldOut(t.Context(), settings, learned, logOf("q", held, 500), evaluate.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if *after.AveragePrecision != *before.AveragePrecision || !cmp.Equal(after.Calibration, before.Calibration) || after.HeldOut.UnseenEpisodes != len(held)-80 ||
		after.Alerts.Threshold != before.Alerts.Threshold || after.Agents[0].FalseAlarms.Of != before.Agents[0].FalseAlarms.Of {
		t.Errorf("the cut episodes changed %+v to %+v", before, after)
	}
}

// The naive twin explains one episode at a time. The model has history, and the two ways to end are two causes.
func TestLogLossesAreThoseOfTheModelsExplanations(t *testing.T) {
	withCauses := func(episodes []episode.Segment) []episode.Segment {
		for i := range episodes {
			if cause, fails := map[episode.End]string{episode.Fatal: "right", episode.Safe: "left"}[episodes[i].End]; fails {
				episodes[i].End, episodes[i].Cause = episode.Fatal, cause
			}
		}
		return episodes
	}
	const horizon = 10
	m, err := model.Build(t.Context(), spec.Settings{Features: drift.Features, Horizon: horizon, History: 3}, logOf("p", withCauses(drift.Episodes(1, 80)), 500))
	if err != nil {
		t.Fatal(err)
	}
	held := withCauses(drift.Episodes(2, 120))
	r, err := evaluate.Score(t.Context(), m, logOf("q", held, 17), evaluate.Options{})
	if err != nil || len(r.Causes) != 2 || r.Forecast != m.Forecast().ID() {
		t.Fatalf("got %+v and %v", r, err)
	}
	sums, states := map[string]float64{}, 0.0
	for _, s := range held {
		explanations, err := m.Explain(t.Context(), forecast.Consecutive(s.States, 0), spec.Query{})
		if err != nil {
			t.Fatal(err)
		}
		for i, e := range explanations[:s.Steps()] {
			if !isFatal(s) && s.Steps()-i < horizon {
				continue
			}
			states++
			e.RiskByCause["any"] = *e.Risk
			for cause, chance := range e.RiskByCause {
				if !isFatal(s) || s.Steps()-i > horizon || cause != "any" && cause != s.Cause {
					chance = 1 - chance
				}
				sums[cause] -= math.Log(min(max(chance, 1e-6), 1-1e-6))
			}
		}
	}
	for cause, got := range map[string]*float64{"any": r.LogLoss, "left": r.Causes[0].LogLoss, "right": r.Causes[1].LogLoss} {
		if math.Abs(*got-sums[cause]/states) > 1e-6 {
			t.Errorf("the log loss of %s is %v, not %v", cause, *got, sums[cause]/states)
		}
	}
	if *r.LogLoss >= *r.ConstantLogLoss || *r.Causes[0].AUROC < 0.9 || r.Causes[0].Episodes+r.Causes[1].Episodes != r.HeldOut.FailedEpisodes {
		t.Errorf("got %+v, with the causes %+v", r, r.Causes)
	}
}

func ExampleSplit() {
	log := episode.Batches(drift.Batches(episode.Batch{Producer: "worker"}, drift.Episodes(1, 200), 1000)...)
	report, _ := evaluate.Split(context.Background(), spec.Settings{Features: []string{"x", "y"}}, log, evaluate.Options{})
	fmt.Printf("AUROC %.1f on %d episodes\n", *report.AUROC, report.HeldOut.Episodes)
	// Output: AUROC 0.9 on 50 episodes
}
