package forecast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/spec"
)

var (
	// ErrNoFailure is returned for a log without a failure.
	ErrNoFailure = errors.New("the model has seen no failure, so it knows nothing of risk")
	// ErrNoSurvival is returned where no state is known to have survived the horizon.
	ErrNoSurvival = errors.New("the model has seen no state survive the horizon, so it has nothing to compare failures with; " +
		"say which episodes ended safely, or shorten the horizon")
)

// Options say what a fit cannot tell from the settings and the episodes.
type Options struct {
	// Discrete takes the risks from the Markov chain of the logged steps, unless the settings have a History.
	Discrete bool
	// Position is the stream position that the forecast names.
	Position uint64
}

// Fit learns a forecast from checked episodes, using all cores. An episode counts Weight times.
//
// On one kind of CPU, its risks and its id depend on nothing but the settings, and
// the order, states, outcomes and weights of the episodes. Each member of the
// ensemble leaves out a quarter of the episodes. The threshold and the scores of
// Info come from judging each episode by the member that left it out.
func Fit(ctx context.Context, settings spec.Settings, episodes []*dataset.Episode, options Options) (*Forecast, error) {
	schema, err := spec.Compile(settings)
	if err != nil {
		return nil, err
	}
	settings = schema.Settings()
	discrete := options.Discrete && settings.History == 0
	if err := checkEpisodes(settings, episodes, discrete); err != nil {
		return nil, err
	}
	rng := rand.New(rand.NewPCG(settings.Seed, 0))
	l, err := newLog(ctx, schema, episodes, rng)
	if err != nil {
		return nil, err
	}
	c := content{Settings: settings, Description: l.describe(options.Position), Scale: rangesOf(l)}
	if err := c.learn(ctx, l, rng); err != nil {
		return nil, err
	}
	c.keepExamples(l)

	var judge judge = &networkJudge{log: l, content: c}
	if discrete {
		steps := newChainSteps(ctx, l)
		c.Chain, c.Description.Kind = steps.solve(ctx), api.Chain
		judge = steps.judge(c.Scale)
	}
	if err := holdOut(ctx, l, judge, &c.Description); err != nil {
		return nil, err
	}
	c.Description.ID = c.digest()
	return assemble(c)
}

func checkEpisodes(settings spec.Settings, episodes []*dataset.Episode, discrete bool) error {
	failed, survived := false, discrete // a chain joins short runs into long ones
	for i, e := range episodes {
		if e.States.Len() == 0 || e.States.Width != len(settings.Features) {
			return fmt.Errorf("episode %d has %d states of %d values; it needs a state, and a value for each of the %d features",
				i, e.States.Len(), e.States.Width, len(settings.Features))
		}
		if !(e.Weight >= 0 && e.Weight <= 1e12) {
			return fmt.Errorf("episode %d has the weight %v; it must be from 0, which counts as 1, to 1e12", i, e.Weight)
		}
		failed = failed || e.Failed()
		for step := 0; step < e.States.Len() && !survived; step++ {
			survived = e.Fate(step).Within(settings.Horizon) == dataset.Survived
		}
	}
	switch {
	case !failed:
		return ErrNoFailure
	case !survived:
		return ErrNoSurvival
	}
	return nil
}

func (l *log) describe(position uint64) api.Forecast {
	settings := l.schema.Settings()
	d := api.Forecast{
		Position: position, Kind: api.Networks, Features: l.schema.Features(), Causes: l.causes,
		Horizon: settings.Horizon, Horizons: l.edges, History: settings.History,
	}
	for _, e := range l.episodes {
		count(&d.Learned, e)
	}
	return d
}

func count(c *api.EpisodeCounts, e *dataset.Episode) {
	c.Episodes++
	c.Transitions += int64(e.Steps())
	if e.Failed() {
		c.FailedEpisodes++
	}
}

// learn fits the scale, the networks and what is familiar.
func (c *content) learn(ctx context.Context, l *log, rng *rand.Rand) error {
	lesson := &lesson{log: l, chances: l.emphasis(), base: l.baseLogits(), steps: stepsFor(len(l.rows))}

	// What is usual is measured on samples of the rows: by their weights, or with those near a failure favoured.
	misleading := l.misleading(ctx, c.Scale)
	weights := make([]float32, len(l.rows))
	for i, r := range l.rows {
		weights[i] = r.weight
	}
	usual, mixed := without(weights, misleading), without(lesson.chances, misleading)
	sampleSize := min(2*len(l.rows), 8192)
	sample, _ := draw(usual, sampleSize, rng)
	c.Scale.fitDeviations(l.statesAt(sample))

	screen := newScreen(ctx, l, lesson.chances, misleading, rng)
	importance := screen.importance(ctx, lesson.base, max(lesson.steps/4, 60), rng.Uint64())
	if ctx.Err() != nil {
		return ctx.Err()
	}
	sample, _ = draw(mixed, sampleSize, rng)
	lesson.shapes = c.chooseInputs(l, screen.sources, importance, sample)
	lesson.locate(ctx, c.Inputs, rng)
	c.trainMembers(ctx, lesson, rng.Uint64())
	lesson.calibrate(ctx, c.Members, rng)
	if ctx.Err() != nil {
		return ctx.Err()
	}

	c.Space = newSpace(c.Description.Importance, c.Scale)
	anchors, others := l.splitForFamiliarity(mixed, usual, sampleSize, rng)
	c.fitFamiliarity(anchors, others, rng)
	return nil
}

// chooseInputs keeps the sources that matter, with knots among their values at the sampled rows.
func (c *content) chooseInputs(l *log, sources []source, importance []float64, sample []int32) []shape {
	order := descending(importance)
	top := importance[order[0]] + 1e-12
	kept := 1
	for kept < min(maxInputs, len(order)) && importance[order[kept]] > 0 && (kept < leastInputs || importance[order[kept]] > leastImportance*top) {
		kept++
	}
	shapes := make([]shape, kept)
	parallel.For(kept, 1, func(k int) {
		from, values := sources[order[k]], make([]float32, len(sample))
		for i, r := range sample {
			m := l.moment(&l.rows[r])
			readSources(values[i:], []source{from}, &m, l.lags)
		}
		var unit float32
		if from.Summary == present {
			unit = c.Scale.Deviation[from.Feature]
		}
		gate := math.Pow(max((importance[order[k]]+1e-12)/top, 1e-3), gatePower)
		shapes[k] = newShape(from, values, unit, float32(gate))
	})
	byFeature := make([]float64, len(c.Description.Features))
	for k, s := range shapes {
		c.Inputs = append(c.Inputs, s.input)
		byFeature[s.Feature] += importance[order[k]]
	}
	total := cmp.Or(sum(byFeature), 1)
	for j := range byFeature {
		byFeature[j] /= total
	}
	c.Description.Importance = byFeature
	return shapes
}

// trainMembers trains a member for each fold, which leaves that fold out.
func (c *content) trainMembers(ctx context.Context, l *lesson, seed uint64) {
	c.Members = make([]*member, folds)
	parallel.For(folds, 1, func(fold int) {
		c.Members[fold] = l.train(ctx, fold, rand.New(rand.NewPCG(seed, uint64(fold))))
	})
}

// splitForFamiliarity samples states to place anchors among, and states of other
// pieces to measure against them. In a log too small for that, a state may be in both.
func (l *log) splitForFamiliarity(mixed, usual []float32, size int, rng *rand.Rand) (anchors, others [][]float32) {
	isOther := func(r *row) bool { return r.fold == 0 }
	if !slices.ContainsFunc(l.rows, func(r row) bool { return isOther(&r) }) {
		isOther = func(r *row) bool { return r.episode%folds == folds-1 }
	}
	pick := func(chances []float32, other bool) [][]float32 {
		excluded := make([]bool, len(l.rows))
		for i := range excluded {
			excluded[i] = isOther(&l.rows[i]) != other
		}
		sample, _ := draw(without(chances, excluded), size, rng)
		return l.statesAt(sample)
	}
	return pick(mixed, false), pick(usual, true)
}

// inParts calls do on all cores for consecutive parts of n indices, until the context ends.
func inParts(ctx context.Context, n int, do func(first, end int)) {
	const part = 1024
	parallel.For((n+part-1)/part, 1, func(k int) {
		if ctx.Err() == nil {
			do(k*part, min((k+1)*part, n))
		}
	})
}
