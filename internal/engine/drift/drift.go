// Package drift notices when a monitored agent's world has changed: its states
// have moved, or it fails more often than the forecast says.
//
// Steps of one episode are near copies, so an episode is one observation. Each
// check multiplies up likelihood ratios from the likeliest point of change. Where
// nothing changes, such evidence takes as many episodes on average to reach a limit as the limit says.
package drift

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

const (
	// limit is the evidence at which each of the three checks raises an alert.
	limit = 100_000
	// An episode that goes on counts again after so many states.
	longestPiece = 1000
	// An episode is given up on once its agent has taken so many steps without it, for each episode that is open.
	silentSteps = 1000
)

// A Watch follows all the monitored agents of a model. It does no I/O and reads no clock.
type Watch struct {
	width  int
	agents map[string]*agent
	clock  int64 // counts runs of steps
}

type agent struct {
	// waiting holds a sample of the episodes, in the order in which they began, which is the order in
	// which they count. Among environments that run together, those that end first are the short ones.
	waiting []*Episode
	steps   int64
	// timeLimit is the length of the longest episode that was truncated. A shorter one was cut by something else.
	timeLimit int64
	checks

	used                  int64 // the clock at its last steps
	unsaved, unsavedCheck bool
}

// New returns a watch over states with so many features.
func New(width int) *Watch { return &Watch{width: width, agents: map[string]*agent{}} }

// Follow returns the episode that an agent's next steps are to be added to, or nil if it is not in the sample.
// It must be called for every run of steps. Begins says that they are their episode's first.
func (w *Watch) Follow(name string, ordinal int64, begins bool, steps int) *Episode {
	a := w.agents[name]
	if a == nil {
		if len(w.agents) == alert.MaxAgents {
			delete(w.agents, slices.MinFunc(w.names(), func(a, b string) int { return cmp.Compare(w.agents[a].used, w.agents[b].used) }))
		}
		a = &agent{unsavedCheck: true}
		w.agents[name] = a
	}
	w.clock++
	a.steps, a.used, a.unsaved = a.steps+int64(steps), w.clock, true
	var e *Episode
	if at := slices.IndexFunc(a.waiting, func(e *Episode) bool { return e.ordinal == ordinal && !e.ended }); at >= 0 {
		e = a.waiting[at]
	}
	if e != nil && e.states >= longestPiece {
		e.ended, e, begins = true, nil, true
	}
	if room := min(max(4096/w.width, 8), 64); e == nil && begins && len(a.waiting) < room {
		e = w.newEpisode(ordinal)
		a.waiting = append(a.waiting, e)
	}
	if e != nil {
		e.touched = a.steps
	}
	return e
}

func (w *Watch) newEpisode(ordinal int64) *Episode {
	return &Episode{ordinal: ordinal, mean: make([]float32, w.width), variance: make([]float32, w.width), change: make([]float32, w.width)}
}

func (w *Watch) names() []string { return slices.Sorted(maps.Keys(w.agents)) }

// Excesses says how far each value of a state lies from the middle of its familiar range, which is 1 at its ends.
type Excesses func(state []float32) []float32

// Check counts those of an agent's episodes whose turn has come, and returns what they show, at most one drift of a kind.
// Open counts the model's open episodes. Excesses may be nil where there is no forecast.
func (w *Watch) Check(name string, open int, features []string, excesses Excesses) (found []api.Drift) {
	a := w.agents[name]
	// The episodes that have overtaken one which was cut short are the shorter ones, and say nothing of a move.
	biased := false
	for len(a.waiting) > 0 {
		e := a.waiting[0]
		silent := !e.ended && a.steps-e.touched > silentSteps*int64(max(open, 1))
		if !e.ended && !silent {
			break
		}
		a.waiting, a.unsavedCheck = a.waiting[1:], true
		if e.truncated {
			a.timeLimit = max(a.timeLimit, e.states)
		}
		biased = biased || silent || e.truncated && e.states < a.timeLimit
		if e.states == 0 {
			continue
		}
		for _, d := range a.count(e, !biased, features, excesses) {
			if !slices.ContainsFunc(found, func(earlier api.Drift) bool { return earlier.Kind == d.Kind }) {
				found = append(found, d)
			}
		}
	}
	return found
}

// An Episode sums up the steps of one so far.
type Episode struct {
	ordinal, touched int64
	states           int64
	mean, variance   []float32 // of each feature
	// change holds each feature's squared changes from step to step, over effort: the sum of the squared actions, or without any the number of steps.
	change                   []float32
	effort                   float64
	unfamiliar               int64 // states
	expected                 expectation
	failed, ended, truncated bool
}

// States returns how many have been added.
func (e *Episode) States() int { return int(e.states) }

// Add takes the next states, of which so many were unfamiliar.
func (e *Episode) Add(states episode.Rows, unfamiliar int) {
	before, n := float64(e.states), float64(states.Len())
	if n == 0 {
		return
	}
	sums, squares := make([]float64, len(e.mean)), make([]float64, len(e.mean))
	for row := range slices.Chunk(states.Values, states.Width) {
		for j, value := range row {
			d := bounded(value) - float64(e.mean[j])
			sums[j], squares[j] = sums[j]+d, squares[j]+d*d
		}
	}
	for j := range e.mean {
		shift := sums[j] / (before + n)
		e.variance[j] = float32(max((before*float64(e.variance[j])+squares[j])/(before+n)-shift*shift, 0))
		e.mean[j] += float32(shift)
	}
	e.states, e.unfamiliar = e.states+int64(n), e.unfamiliar+int64(unfamiliar)
}

// AddSteps takes the next steps: each one's action, if any are logged, and the states before and after.
func (e *Episode) AddSteps(states, actions episode.Rows) {
	steps, before := states.Len()-1, e.effort
	if actions.Len() == 0 {
		e.effort += float64(max(steps, 0))
	}
	for _, value := range actions.Values[:min(max(steps, 0)*actions.Width, len(actions.Values))] {
		e.effort += bounded(value) * bounded(value)
	}
	squares := make([]float64, len(e.change))
	for i := range steps {
		next := states.Row(i + 1)
		for j, value := range states.Row(i) {
			d := bounded(next[j]) - bounded(value)
			squares[j] += d * d
		}
	}
	for j := 0; j < len(squares) && e.effort > 0; j++ {
		e.change[j] = float32(min((before*float64(e.change[j])+squares[j])/e.effort, math.MaxFloat32))
	}
}

// bounded keeps a value's square within a float32.
func bounded(value float32) float64 {
	const largest = 1e18
	if value > largest || value < -largest {
		return math.Copysign(largest, float64(value))
	}
	return float64(value)
}

// Expect takes the forecast's risk for the next stretch of steps. Stretches must not overlap.
func (e *Episode) Expect(risk float64) {
	if !e.failed {
		e.expected.add(risk)
	}
}

// Note takes what a run of steps has come to, after they have been added.
func (e *Episode) Note(failed bool, end episode.End) {
	e.failed, e.ended, e.truncated = e.failed || failed, end != episode.Open, end == episode.Truncated
}
