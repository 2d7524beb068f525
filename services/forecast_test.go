package services

import (
	"context"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// declared settings need no sample, so their model is never rebuilt unasked.
var declared = spec.Settings{Epsilon: spec.FixedEpsilon(0.1), Scale: spec.MinMax, Range: &spec.Range{Min: []float64{-1, -1}, Max: []float64{1, 1}}}

func TestAForecastFollowsTheLogUnaskedAndIsUnknownUntilThen(t *testing.T) {
	p := newPipeline(t, api.Settings{Settings: declared})
	p.settle(episode.Learn, episode.Segment{Episode: "calm", States: probes, End: episode.Safe})
	if e := p.explain().Explanations[0]; e.Verdict != api.Unknown || e.Risk != nil || e.Forecast != "" || !strings.Contains(e.Warning, "no failure") {
		t.Fatalf("before any failure: %+v", e)
	}
	for seed := range uint64(2) {
		position := p.send(episode.Learn, walks(seed, 2000)...)
		status := p.statusWhen("a fit that nobody waits for", func(s api.Status) bool { return s.Queryable == position })
		equal(t, "the forecast's position", status.Forecast.Position, position)
		equal(t, "the forecast that answers", p.explain().Forecast, status.Forecast.ID)
		p.checkEqualsReplay()
	}
}

func TestARestartFitsNothingAgain(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	p.settle(episode.Learn, walks(1, 2000)...)
	stored := func() any { return must(p.bus.Objects("FORECASTS", p.id()).List(p.ctx)) }
	before := stored()
	p.lose(&p.risk, envelope.RiskJournal)
	p.settle(episode.Monitor, excursions("a", 1))
	equal(t, "the stored forecasts", stored(), before)
}

func TestADamagedForecastIsFittedAgain(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	status := p.settle(episode.Learn, walks(1, 2000)...)
	p.risk.stop()
	bucket := p.bus.Objects("FORECASTS", p.id())
	name := must(bucket.List(p.ctx))[0].Name
	data := must(bucket.Get(p.ctx, name))
	data[len(data)/2] ^= 1
	testbed.Check(t, bucket.Put(p.ctx, name, data))
	p.risk.start()
	testbed.Eventually(t, "a sound forecast", func() error {
		if f := must(replica.LatestForecast(p.ctx, p.bus, p.id(), nil)); f == nil || f.Predictor.ID() != status.Forecast.ID {
			return replica.ErrNotLoaded
		}
		return nil
	})
}

// bulky returns walks whose wide actions fill a stream cheaply.
func bulky(episodes []episode.Segment) []episode.Segment {
	for i, s := range episodes {
		episodes[i].Actions = episode.Rows{Width: 100, Values: make([]float32, 100*s.Steps())}
	}
	return episodes
}

func TestATrimmedModelKeepsWhatItKnewOfFailures(t *testing.T) {
	p := newPipeline(t, api.Settings{Settings: declared, KeepBytes: api.MinKeepBytes})
	failures := p.settle(episode.Learn, walks(1, 10_000)...).Position
	survivors := func(seed uint64) api.Status {
		for _, s := range bulky(walks(seed, 10_000)) {
			if s.End == episode.Safe {
				p.send(episode.Learn, s)
			}
		}
		return p.settle(episode.Learn, episode.Segment{Episode: "calm", States: probes.Slice(2, 4), End: episode.Safe})
	}
	survivors(2)
	testbed.Eventually(t, "the failures to be trimmed away", func() error {
		if must(p.bus.Log(p.id()).State(p.ctx)).First <= failures {
			return replica.ErrNotLoaded
		}
		return nil
	})
	known := *p.explain().Explanations[0].Risk

	p.risk.stop() // which drops its sample
	p.risk.start()
	if status := survivors(3); *p.explain().Explanations[0].Risk != known || !strings.Contains(strings.Join(status.Warnings, ""), "not being fitted again") {
		t.Errorf("the risk was %v, and is %v, with the warnings %q", known, *p.explain().Explanations[0].Risk, status.Warnings)
	}

	// A model from a release that stored no forecast has only its graph.
	p.risk.stop()
	bucket := p.bus.Objects("FORECASTS", p.id())
	testbed.Check(t, bucket.Delete(p.ctx, must(bucket.List(p.ctx))[0].Name))
	p.risk.start()
	status := p.settle(episode.Learn, episode.Segment{Episode: "calm", States: probes.Slice(2, 4), End: episode.Safe})
	if risk := *p.explain().Explanations[0].Risk; math.Abs(risk-known) > 0.25 || !strings.Contains(strings.Join(status.Warnings, ""), "random walks") {
		t.Errorf("the risk was %v, and is %v, with the warnings %q", known, risk, status.Warnings)
	}
}

func TestALongReaderKeepsItsVersionAndHoldsNoUpdateBack(t *testing.T) {
	p := newPipeline(t, api.Settings{Settings: declared})
	follower := replica.NewFollower(p.bus, p.store, must(p.bus.Find(p.ctx, "m")))
	following := worker{run: func(ctx context.Context) { follower.Run(ctx, "test") }}
	following.start()
	defer following.stop()

	var readers sync.WaitGroup
	release := make(chan struct{})
	for seed := range uint64(4) {
		status := must(p.model.WaitVisible(p.ctx, p.send(episode.Learn, walks(seed, 500)...)))
		testbed.Eventually(t, "the follower to move on", func() error {
			return follower.Glance(func(v *replica.Version) error {
				if v.Model.Summary().Transitions != status.Transitions {
					return replica.ErrNotLoaded
				}
				return nil
			})
		})
		if seed >= 2 { // a further long reader would wait for these two
			continue
		}
		reading := make(chan struct{})
		readers.Go(func() {
			err := follower.Read(p.ctx, func(v *replica.Version) error {
				close(reading)
				<-release
				if got := v.Model.Summary().Transitions; got != status.Transitions {
					t.Errorf("the reader's model went from %d transitions to %d", status.Transitions, got)
				}
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
		<-reading
	}
	close(release)
	readers.Wait()
}
