package alert

import (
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

	// A window holds enough episodes to expect this many false alarms among them.
	// That of the training log is short because its agent keeps changing.
	agentAlarms, trainingAlarms = 25, 5
)

// A Calibration keeps the latest peak risks of episodes that did not fail, for
// each monitored agent and for the training log. A threshold that suits one
// agent gives several times the false alarms on another.
type Calibration struct {
	rate     float64
	training window
	agents   map[string]*window
	clock    int64 // counts finished episodes
}

type window struct {
	peaks   []float64
	level   api.Level // of peaks; zero where they are too few
	tally   api.Tally
	used    int64 // the clock at its last episode
	unsaved bool
}

// NewCalibration aims at an alert in the given share of the episodes that do not fail.
func NewCalibration(rate float64) *Calibration {
	return &Calibration{rate: rate, agents: map[string]*window{}}
}

// Level returns the agent's threshold, or the training log's until the agent has one.
func (c *Calibration) Level(agent string) api.Level {
	if w := c.agents[agent]; w != nil && w.level.Episodes > 0 {
		return w.level
	}
	return c.TrainingLevel()
}

// TrainingLevel returns the threshold of an agent that has none of its own.
func (c *Calibration) TrainingLevel() api.Level {
	if c.training.level.Episodes > 0 {
		return c.training.level
	}
	return api.Level{Threshold: Uncalibrated, CalibratedOn: api.OnNothing}
}

// AddTraining takes the peak risk of a training episode that did not fail.
func (c *Calibration) AddTraining(peak float64) {
	c.set(&c.training, append(c.training.peaks, peak))
}

// Finish takes a monitored episode that has ended.
func (c *Calibration) Finish(agent string, watch Watch, failed bool) {
	w := c.agents[agent]
	if w == nil {
		if len(c.agents) == MaxAgents {
			delete(c.agents, slices.MinFunc(c.names(), func(a, b string) int { return int(c.agents[a].used - c.agents[b].used) }))
		}
		w = &window{}
		c.agents[agent] = w
	}
	c.clock++
	w.used, w.unsaved = c.clock, true
	episodes, alerted := &w.tally.Failed, &w.tally.Warned
	if !failed {
		episodes, alerted = &w.tally.Passed, &w.tally.FalseAlarms
		c.set(w, append(w.peaks, watch.Peak))
	}
	*episodes++
	if watch.Raised {
		*alerted++
	}
}

// Inherit takes over the agents of a calibration whose risks meant the same.
func (c *Calibration) Inherit(old *Calibration) {
	c.agents, c.clock = map[string]*window{}, old.clock
	for name, w := range old.agents {
		c.agents[name] = &window{tally: w.tally, used: w.used}
		c.set(c.agents[name], slices.Clone(w.peaks))
	}
}

// Agents reports on each monitored agent, by name.
func (c *Calibration) Agents() []api.AgentReport {
	reports := []api.AgentReport{}
	for _, name := range c.names() {
		reports = append(reports, api.AgentReport{Agent: name, Level: c.Level(name), Tally: c.agents[name].tally})
	}
	return reports
}

func (c *Calibration) names() []string { return slices.Sorted(maps.Keys(c.agents)) }

func (c *Calibration) set(w *window, peaks []float64) {
	basis, alarms := api.OnAgent, float64(agentAlarms)
	if w == &c.training {
		basis, alarms = api.OnTraining, trainingAlarms
	}
	w.peaks, w.level, w.unsaved = peaks[max(0, len(peaks)-int(math.Ceil(alarms/c.rate))):], api.Level{}, true
	if threshold, ok := Threshold(w.peaks, c.rate); ok {
		w.level = api.Level{Threshold: threshold, CalibratedOn: basis, Episodes: len(w.peaks)}
	}
}

// Write writes the windows that have changed since the last call, or all, for Apply.
func (c *Calibration) Write(out *wire.Writer, all bool) {
	out.Int(c.clock)
	c.training.write(out, all)
	out.Len(len(c.agents))
	for _, name := range c.names() {
		out.Text(name)
		c.agents[name].write(out, all)
	}
}

func (w *window) counts() [5]*int64 {
	return [5]*int64{&w.used, &w.tally.Passed, &w.tally.FalseAlarms, &w.tally.Failed, &w.tally.Warned}
}

func (w *window) write(out *wire.Writer, all bool) {
	if out.Bool(all || w.unsaved); all || w.unsaved {
		for _, count := range w.counts() {
			out.Int(*count)
		}
		out.Len(len(w.peaks))
		out.F64s(w.peaks)
	}
	w.unsaved = false
}

// Apply reads what Write wrote.
func (c *Calibration) Apply(r *wire.Reader) {
	c.clock = r.Int()
	c.read(r, &c.training)
	agents := map[string]*window{}
	for range r.Len() {
		name := r.Text()
		if agents[name] = c.agents[name]; agents[name] == nil {
			agents[name] = &window{}
		}
		c.read(r, agents[name])
	}
	c.agents = agents
}

func (c *Calibration) read(r *wire.Reader, w *window) {
	if !r.Bool() {
		return
	}
	for _, count := range w.counts() {
		*count = r.Int()
	}
	peaks := make([]float64, r.Len())
	r.F64s(peaks)
	c.set(w, peaks)
	w.unsaved = false
}
