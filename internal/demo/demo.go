// Package demo is what `brink demo` shows: a model that learns from a real log of
// Gymnasium's LunarLander, and then watches the agent fly. `make demo-files` makes its files.
package demo

import (
	"bytes"
	"context"
	_ "embed"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/brink-rl/brink/internal/load"
	"github.com/brink-rl/brink/internal/platform/console"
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
	//go:embed guard.onnx
	guardFile []byte
)

const (
	modelName = "lander"
	// The last episodes of the log are held back, and learned while the user watches.
	lateEpisodes = 10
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
	settings := spec.Settings{Features: features, Actionable: []string{"x_velocity", "y_velocity", "angle", "angular_velocity"}}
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
	pilot.Agent, pilot.Mode = "deployed", episode.Monitor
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
