// Package demo is what `brink demo` shows: a model that learns from a real
// training log of Gymnasium's LunarLander, and then watches an agent fly.
// experiments/cut_demo.py cuts the two logs.
package demo

import (
	"bytes"
	"context"
	_ "embed"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/brink-rl/brink/internal/load"
	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

var (
	//go:embed lander.npz
	trainingLog []byte
	//go:embed agent.npz
	agentLog []byte
)

const (
	modelName = "lander"
	// The last episodes of the training run are held back, and learned while the user watches.
	lateEpisodes = 40
	// The state that is explained comes this many steps before a crash that the model has not learned.
	stepsBeforeCrash = 10
	// The logs hold too few landings to place a threshold for the default rate.
	falseAlarmRate = 0.2
)

// play fills a model on an empty server and prints what it says. It then replays
// episodes until ctx ends or they run out.
func play(ctx context.Context, options client.Options, out io.Writer) error {
	c, err := client.New(options)
	if err != nil {
		return err
	}
	features, training, err := read(ctx, trainingLog)
	if err != nil {
		return err
	}
	_, flights, err := read(ctx, agentLog)
	if err != nil {
		return err
	}
	early, late := training[:len(training)-lateEpisodes], training[len(training)-lateEpisodes:]

	m := c.Model(modelName)
	settings := spec.Settings{
		Features: features, Actionable: []string{"x_velocity", "y_velocity", "angle", "angular_velocity"},
		FalseAlarmRate: falseAlarmRate,
	}
	if _, err := m.Create(ctx, api.Settings{Settings: settings}); err != nil {
		return err
	}
	trainer := m.Producer("training")
	trainer.Agent = "training"
	status, err := learn(ctx, m, trainer, early)
	if err != nil {
		return err
	}
	if err := introduce(ctx, m, status, flights, options.URL, out); err != nil {
		return err
	}

	pilot := m.Producer("deployed")
	pilot.Agent, pilot.Mode = "early-checkpoint", episode.Monitor
	replays, ctx := errgroup.WithContext(ctx)
	replays.Go(func() error { return replay(ctx, trainer, slices.Values(late), trainingPace) })
	replays.Go(func() error { return replay(ctx, pilot, rounds(flights), flightPace) })
	return replays.Wait()
}

// read returns a log's features, and each of its episodes as one segment.
func read(ctx context.Context, file []byte) (features []string, episodes []episode.Segment, err error) {
	log, err := logfile.Open(ctx, []string{"-"}, logfile.Options{Stdin: bytes.NewReader(file)})
	if err != nil {
		return nil, nil, err
	}
	defer log.Close()
	err = log.Source()(func(_ uint64, batch *episode.Batch) error {
		for _, s := range batch.Segments {
			if s.FirstStep == 0 {
				episodes = append(episodes, s)
				continue
			}
			whole := &episodes[len(episodes)-1]
			whole.States.Values = slices.Concat(whole.States.Values, s.States.Values[s.States.Width:])
			whole.Actions.Values = slices.Concat(whole.Actions.Values, s.Actions.Values)
			whole.Rewards, whole.End = slices.Concat(whole.Rewards, s.Rewards), s.End
		}
		return nil
	})
	return log.Features(), episodes, err
}

func learn(ctx context.Context, m *client.Model, trainer *client.Producer, episodes []episode.Segment) (api.Status, error) {
	const perBatch = 16
	bar := console.Progress("sending episodes", int64(len(episodes)))
	for batch := range slices.Chunk(episodes, perBatch) {
		if err := trainer.Send(ctx, batch...); err != nil {
			return api.Status{}, err
		}
		_ = bar.Add(len(batch))
	}
	return load.Wait(ctx, m, trainer.Position())
}

// introduce prints the model, one explanation, and what to try next.
func introduce(ctx context.Context, m *client.Model, status api.Status, flights []episode.Segment, url string, out io.Writer) error {
	crash := flights[slices.IndexFunc(flights, func(s episode.Segment) bool { return s.End == episode.Fatal })]
	step := crash.Steps() - stepsBeforeCrash
	state := crash.States.Slice(step, step+1)
	answer, err := m.Explain(ctx, api.Query{States: state})
	if err != nil {
		return err
	}
	var values []string
	for _, value := range state.Values {
		values = append(values, strconv.FormatFloat(float64(value), 'g', 3, 32))
	}

	var p present.Page
	p.Line("Brink has learned from a real training log of LunarLander: %s in %s, %d of them fatal.",
		present.Count(status.Transitions, "transition", "transitions"), present.Count(status.Episodes, "episode", "episodes"), status.FatalEpisodes)
	p.Line("\nHere is a state from a flight that it has not seen, %d steps before a crash.\n", stepsBeforeCrash)
	p.Explanation(answer.Explanations[0], spec.Query{}, status.Settings.Horizon)
	p.Line("\nDashboard: %s/", url)
	p.Line("\nThe rest of the log is now arriving, and a replayed agent is raising alerts. In another terminal, try:\n")
	if url != api.DefaultURL {
		p.Line("  export BRINK_URL=%s", url)
	}
	p.Line("  brink watch %s\n  brink status %[1]s\n  brink explain %[1]s --state=%s", modelName, strings.Join(values, ","))
	p.Line("\nPress Ctrl+C to stop. The demo keeps nothing.")
	return p.Flush(out)
}
