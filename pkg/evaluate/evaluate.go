// Package evaluate measures how well a model's forecast warns of failures in
// episodes that the model has not learned.
//
// Neighbouring states of an episode are nearly copies of each other, so the
// episode is the unit of everything random here: the split, the intervals, and
// the choice of an alert threshold. A state whose outcome nobody saw, as package
// dataset decides, counts neither for the forecast nor against it.
package evaluate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// DefaultHoldOut is the share of a log's episodes that Split holds out.
const DefaultHoldOut = 0.25

var (
	// ErrNoFailure is returned where the episodes to learn from hold no failure.
	ErrNoFailure = errors.New("the episodes to learn from hold no failure, so the model knows nothing of risk")
	// ErrTooFewEpisodes is returned where nothing is left to score.
	ErrTooFewEpisodes = errors.New("there are too few episodes to hold any out")
)

// Options say how to evaluate. The zero value has the defaults.
type Options struct {
	// Seed fixes the split, the resamples and the folds.
	Seed uint64
	// HoldOut is the share of the episodes that Split holds out, between 0 and 1.
	HoldOut float64
	// Lead, if above 0, has the report choose a horizon and a threshold that warn so many steps ahead.
	Lead int
	// Strict makes a batch that fails the schema's check an error. Otherwise it
	// is left out, as a live model leaves it out.
	Strict bool
	// Progress, if set, is called with the transitions that a stage has done.
	Progress func(stage Stage, transitions int64)
}

// A Stage is a part of the work that reports its progress.
type Stage string

const (
	Building Stage = "building"
	Scoring  Stage = "scoring"
)

func (o Options) report(stage Stage, transitions int64) {
	if o.Progress != nil {
		o.Progress(stage, transitions)
	}
}

func (o Options) reading() dataset.Options {
	return dataset.Options{Strict: o.Strict, StatesOnly: true}
}

// The uses of chance, each with a stream of its own.
const (
	forSplit uint64 = iota
	forFolds
	forResamples // and up: one for each resample
)

func (o Options) random(use uint64) *rand.Rand { return rand.New(rand.NewPCG(o.Seed, use)) }

// Split builds a model from most of a log's episodes and scores it on the rest.
// Episodes that were only monitored are never learned. One that repeats an earlier one is left out.
func Split(ctx context.Context, settings spec.Settings, log episode.Source, options Options) (*Report, error) {
	schema, err := spec.Compile(settings)
	if err != nil {
		return nil, err
	}
	seen := map[uint64]int{}
	log, copies, err := without(ctx, schema, log, options, func(digest uint64) bool { seen[digest]++; return seen[digest] > 1 })
	if err != nil {
		return nil, err
	}
	learned, held, err := split(ctx, schema, log, options)
	if err != nil {
		return nil, err
	}
	m, err := build(ctx, settings, learned, options)
	if err != nil {
		return nil, err
	}
	return score(ctx, m, held, copies, options)
}

// HeldOut builds a model from one log and scores it on another, as Unseen does.
func HeldOut(ctx context.Context, settings spec.Settings, learned, held episode.Source, options Options) (*Report, error) {
	m, err := build(ctx, settings, learned, options)
	if err != nil {
		return nil, err
	}
	return Unseen(ctx, m, learned, held, options)
}

// Unseen scores a model on those episodes of a log that repeat none of the log that it has learned.
func Unseen(ctx context.Context, m Model, learned, held episode.Source, options Options) (*Report, error) {
	schema, err := spec.Compile(m.Settings())
	if err != nil {
		return nil, err
	}
	known, err := digests(ctx, schema, learned, options)
	if err != nil {
		return nil, err
	}
	sorted := slices.Sorted(maps.Values(known))
	held, copies, err := without(ctx, schema, held, options, func(digest uint64) bool {
		_, found := slices.BinarySearch(sorted, digest)
		return found
	})
	if err != nil {
		return nil, err
	}
	report, err := score(ctx, m, held, copies, options)
	if copies > 0 && errors.Is(err, ErrTooFewEpisodes) {
		err = fmt.Errorf("%w: the %d to be scored all repeat learned ones", err, copies)
	}
	return report, err
}

func build(ctx context.Context, settings spec.Settings, learned episode.Source, options Options) (Model, error) {
	settings, err := engine.DeclareRange(ctx, settings, learned)
	if err != nil {
		return nil, err
	}
	return engine.Analyze(ctx, settings, learned, engine.BuildOptions{
		Strict:   options.Strict,
		Progress: func(transitions int64) { options.report(Building, transitions) },
	})
}

// A Model is what Score needs of one. The Model of package model has it.
type Model interface {
	Settings() spec.Settings
	Summary() api.Summary
	Learned() func(producer, episode string) bool
	Assess(ctx context.Context, states forecast.States) ([]api.Explanation, error)
}

// Score scores a model on episodes that it has not learned.
func Score(ctx context.Context, m Model, held episode.Source, options Options) (*Report, error) {
	return score(ctx, m, held, 0, options)
}

func score(ctx context.Context, m Model, held episode.Source, copies int, options Options) (*Report, error) {
	summary, settings := m.Summary(), m.Settings()
	if summary.Failures == 0 {
		return nil, ErrNoFailure
	}
	var id string
	s := scorer{model: m, settings: settings, horizons: []int{settings.Horizon}}
	if f := summary.Forecast; f != nil {
		id, s.causes, s.horizons = f.ID, f.Causes, f.Horizons
	}
	traces, err := s.trace(ctx, held, options)
	if err != nil {
		return nil, err
	}
	if len(traces) == 0 {
		return nil, ErrTooFewEpisodes
	}
	report := &Report{
		Forecast: id,
		Horizon:  settings.Horizon,
		Seed:     options.Seed,
		Learned:  Learned{summary.Episodes, summary.Transitions, summary.Failures, summary.Nodes, summary.Epsilon},
		HeldOut:  count(traces),
		Ranking:  rank(ctx, traces, riskOf, options),
		Paper: Paper{
			Risky:  rank(ctx, traces, func(s state) float64 { return indicator(s.risky) }, options),
			Graded: rank(ctx, traces, func(s state) float64 { return s.graded }, options),
			Hops:   rank(ctx, traces, func(s state) float64 { return s.nearness }, options),
		},
		Causes:      scoreCauses(ctx, traces, s.causes, options),
		Calibration: calibrate(traces),
		Early:       rankEarly(ctx, traces, options),
		Copies:      copies,
		Horizons:    []Alerts{},
	}
	var own *replay
	replays := replayAll(ctx, traces, s.horizons, settings.FalseAlarmRate, options)
	for _, r := range replays {
		report.Horizons = append(report.Horizons, r.Alerts)
		if r.Horizon == settings.Horizon && r.AskedRate == settings.FalseAlarmRate {
			own, report.Alerts = r, &r.Alerts
		}
	}
	report.Agents = rankAgents(traces, s.outcomes.Episodes(), own)
	if options.Lead > 0 {
		report.Lead = chooseForLead(replays, options.Lead)
	}
	report.LogLoss, report.ConstantLogLoss = logLoss(traces)
	report.Warnings = append(report.caveats(settings.FalseAlarmRate, overlap(m, traces), options.Lead), unlearned(summary)...)
	if summary.Forecast == nil { // its summary says why
		report.Warnings = append(report.Warnings, summary.Warnings...)
	}
	return report, ctx.Err()
}

// overlap counts the scored episodes that the model remembers learning.
func overlap(m Model, traces []*episodeTrace) int {
	learned := m.Learned()
	shared := 0
	for _, t := range traces {
		if learned(t.producer, t.name) {
			shared++
		}
	}
	return shared
}

func unlearned(summary api.Summary) []string {
	if summary.Unmerged == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the node budget kept %d transitions out of the model; raise it, or epsilon", summary.Unmerged)}
}

func indicator(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
