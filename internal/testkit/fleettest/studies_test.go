//go:build fleet

package fleettest

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/actions/experience/experiencetest"
	"github.com/brink-rl/brink/internal/pipeline/jobs"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// driftIn returns a world of so many features that wander. Action 1 pushes the first towards a failure.
func driftIn(features int) experiencetest.World {
	return experiencetest.World{
		Start: func(*rand.Rand) []float32 { return make([]float32, features) },
		Act:   func(r *rand.Rand, _ []float32) (float32, []float32) { return float32(r.IntN(2)), nil },
		Step: func(r *rand.Rand, state []float32, action float32) ([]float32, episode.End) {
			next := slices.Clone(state)
			for i := range next {
				next[i] += float32(0.1 * r.NormFloat64())
			}
			next[0] += 0.1 * (action - 0.5)
			switch {
			case next[0] > 1:
				return next, episode.Fatal
			case next[0] < -1:
				return next, episode.Safe
			}
			return next, episode.Open
		},
	}
}

func (f *Fleet) loadDrift(name string, features, episodes int) *client.Model {
	ctx, m, settings := f.t.Context(), f.Client.Model(name), spec.Settings{}
	for i := range features {
		settings.Features = append(settings.Features, fmt.Sprint("x", i))
	}
	_, err := m.Create(ctx, api.Settings{Settings: settings})
	testbed.Check(f.t, err)
	position, err := m.Ingest(ctx, driftIn(features).Play(episodes, 1))
	testbed.Check(f.t, err)
	for _, p := range f.Services["explain"] {
		_, err = f.At(p, name).Wait(ctx, position)
		testbed.Check(f.t, err)
	}
	return m
}

// awaitTaken waits until workers hold so many jobs of a size.
func (f *Fleet) awaitTaken(s stores, size jobs.Size, want int) {
	f.t.Helper()
	testbed.Eventually(f.t, fmt.Sprint(want, " jobs under way"), func() error {
		consumer, err := s.JetStream().Consumer(f.t.Context(), "BRINK_JOBS", string(size))
		if err == nil && consumer.CachedInfo().NumAckPending != want {
			err = fmt.Errorf("there are %d", consumer.CachedInfo().NumAckPending)
		}
		return err
	})
}

func TestAStudyOutlivesItsWorkerAndEveryReplicaServesIt(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{NATSNodes: 3})
	s, m, risk := f.stores(), f.loadDrift("m", 2, 100), f.Services["risk"]
	for _, p := range risk {
		p.Signal(syscall.SIGSTOP) // its request for a job still stands
	}
	answered := make(chan error, 1)
	go func() {
		_, err := m.Actions(t.Context(), "")
		answered <- err
	}()
	testbed.Eventually(t, "the backlog", func() error {
		if backlog := f.Metric(f.Services["explain"][0], "brink_studies_backlog"); backlog != 1 {
			return fmt.Errorf("it is %v", backlog)
		}
		return nil
	})
	for _, p := range risk {
		p.Kill()
	}
	f.Launch(risk[0])
	testbed.Check(t, <-answered)
	f.awaitTaken(s, jobs.Small, 0)

	risk[0].Kill()
	var answers []api.ActionAnswers
	for _, p := range f.Services["explain"] {
		answer, err := f.At(p, "m").ActionRisks(t.Context(), api.ActionQuery{States: episode.Rows{Width: 2, Values: []float32{0.5, 0}}})
		testbed.Check(t, err)
		answers = append(answers, answer)
	}
	if len(answers[0].Answers) != 1 || !reflect.DeepEqual(answers[0], answers[1]) {
		t.Errorf("with no risk running, the replicas answer %+v", answers)
	}
}

func TestALongStudyHoldsUpNoOtherAndEndsWithItsModel(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Replicas: 1})
	s, large, small := f.stores(), f.loadDrift("large", 8, 1500), f.loadDrift("small", 2, 100)
	ended := make(chan error, 1)
	go func() {
		_, err := large.Rules(t.Context(), "", api.RuleOptions{Count: api.MaxRules})
		ended <- err
	}()
	f.awaitTaken(s, jobs.Large, 1)
	_, err := small.Actions(t.Context(), "")
	testbed.Check(t, err)

	testbed.Check(t, large.Delete(t.Context()))
	deleted := time.Now()
	if err := <-ended; api.CodeOf(err) != api.UnknownModel {
		t.Fatalf("the long study ended with %v", err)
	}
	f.awaitTaken(s, jobs.Large, 0)
	t.Logf("its worker was free %v after the deletion", time.Since(deleted))
	_, err = small.Rules(t.Context(), "", api.RuleOptions{Count: 2})
	testbed.Check(t, err)
}
