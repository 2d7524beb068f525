package guard

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

// Options say what a fit cannot tell from the log.
type Options struct {
	// Agent, if set, keeps that agent's episodes alone, even those that were only monitored.
	Agent string
	// Mean names the columns that hold the mean of a continuous action, before its noise. They make the check for exploration exact.
	Mean []string
}

// leastFailures is the number of failed episodes that danger is learned from, at least.
const leastFailures = 5

// Fit makes an untried guard from a log, using all cores. The forecast is that of the log's model, and
// its settings say what a failure is. The error for a log that cannot teach a guard names the cause.
func Fit(ctx context.Context, f *forecast.Forecast, source episode.Source, options Options) (*Guard, error) {
	log, err := experience.Load(ctx, f.Schema(), source, experience.Options{Agent: options.Agent, Mean: options.Mean})
	if err != nil {
		return nil, err
	}
	failures := log.Failures()
	if failures == 0 {
		return nil, log.CheckFailures()
	}
	if failures < leastFailures {
		return nil, experience.Unsuitedf("too little data: a guard needs at least %d episodes with a failure, and the log has %d. Log more episodes", leastFailures, failures)
	}
	seed := f.Schema().Settings().Seed
	model, err := dynamics.Fit(ctx, log, seed)
	if err != nil {
		return nil, err
	}
	c := &content{forecast: f, model: model, critics: fitCritics(ctx, model, log, f.Info().Horizons, seed)}
	c.info = api.Guard{Forecast: f.ID(), Log: log.Extent, Failures: failures, Notes: log.Extent.Notes()}
	for j := range model.Actions.Width() {
		c.info.ActionNames = append(c.info.ActionNames, fmt.Sprint("action ", j))
	}
	if model.Actions.Width() == 1 {
		c.info.ActionNames = []string{"action"}
	}
	c.describe()
	c.findUsual(ctx, log)
	c.info.ID = c.digest()
	return &Guard{content: c, danger: defaultDanger}, ctx.Err()
}

// describe sets what the forecast and the model say of the guard.
func (c *content) describe() {
	actions := &c.model.Actions
	c.info.Features, c.info.Check = c.forecast.Schema().Settings().Features, c.model.Check
	c.info.Discrete, c.info.Low, c.info.High = actions.Discrete(), actions.Low, actions.High
}

// Named returns the guard with a name for each value of an action, such as "torque on hip 1".
func (g *Guard) Named(names []string) (*Guard, error) {
	if len(names) != len(g.info.Low) {
		return nil, fmt.Errorf("there are %d names, but an action has %d values", len(names), len(g.info.Low))
	}
	for _, name := range names {
		if err := episode.CheckName("an action's name", name); err != nil {
			return nil, err
		}
	}
	changed := *g
	changed.content = &content{info: g.info, forecast: g.forecast, model: g.model, critics: g.critics, usual: g.usual}
	changed.info.ActionNames = slices.Clone(names)
	return &changed, nil
}

// findUsual measures, on a sample of the log, how steep the slopes or how strong the urges usually are.
func (c *content) findUsual(ctx context.Context, log *experience.Log) {
	const sampleSize, openFrom = 8000, 0.75
	all := log.StepRows()
	var rows []int
	for _, i := range experience.Sample(len(all), min(sampleSize, 100*sampleSize/c.model.Actions.CodeSize()), 0) {
		rows = append(rows, all[i])
	}
	states := episode.Rows{Width: log.States.Width, Values: experience.Gather(log.States, rows)}
	actions := episode.Rows{Width: log.Actions.Width, Values: experience.Gather(log.Actions, rows)}
	if c.info.Discrete { // an exploring step is no sign of what a deployed agent would do
		usual := c.model.Usual(ctx, states)
		for i := range rows {
			copy(actions.Row(i), c.model.Actions.Choices[slices.Index(usual.Row(i), slices.Max(usual.Row(i)))])
		}
	}
	for danger := range dangers {
		views := c.look(ctx, states, actions, danger)
		sorted := func(of func(*view) float32) []float32 {
			values := make([]float32, len(views))
			for i := range views {
				values[i] = of(&views[i])
			}
			slices.Sort(values)
			return values
		}
		if !c.info.Discrete {
			c.usual = append(c.usual, max(quantile(sorted(func(v *view) float32 { return v.steepness }), openFrom), leastSteepness))
			continue
		}
		for gate := range gates {
			urges := sorted(func(v *view) float32 { return v.urge(gate) })
			c.usual = append(c.usual, math.MaxFloat32) // at a shift of 0 it never switches
			for step := 1; step <= shiftSteps; step++ {
				c.usual = append(c.usual, quantile(urges, 1-float64(step)/shiftSteps))
			}
		}
	}
}

func quantile(sorted []float32, share float64) float32 {
	return sorted[int(share*float64(len(sorted)-1))]
}

// digest hashes all that decides an action.
func (c *content) digest() string {
	hash := sha256.New()
	fmt.Fprint(hash, c.info.Forecast, c.model.Actions)
	for _, network := range append([]*onnx.Network{c.model.Transition, c.model.Policy}, c.critics...) {
		_ = binary.Write(hash, binary.LittleEndian, network.Parameters) // a hash takes all
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
