package view

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/compare"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

// So many episodes are explained in all, but within these bounds for each group.
const sampledEpisodes, fewestSampled, mostSampled = 400, 8, 40

// A profile gathers what the log and the model say of a group.
type profile struct {
	group
	outcomes []*compare.Episode
	risks    map[int64]average // by ordinal

	unfamiliar    average
	along, ending byPoint
	sampled       map[int64]bool
	direction     []float64
}

// profile sets the groupings' profiles, and reads their episodes once. The axes are those of the curves.
func (s Subject) profile(ctx context.Context, groupings []*grouping, axes Agents) error {
	owners := map[int64][]*profile{}
	for _, grouping := range groupings {
		for _, g := range grouping.groups {
			p := &profile{
				group: g, risks: map[int64]average{}, sampled: map[int64]bool{}, direction: make([]float64, len(s.Schema.Features())),
				along: make(byPoint, len(axes.Progress)), ending: make(byPoint, len(axes.StepsLeft)),
			}
			for _, e := range spread(where(g.episodes, hasEnded), min(max(sampledEpisodes/len(grouping.groups), fewestSampled), mostSampled)) {
				p.sampled[e.Ordinal] = true
			}
			for _, e := range g.episodes {
				owners[e.Ordinal] = append(owners[e.Ordinal], p)
			}
			grouping.profiles = append(grouping.profiles, p)
		}
	}
	outcomes := compare.NewCollector(s.Schema)
	wanted := where(s.Episodes, func(e ledger.Episode) bool { return owners[e.Ordinal] != nil })
	err := s.read(ctx, wanted, func(e *dataset.Episode) error {
		outcomes.Add(e)
		risks, familiar, err := s.assess(ctx, e)
		if err != nil || risks == nil {
			return err
		}
		for _, p := range owners[e.Ordinal] {
			if err := s.addTo(ctx, p, e, risks, familiar, axes); err != nil {
				return err
			}
		}
		return nil
	})
	for _, e := range outcomes.Episodes() {
		for _, p := range owners[e.Ordinal] {
			p.outcomes = append(p.outcomes, e)
		}
	}
	return err
}

// assess returns nil while there is no forecast.
func (s Subject) assess(ctx context.Context, e *dataset.Episode) (risks []float64, familiar []bool, err error) {
	history := s.Schema.Settings().History
	states := forecast.States{Rows: e.States, Past: func(i int) episode.Rows { return e.Before(i, history) }}
	err = s.Read(func(m *engine.Explainer) (err error) {
		if m.Forecast != nil {
			risks, familiar, err = m.Forecast.Assess(ctx, states)
		}
		return err
	})
	return risks, familiar, err
}

// addTo adds an episode, or its next part, to a profile.
func (s Subject) addTo(ctx context.Context, p *profile, e *dataset.Episode, risks []float64, familiar []bool, axes Agents) error {
	sum := p.risks[e.Ordinal]
	for i, risk := range risks {
		if e.Fate(i).Steps == 0 {
			continue
		}
		sum.add(risk)
		p.unfamiliar.count++
		if !familiar[i] {
			p.unfamiliar.sum++
		}
	}
	if sum.count > 0 {
		p.risks[e.Ordinal] = sum
	}
	recorded, _ := s.Episode(e.Ordinal)
	if !hasEnded(recorded) {
		return nil
	}
	var points []*point
	var indices []int
	add := func(to *point, step int64) {
		if i := int(step - e.FirstStep); i >= 0 && i < len(risks) {
			to.risk.add(risks[i])
			points, indices = append(points, to), append(indices, i)
		}
	}
	for k, share := range axes.Progress {
		add(&p.along[k], recorded.FirstStep+int64(math.Round(float64(share)*float64(recorded.LastStep-recorded.FirstStep))))
	}
	along := len(points)
	for k, left := range axes.StepsLeft {
		add(&p.ending[k], recorded.LastStep-left)
	}
	if !p.sampled[e.Ordinal] {
		return nil
	}
	explanations, err := s.explain(ctx, s.statesAt(e, indices), ofRisk, directionOnly)
	for k, explanation := range explanations {
		points[k].hops.add(hopsOf(explanation))
		if k < along {
			addDirection(p.direction, explanation)
		}
	}
	return err
}

// sums returns each episode's sum of risks, and its number of states.
func (p *profile) sums() (risks, states []float64) {
	for _, ordinal := range slices.Sorted(maps.Keys(p.risks)) {
		risks, states = append(risks, p.risks[ordinal].sum), append(states, p.risks[ordinal].count)
	}
	return risks, states
}

type (
	point   struct{ risk, hops average }
	byPoint []point
)

func (b byPoint) curves() (c Curves) {
	for _, p := range b {
		c.Risk, c.Hops = append(c.Risk, round(p.risk.value(), 4)), append(c.Hops, round(p.hops.value(), 2))
	}
	return c
}

// An average leaves out NaN, and is NaN where there is nothing else.
type average struct{ sum, count float64 }

func (a *average) add(value float64) {
	if !math.IsNaN(value) {
		a.sum, a.count = a.sum+value, a.count+1
	}
}

func (a average) value() float64 { return a.sum / a.count }

func (a average) orNil() *float64 {
	if a.count == 0 {
		return nil
	}
	return new(a.value())
}
