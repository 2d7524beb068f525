//go:build fleet

package fleettest

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// noise makes batches of random states with random actions. A third of its episodes are fatal.
type noise struct {
	width, episodes int // of each batch
	mode            episode.Mode
	sent            uint64
}

const noiseSteps = 50 // in each episode

func (n *noise) settings(epsilon spec.Epsilon) api.Settings {
	settings := spec.Settings{Epsilon: epsilon}
	for i := range n.width {
		settings.Features = append(settings.Features, fmt.Sprint("f", i))
	}
	return api.Settings{Settings: settings}
}

func (n *noise) next() *episode.Batch {
	n.sent++
	random := rand.New(rand.NewPCG(n.sent, 0))
	batch := &episode.Batch{Producer: "noise", Sequence: n.sent, Mode: n.mode}
	for i := range n.episodes {
		batch.Segments = append(batch.Segments, episode.Segment{
			Episode: fmt.Sprint("batch-", n.sent, "-", i), States: normalRows(random, noiseSteps+1, n.width), Actions: normalRows(random, noiseSteps, 1),
			End: []episode.End{episode.Fatal, episode.Safe, episode.Safe}[random.IntN(3)],
		})
	}
	return batch
}

// states returns states to ask about.
func (n *noise) states(count int) episode.Rows {
	return normalRows(rand.New(rand.NewPCG(0, 0)), count, n.width)
}

func normalRows(random *rand.Rand, count, width int) episode.Rows {
	values := make([]float32, count*width)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return episode.Rows{Width: width, Values: values}
}

func (f *Fleet) create(name string, settings api.Settings) *client.Model {
	f.t.Helper()
	m := f.Client.Model(name)
	_, err := m.Create(f.t.Context(), settings)
	testbed.Check(f.t, err)
	return m
}

// ingest sends so many batches, and returns the last position.
func (f *Fleet) ingest(m *client.Model, n *noise, batches int) (position uint64) {
	f.t.Helper()
	for range batches {
		var err error
		position, err = m.Ingest(f.t.Context(), n.next())
		testbed.Check(f.t, err)
	}
	return position
}

// learn sends so many batches, and waits until they are queryable.
func (f *Fleet) learn(m *client.Model, n *noise, batches int) api.Status {
	f.t.Helper()
	position := f.ingest(m, n, batches)
	ctx, cancel := context.WithTimeout(f.t.Context(), testbed.Patience)
	defer cancel()
	status, err := m.Wait(ctx, position)
	testbed.Check(f.t, err)
	return status
}

func (f *Fleet) statusWhen(m *client.Model, what string, holds func(api.Status) bool) {
	f.t.Helper()
	testbed.Eventually(f.t, what, func() error {
		status, err := m.Status(f.t.Context())
		if err == nil && !holds(status) {
			err = fmt.Errorf("the status is %+v", status)
		}
		return err
	})
}
