package view

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// ofRisk asks for the forecast's direction of risk, which is local and quick, whatever a model's settings say.
var ofRisk = spec.Query{Objective: spec.ObjectiveRisk, Direction: spec.ByForecast}

// explain explains states as they are logged, each with up to so many changes that would halve its risk.
func (s Subject) explain(ctx context.Context, states episode.Rows, query spec.Query, changes int) ([]api.Explanation, error) {
	const atOnce = 256
	all := make([]api.Explanation, 0, states.Len())
	for len(all) < states.Len() {
		some := states.Slice(len(all), min(len(all)+atOnce, states.Len()))
		explanations, known := s.Memo.recall(some, query)
		if !known {
			err := s.Read(func(m *engine.Model) (err error) {
				explanations, err = m.ExplainBriefly(some, query, changes)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		all = append(all, explanations...)
	}
	return all, nil
}

// explainRisk explains the excerpts' states together, since one of them is too short to keep several cores busy.
func (s Subject) explainRisk(ctx context.Context, excerpts []*excerpt) error {
	var joined excerpt
	for _, e := range excerpts {
		joined.states = append(joined.states, e.states...)
	}
	rest, err := s.explain(ctx, joined.rows(), ofRisk, 0)
	if err != nil {
		return err
	}
	for _, e := range excerpts {
		e.explanations, rest = rest[:len(e.states)], rest[len(e.states):]
	}
	return nil
}

// memoBytes is about the most that a Memo holds.
const memoBytes = 64 << 20

// A Memo holds the answers to one query by a model that no longer changes, so
// that a view need not work them out again. A nil Memo holds none.
type Memo struct {
	query   spec.Query
	byState map[string]*api.Explanation
}

// NewMemo returns an empty memo. The query must spell out its objective and direction.
func NewMemo(query spec.Query) *Memo { return &Memo{query, map[string]*api.Explanation{}} }

// Keep stores what the views use of each state's explanation, while there is room.
func (m *Memo) Keep(states episode.Rows, explanations []api.Explanation) {
	for i, e := range explanations {
		if m == nil || len(m.byState) > memoBytes/(700+12*states.Width) {
			return
		}
		e.Path, e.TopFeatures = nil, slices.Clone(firstChange(e.TopFeatures))
		m.byState[keyOf(states.Row(i))] = &e
	}
}

// recall returns false unless it has all of the states.
func (m *Memo) recall(states episode.Rows, query spec.Query) ([]api.Explanation, bool) {
	if m == nil || query != m.query {
		return nil, false
	}
	explanations := make([]api.Explanation, states.Len())
	for i := range explanations {
		e := m.byState[keyOf(states.Row(i))]
		if e == nil {
			return nil, false
		}
		explanations[i] = *e
	}
	return explanations, true
}

func keyOf(state []float32) string {
	key, _ := binary.Append(nil, binary.NativeEndian, state) // numbers always encode
	return string(key)
}

// firstChange returns the first feature that can halve the risk, or none.
func firstChange(features []api.Feature) []api.Feature {
	at := slices.IndexFunc(features, func(f api.Feature) bool { return f.ToHalve != nil })
	if at < 0 {
		return nil
	}
	return features[at : at+1]
}
