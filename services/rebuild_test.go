package services

import (
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// checkOldAnswersMeanwhile holds a rebuild's result back, by stopping risk, and
// returns the status once it has been let through.
func (p *pipeline) checkOldAnswersMeanwhile(reason string, cause func() (position uint64)) api.Status {
	p.Helper()
	old, answers := must(p.model.Status(p.ctx)), p.explain()
	p.risk.stop()
	position := cause()
	during := p.statusWhen("the rebuild to start", func(s api.Status) bool { return s.Rebuilding })
	equal(p.T, "the reason", during.RebuildReason, reason)
	equal(p.T, "the generations", [2]uint64{during.Generation, during.NextGeneration}, [2]uint64{old.Generation, old.Generation + 1})
	equal(p.T, "the answers", p.explain().Explanations, answers.Explanations)

	p.risk.start()
	rebuilt := must(p.model.Wait(p.ctx, position))
	if rebuilt.Rebuilding || rebuilt.Generation <= old.Generation || rebuilt.Unmerged > 0 {
		p.Fatalf("after the rebuild: %+v", rebuilt)
	}
	p.checkEqualsReplay()
	return rebuilt
}

func TestALogThatQuadruplesIsRebuilt(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	first := p.settle(episode.Learn, walks(1, stategraph.SampleSize)...)
	grown := p.settle(episode.Learn, walks(2, stategraph.SampleSize)...)
	equal(t, "the generation of a log that has only doubled", grown.Generation, first.Generation)

	rebuilt := p.checkOldAnswersMeanwhile(api.Outgrown, func() uint64 { return p.send(episode.Learn, walks(3, 2*stategraph.SampleSize)...) })
	if rebuilt.Epsilon == first.Epsilon {
		t.Errorf("epsilon is still %v", first.Epsilon)
	}
}

// farAway returns walks that need nodes of their own.
func farAway() []episode.Segment {
	episodes := walks(2, 3000)
	for i, s := range episodes {
		for j := 1; j < len(s.States.Values); j += 2 {
			s.States.Values[j] += float32(i)
		}
	}
	return episodes
}

func TestTheNodeBudgetRaisesAnAutomaticEpsilon(t *testing.T) {
	const budget = 400
	p := newPipeline(t, api.Settings{Settings: spec.Settings{MaxNodes: budget}})
	first := p.settle(episode.Learn, walks(1, stategraph.SampleSize)...)
	rebuilt := p.checkOldAnswersMeanwhile(api.Outgrown, func() uint64 { return p.send(episode.Learn, farAway()...) })
	if rebuilt.Epsilon <= first.Epsilon || rebuilt.Nodes > budget {
		t.Errorf("epsilon went from %v to %v, with %d nodes", first.Epsilon, rebuilt.Epsilon, rebuilt.Nodes)
	}
}

func TestAFixedEpsilonStopsAtTheBudgetAndLosesNothing(t *testing.T) {
	p := newPipeline(t, api.Settings{Settings: spec.Settings{MaxNodes: 100, Epsilon: spec.FixedEpsilon(0.05)}})
	full := p.settle(episode.Learn, walks(1, 3000)...)
	if full.Nodes != 100 || full.Unmerged == 0 || !strings.Contains(strings.Join(full.Warnings, ""), "budget") {
		t.Fatalf("at the budget: %+v", full)
	}
	rebuilt := p.checkOldAnswersMeanwhile(api.Requested, func() uint64 {
		return must(p.model.Rebuild(p.ctx, api.Changes{"max_nodes": nil, "horizon": 5})).Position
	})
	equal(t, "the transitions", rebuilt.Transitions, full.Transitions+full.Unmerged)
	equal(t, "the settings", [2]int{rebuilt.Settings.MaxNodes, rebuilt.Settings.Horizon}, [2]int{spec.DefaultMaxNodes, 5})
}

func TestSettingsThatDoNotFitTheLogLeaveTheOldGeneration(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	old := p.settle(episode.Learn, walks(1, 2000)...)
	must(p.model.Rebuild(p.ctx, api.Changes{"derived": []spec.Derived{{Name: "inverse", Expression: "1 / x"}}}))
	failed := p.statusWhen("the rebuild to fail", func(s api.Status) bool { return s.RebuildError != "" })
	if !strings.Contains(failed.RebuildError, "inverse") || failed.Generation != old.Generation || failed.Rebuilding {
		t.Fatalf("after the failure: %+v", failed)
	}
	equal(t, "the settings", failed.Settings, old.Settings)

	later := p.settle(episode.Learn, walks(2, 2000)...)
	if later.Transitions <= old.Transitions || later.RebuildError != "" {
		t.Fatalf("the model has not gone on: %+v", later)
	}
	p.checkEqualsReplay()
}

func TestATrimmedModelIsRebuiltOnlyOnRequest(t *testing.T) {
	p := newPipeline(t, api.Settings{Settings: declared, KeepBytes: api.MinKeepBytes})
	var whole api.Status
	for seed := range uint64(4) {
		whole = p.settle(episode.Learn, bulky(walks(seed, 1000))...)
	}
	trimmed := p.statusWhen("the trim", func(s api.Status) bool { return s.Trimmed })
	equal(t, "the transitions", trimmed.Transitions, whole.Transitions)

	_, err := p.model.Rebuild(p.ctx, nil)
	equal(t, "a plain rebuild", api.CodeOf(err), api.Trimmed)
	must(p.model.Rebuild(p.ctx, api.Changes{api.FromRemainder: true}))
	if rest := must(p.model.Wait(p.ctx, whole.Position)); rest.Transitions == 0 || rest.Transitions >= whole.Transitions {
		t.Errorf("the remainder has %d of %d transitions", rest.Transitions, whole.Transitions)
	}
	p.checkEqualsReplay()
}
