package services

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

func steps(episodes []episode.Segment) int64 {
	return int64((&episode.Batch{Segments: episodes}).Steps())
}

func TestManyProducersAreEachCountedOnce(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	episodes := walks(1, 8000)
	p.loseReplies.Store(10)
	var sending sync.WaitGroup
	for _, whole := range episodes {
		sending.Go(func() {
			producer := p.model.Producer("worker")
			for step := 0; step < whole.Steps(); step += 50 {
				if err := producer.Send(p.ctx, whole.Slice(step, min(step+50, whole.Steps()))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	sending.Wait()
	status := must(p.model.Wait(p.ctx, must(p.model.Status(p.ctx)).Position))
	equal(t, "transitions, episodes and fragments", [3]int64{status.Transitions, status.Episodes, status.Fragments}, [3]int64{steps(episodes), int64(len(episodes)), 0})
	if status.Duplicates == 0 {
		t.Error("no batch was sent twice")
	}
	p.checkEqualsReplay()
}

func TestAProducerKeepsABatchWhoseFateIsUnknown(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	episodes, producer := walks(1, 1000), p.impatient().Producer("worker")
	wrong := episode.Segment{Episode: "wide", States: episode.Rows{Width: 3, Values: make([]float32, 6)}}
	if err := producer.Send(p.ctx, wrong); api.CodeOf(err) != api.InvalidBatch || errors.Is(err, client.ErrPending) {
		t.Fatalf("a batch of the wrong width: %v", err)
	}
	p.loseReplies.Store(1)
	if err := producer.Send(p.ctx, episodes[0]); !errors.Is(err, client.ErrPending) {
		t.Fatalf("a lost reply: %v", err)
	}
	testbed.Check(t, producer.Send(p.ctx, episodes[1:]...))
	status := must(p.model.Wait(p.ctx, producer.Position()))
	equal(t, "transitions, duplicates and gaps", [3]int64{status.Transitions, status.Duplicates, status.Gaps}, [3]int64{steps(episodes), 1, 0})
}

func TestHeldStopsAtTheFirstGap(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	episodes := walks(1, 1000)
	for _, step := range []struct{ sequence, held uint64 }{{2, 0}, {1, 2}, {4, 2}, {3, 4}} {
		batch := &episode.Batch{Producer: "a/b&c", Sequence: step.sequence, Segments: episodes[step.sequence:][:1]}
		must(p.model.Wait(p.ctx, must(p.model.Ingest(p.ctx, batch))))
		equal(t, "the batches held", must(p.model.Held(p.ctx, batch.Producer)), step.held)
	}
	equal(t, "those of a stranger", must(p.model.Held(p.ctx, "a")), 0)
}

func TestABatchLargerThanAMessageArrivesWhole(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	episodes := walks(1, 3000)
	for i, s := range episodes {
		episodes[i].Actions = episode.Rows{Width: 300, Values: make([]float32, 300*s.Steps())}
	}
	p.loseReplies.Store(1)
	status := p.settle(episode.Learn, episodes...)
	if status.Position < 8 || status.Transitions != steps(episodes) || status.Fragments != 0 {
		t.Errorf("after %d transitions, sent twice: %+v", steps(episodes), status)
	}
}

func TestASlowStagePushesBackUntilItCatchesUp(t *testing.T) {
	for _, name := range []string{"graph", "risk"} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t, api.Settings{})
			slow := map[string]*worker{"graph": &p.graph, "risk": &p.risk}[name]
			slow.stop()
			episodes, producer := walks(1, 12_000), p.impatient().Producer("worker")
			refused := slices.IndexFunc(episodes, func(s episode.Segment) bool { return producer.Send(p.ctx, s) != nil })
			if refused < maxBacklog {
				t.Fatalf("batch %d of %d was the first to be refused", refused, len(episodes))
			}
			response := must(http.Post(p.url+"/v1/ingest/m", "application/json", strings.NewReader("{}")))
			defer response.Body.Close()
			equal(t, "the status", response.StatusCode, http.StatusTooManyRequests)
			equal(t, "Retry-After", response.Header.Get("Retry-After"), "1")
			p.statusWhen("the lag to show", func(s api.Status) bool {
				return map[string]uint64{"graph": s.Lag.Graph, "risk": s.Lag.Risk}[name] == uint64(refused)
			})

			slow.start()
			status := p.settle(episode.Learn, episodes[refused:]...)
			equal(t, "the transitions", status.Transitions, steps(episodes))
		})
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	p.risk.stop()
	ctx, cancel := context.WithTimeout(p.ctx, soon)
	defer cancel()
	if _, err := p.model.Wait(ctx, p.send(episode.Learn, walks(1, 100)...)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with risk stopped: %v", err)
	}
}

func TestModelsAreApartAndOneMadeAnewStartsEmpty(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	first := p.settle(episode.Learn, walks(1, 500)...)
	other := p.client.Model("m.2")
	must(other.Create(p.ctx, api.Settings{Settings: spec.Settings{Features: []string{"z"}}}))
	_, err := other.Explain(p.ctx, api.Query{States: episode.Rows{Width: 1, Values: []float32{0}}})
	equal(t, "a query of an empty model", api.CodeOf(err), api.EmptyModel)
	_, err = other.Create(p.ctx, first.Settings)
	equal(t, "creating it with other settings", api.CodeOf(err), api.SettingsConflict)
	equal(t, "creating one again", must(p.model.Create(p.ctx, first.Settings)).Transitions, first.Transitions)

	id := must(p.bus.Find(p.ctx, "m")).ID
	testbed.Check(t, p.model.Delete(p.ctx))
	_, err = p.model.Status(p.ctx)
	equal(t, "the status of a deleted model", api.CodeOf(err), api.UnknownModel)
	if _, err := p.bus.Log(id).State(p.ctx); err == nil {
		t.Error("its stream is still there")
	}
	if left := must(p.client.Models(p.ctx)); len(left) != 1 || left[0].Name != "m.2" {
		t.Errorf("the models are %+v", left)
	}
	must(p.model.Create(p.ctx, first.Settings))
	episodes := walks(2, 300)
	equal(t, "the transitions of its namesake", p.settle(episode.Learn, episodes...).Transitions, steps(episodes))
}
