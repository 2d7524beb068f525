// Package engine joins the parts of the method into one environment's model: it
// learns from batches, raises alerts, and explains states.
//
// A model's graph is a function of its settings and of the order of its log,
// and of nothing else. One model learns: Build makes it and Merge feeds it.
// Others follow it, by Open and Apply, and any of them can take its place.
//
// Methods that only read may run concurrently. Merge, Replay, Gather, Inherit, Relabel,
// Changes, Snapshot, Apply and ApplyLabels need exclusive access.
package engine

import (
	"math"

	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/internal/engine/hazard"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/engine/localfit"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// A Model must be made by Build or Open.
type Model struct {
	schema *spec.Schema
	geometry

	counts      counts
	ledger      *ledger.Ledger
	graph       *stategraph.Graph
	calibration *alert.Calibration
	open        map[int64]*progress // by ordinal
	unsaved     map[int64]struct{}  // the ordinals whose progress has changed or ended since Changes

	labels     *hazard.Labels
	surveyor   localfit.Surveyor
	forecaster *localfit.Forecaster // nil until it is needed
	fittedAt   int64                // the graph's states at the forecaster's last fit
	reachable  directionCache

	// scoreFrom is the count of candidate states from which a replay scores episodes, for calibration.
	scoreFrom int64
	scaled    []float32 // scratch
	backlog   backlog
}

// geometry is what Build takes from the sample.
type geometry struct {
	Scale   stategraph.Scale `json:"scale"`
	Epsilon float64          `json:"epsilon"`
	// ValidBelow is the number of states at which the log has another sample.
	ValidBelow int64 `json:"valid_below"`
}

type counts struct {
	position uint64 // of the last batch
	version  uint64 // of the last batch that changed the graph

	transitions, episodes, fatalEpisodes int64 // in the graph
	offered                              int64 // states sent to be learned, whether or not they were
	fullAt                               int64 // how many of them took the nodes past the budget; 0 while they fit
	unmerged, monitored                  int64 // transitions
	candidates                           int64 // states of episodes that calibration may score
	rejected                             int64 // batches
	rejection                            string
}

// progress is how far an open episode has come.
type progress struct {
	walk    stategraph.Walk
	watch   alert.Watch
	counted bool // among the graph's episodes
	failed  bool
	scored  bool // every state so far has been, so the watch's peak is the episode's
}

func newModel(schema *spec.Schema, g geometry) *Model {
	return &Model{
		schema:      schema,
		geometry:    g,
		ledger:      ledger.New(),
		graph:       stategraph.New(len(schema.Features()), len(schema.Columns()), schema.Settings().Horizon),
		calibration: alert.NewCalibration(schema.Settings().FalseAlarmRate),
		open:        map[int64]*progress{},
		unsaved:     map[int64]struct{}{},
		labels:      &hazard.Labels{},
	}
}

func (m *Model) Schema() *spec.Schema     { return m.schema }
func (m *Model) Settings() spec.Settings  { return m.schema.Settings() }
func (m *Model) Scale() stategraph.Scale  { return m.geometry.Scale }
func (m *Model) Graph() *stategraph.Graph { return m.graph }

// Labels and Forecaster are as of the last Relabel or ApplyLabels.
func (m *Model) Labels() *hazard.Labels           { return m.labels }
func (m *Model) Forecaster() *localfit.Forecaster { return m.forecaster }

// Position returns the stream position of the last batch that the model has seen.
func (m *Model) Position() uint64 { return m.counts.position }

// Held returns how many of a producer's batches, from 1 on without a gap, the model has taken.
func (m *Model) Held(producer string) uint64 { return m.ledger.Held(producer) }

// Logs says how much the model holds of each log file that has been loaded.
func (m *Model) Logs() []api.Log { return m.ledger.Logs() }

// Episodes returns the episodes that the model remembers, by ordinal.
func (m *Model) Episodes() []ledger.Episode { return m.ledger.Episodes() }

// Episode returns one episode, and false if it is unknown or has been forgotten.
func (m *Model) Episode(ordinal int64) (ledger.Episode, bool) { return m.ledger.Episode(ordinal) }

// AlertLevel returns the risk above which the agent's episodes raise an alert.
func (m *Model) AlertLevel(agent string) api.Level { return m.calibration.Level(agent) }

// Outgrown reports whether the log now calls for another scale or epsilon. Such
// a model has stopped learning, though it still answers, scores and alerts. Its
// owner must Build a successor.
func (m *Model) Outgrown() bool {
	return m.counts.offered >= m.ValidBelow || m.counts.fullAt > 0 && !m.Settings().Epsilon.Fixed
}

// Relabel brings the labels and the forecast up to date after Merge, Replay or
// Apply. A model either relabels or takes ApplyLabels, never both.
func (m *Model) Relabel() {
	m.relabel()
	m.refit(0)
}

func (m *Model) relabel() {
	m.labels.Relabel(m.graph, m.graph.TakeChanged())
	m.reachable.clear()
}

// refit fits the forecaster again if the graph has changed by more than the given share of its states.
func (m *Model) refit(share float64) {
	switch grown := m.graph.States() - m.fittedAt; {
	case m.forecaster == nil:
		m.forecaster = localfit.New(m.graph, &m.surveyor)
	case share == 0 || float64(grown) > share*float64(m.fittedAt):
		m.forecaster.Refresh()
	default:
		return
	}
	m.fittedAt = m.graph.States()
}

const never = math.MaxInt64
