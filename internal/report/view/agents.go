package view

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	comparedAgents  = 8  // those with the latest episodes
	sampledEpisodes = 40 // of each, evenly chosen
	curvePoints     = 41
	endHorizons     = 4 // how far before the end a curve starts
)

// Agents sets agents side by side.
type Agents struct {
	Agents  []Agent `json:"agents"` // by name
	LeftOut int     `json:"left_out"`
	// Progress is the x axis of each Along curve, from 0 to 1, and StepsLeft that of each Ending, down to 0.
	Progress  Series  `json:"progress"`
	StepsLeft []int64 `json:"steps_left"`
}

// An Agent sums up the ended episodes of one.
type Agent struct {
	Name     string  `json:"agent"`
	Episodes int     `json:"episodes"`
	Fatal    int     `json:"fatal_episodes"`
	Learned  int     `json:"learned_episodes"`
	Steps    int64   `json:"median_steps"`
	Return   float64 `json:"median_return"`

	// The rest comes from a sample of them, at evenly spaced steps. MeanRisk and Unfamiliar are over states.
	Sampled    int      `json:"sampled_episodes"`
	MeanRisk   *float64 `json:"mean_risk"`
	Unfamiliar *float64 `json:"unfamiliar_share"`
	Features   []Weight `json:"top_features"`
	Along      Curves   `json:"along"`
	Ending     Curves   `json:"ending"`
}

// Curves hold means over the episodes that have a value at each point.
type Curves struct {
	Risk Series `json:"risk"`
	Hops Series `json:"hops"`
}

// Agents compares the agents that have ended an episode.
func (s Subject) Agents(ctx context.Context) (Agents, error) {
	byName := map[string][]ledger.Episode{}
	for _, e := range where(s.Episodes, hasEnded) {
		byName[e.Agent] = append(byName[e.Agent], e)
	}
	latest := func(name string) int64 { return byName[name][len(byName[name])-1].Ordinal }
	names := slices.SortedFunc(maps.Keys(byName), func(a, b string) int { return cmp.Compare(latest(b), latest(a)) })
	names = slices.Sorted(slices.Values(names[:min(comparedAgents, len(names))]))

	result := Agents{Agents: []Agent{}, LeftOut: len(byName) - len(names)}
	for i := range curvePoints {
		result.Progress = append(result.Progress, float32(i)/(curvePoints-1))
	}
	result.StepsLeft = stepsBetween(0, int64(endHorizons*s.Schema.Settings().Horizon), curvePoints)
	slices.Reverse(result.StepsLeft)

	samples := map[string][]*excerpt{}
	for _, name := range names {
		for _, e := range spread(byName[name], sampledEpisodes) {
			along, ending := result.points(e)
			steps := slices.Compact(slices.Sorted(slices.Values(slices.Concat(along, ending))))
			samples[name] = append(samples[name], &excerpt{Episode: e, wanted: steps})
		}
	}
	if err := s.gather(ctx, slices.Concat(slices.Collect(maps.Values(samples))...), ofRisk, 0); err != nil {
		return Agents{}, err
	}
	for _, name := range names {
		agent := tally(byName[name])
		s.profile(&agent, samples[name], result)
		result.Agents = append(result.Agents, agent)
	}
	return result, nil
}

// points returns an episode's step at each point of the two axes. It may be one from before the episode began.
func (a Agents) points(e ledger.Episode) (along, ending []int64) {
	for _, share := range a.Progress {
		along = append(along, e.FirstStep+int64(math.Round(float64(share)*float64(e.LastStep-e.FirstStep))))
	}
	for _, left := range a.StepsLeft {
		ending = append(ending, e.LastStep-left)
	}
	return along, ending
}

func tally(episodes []ledger.Episode) Agent {
	return Agent{
		Name: episodes[0].Agent, Episodes: len(episodes), Fatal: len(where(episodes, isFatal)),
		Learned: len(where(episodes, func(e ledger.Episode) bool { return e.Mode.Learns() })),
		Steps:   median(episodes, func(e ledger.Episode) int64 { return e.Steps }),
		Return:  median(episodes, func(e ledger.Episode) float64 { return e.Return }),
	}
}

// profile fills in what the model says of an agent's sample.
func (s Subject) profile(agent *Agent, sample []*excerpt, axes Agents) {
	along, ending := make(byPoint, len(axes.Progress)), make(byPoint, len(axes.StepsLeft))
	var risk, unfamiliar average
	for _, e := range sample {
		alongSteps, endingSteps := axes.points(e.Episode)
		along.add(alongSteps, e)
		ending.add(endingSteps, e)
		for i, explanation := range e.explanations {
			// A sampled step stands for those halfway to its neighbours.
			weight := float64(e.steps[min(i+1, len(e.steps)-1)]-e.steps[max(i-1, 0)]) / 2
			risk.add(riskOf(explanation), weight)
			if explanation.Familiar {
				unfamiliar.add(0, weight)
			} else {
				unfamiliar.add(1, weight)
			}
		}
	}
	direction := make([]float64, len(s.Schema.Features()))
	for _, e := range slices.Concat(along...) {
		addDirection(direction, e)
	}
	agent.Sampled, agent.Features, agent.Along, agent.Ending = len(sample), s.topWeights(direction), along.curves(), ending.curves()
	agent.MeanRisk, agent.Unfamiliar = risk.orNil(), unfamiliar.orNil()
}

// byPoint holds the explanations of several episodes at each point of an axis.
type byPoint [][]api.Explanation

func (b byPoint) add(points []int64, e *excerpt) {
	for point, step := range points {
		if i, found := slices.BinarySearch(e.steps, step); found {
			b[point] = append(b[point], e.explanations[i])
		}
	}
}

func (b byPoint) curves() (c Curves) {
	for _, explanations := range b {
		var risk, hops average
		for _, e := range explanations {
			risk.add(riskOf(e), 1)
			hops.add(hopsOf(e), 1)
		}
		c.Risk, c.Hops = append(c.Risk, round(risk.value(), 4)), append(c.Hops, round(hops.value(), 2))
	}
	return c
}

// An average leaves out NaN, and is NaN where there is nothing else.
type average struct{ sum, weight float64 }

func (a *average) add(value, weight float64) {
	if !math.IsNaN(value) {
		a.sum, a.weight = a.sum+value*weight, a.weight+weight
	}
}

func (a average) value() float64 { return a.sum / a.weight }

func (a average) orNil() *float64 {
	if a.weight == 0 {
		return nil
	}
	return new(a.value())
}
