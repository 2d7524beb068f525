package alert

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// Uncalibrated is the threshold until enough episodes have been seen.
	Uncalibrated = 0.5

	// MaxAgents is the number of agents that keep a calibration of their own.
	// A further one displaces the agent that has been silent for longest.
	MaxAgents = 256
)

// WindowSize returns how many of an agent's latest episodes its threshold rests
// on: enough to expect 25 false alarms among them.
func WindowSize(rate float64) int { return int(math.Ceil(25 / rate)) }

// A Calibration keeps, for each monitored agent, how its alerts have gone and
// the peak risks of its latest episodes that did not fail. A threshold that
// suits one agent gives several times the false alarms on another.
type Calibration struct {
	rate   float64
	agents map[string]*agent
	clock  int64 // counts finished episodes
}

type agent struct {
	peaks   []float64
	level   api.Level // of peaks; zero where they are too few
	tally   api.Tally
	used    int64 // the clock at its last episode
	unsaved bool
}

// NewCalibration aims at an alert in the given share of the episodes that do not fail.
func NewCalibration(rate float64) *Calibration {
	return &Calibration{rate: rate, agents: map[string]*agent{}}
}

// Level returns the agent's threshold, or the fallback until it has one.
func (c *Calibration) Level(name string, fallback api.Level) api.Level {
	if a := c.agents[name]; a != nil && a.level.Episodes > 0 {
		return a.level
	}
	return fallback
}

// Tally returns an agent's counts, for the caller to change.
func (c *Calibration) Tally(name string) *api.Tally { return &c.touch(name).tally }

// AddPeak takes the peak risk of an agent's episode that did not fail.
func (c *Calibration) AddPeak(name string, peak float64) {
	a := c.touch(name)
	c.set(a, append(a.peaks, peak))
}

// Replace puts the peak risks by another forecast in the place of every agent's.
func (c *Calibration) Replace(peaks map[string][]float64) {
	for name, a := range c.agents {
		c.set(a, peaks[name])
	}
}

// Agents reports on each monitored agent, by name.
func (c *Calibration) Agents(fallback api.Level) []api.AgentReport {
	reports := []api.AgentReport{}
	for _, name := range c.names() {
		reports = append(reports, api.AgentReport{Agent: name, Level: c.Level(name, fallback), Tally: c.agents[name].tally})
	}
	return reports
}

func (c *Calibration) touch(name string) *agent {
	a := c.agents[name]
	if a == nil {
		if len(c.agents) == MaxAgents {
			delete(c.agents, slices.MinFunc(c.names(), func(a, b string) int { return cmp.Compare(c.agents[a].used, c.agents[b].used) }))
		}
		a = &agent{}
		c.agents[name] = a
	}
	c.clock++
	a.used, a.unsaved = c.clock, true
	return a
}

func (c *Calibration) names() []string { return slices.Sorted(maps.Keys(c.agents)) }

func (c *Calibration) set(a *agent, peaks []float64) {
	a.peaks, a.level, a.unsaved = peaks[max(0, len(peaks)-WindowSize(c.rate)):], api.Level{}, true
	if threshold, ok := Threshold(a.peaks, c.rate); ok {
		a.level = api.Level{Threshold: threshold, CalibratedOn: api.OnAgent, Episodes: len(a.peaks)}
	}
}

func (a *agent) counts() [5]*int64 {
	return [5]*int64{&a.used, &a.tally.Passed, &a.tally.FalseAlarms, &a.tally.Failed, &a.tally.Warned}
}

// Write writes the agents that have changed since the last call, or all, for Apply.
func (c *Calibration) Write(out *wire.Writer, all bool) {
	out.Int(c.clock)
	out.Len(len(c.agents))
	for _, name := range c.names() {
		a := c.agents[name]
		out.Text(name)
		out.Bool(all || a.unsaved)
		if all || a.unsaved {
			for _, count := range a.counts() {
				out.Int(*count)
			}
			out.Len(len(a.peaks))
			out.F64s(a.peaks)
		}
		a.unsaved = false
	}
}

// Apply reads what Write wrote.
func (c *Calibration) Apply(r *wire.Reader) {
	c.clock = r.Int()
	agents := map[string]*agent{}
	for range r.Len() {
		name := r.Text()
		a := cmp.Or(c.agents[name], &agent{})
		if changed := r.Bool(); changed {
			for _, count := range a.counts() {
				*count = r.Int()
			}
			peaks := make([]float64, r.Len())
			r.F64s(peaks)
			c.set(a, peaks)
		}
		a.unsaved, agents[name] = false, a
	}
	c.agents = agents
}
