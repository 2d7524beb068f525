// Package engine joins the parts of the method, with one type for each role.
//
// A [Writer] merges a log into a graph, which is a function of the settings and
// of the order of the log, and of nothing else. It hands its state on as records.
// A [Labeller] follows those records and derives the labels. A [Replica] follows
// both, and an [Explainer] answers queries from a replica and a forecast.
//
// The package does no I/O and reads no clock. Methods that only read may run
// concurrently, and the others need exclusive access.
package engine

import (
	"github.com/brink-rl/brink/internal/engine/geometry"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// state is what a writer's records hold, and so what it shares with a replica.
type state struct {
	schema *spec.Schema
	geometry.Geometry

	counts   counts
	ledger   *ledger.Ledger
	graph    *stategraph.Graph
	open     map[int64]*progress // by ordinal
	handover *Handover           // nil unless the state was first stored in format 1
}

type counts struct {
	position uint64 // of the last batch
	version  uint64 // of the last batch that was learned from
	watched  uint64 // of the last batch that was monitored

	transitions, episodes, fatalEpisodes int64 // in the graph
	offered                              int64 // states sent to be learned, whether or not they were
	fullAt                               int64 // how many of them took the nodes past the budget; 0 while they fit
	unmerged, monitored                  int64 // transitions
	rejected                             int64 // batches
	rejection                            string
}

// progress is how far an open episode has come.
type progress struct {
	walk    stategraph.Walk
	counted bool // among the graph's episodes
}

func newState(schema *spec.Schema, g geometry.Geometry) state {
	return state{
		schema:   schema,
		Geometry: g,
		ledger:   ledger.New(),
		graph:    stategraph.New(g.Width(), len(schema.Columns())),
		open:     map[int64]*progress{},
	}
}

func (s *state) Schema() *spec.Schema     { return s.schema }
func (s *state) Settings() spec.Settings  { return s.schema.Settings() }
func (s *state) Scale() stategraph.Scale  { return s.Geometry.Scale }
func (s *state) Graph() *stategraph.Graph { return s.graph }

// Position returns the stream position of the last batch that has been seen.
func (s *state) Position() uint64 { return s.counts.position }

// Version returns the stream position of the last batch that has been learned from.
func (s *state) Version() uint64 { return s.counts.version }

// LastMonitored returns the stream position of the last batch to be monitored, or 0 if there has been none.
func (s *state) LastMonitored() uint64 { return s.counts.watched }

// Discrete reports whether the graph has nodes, and each stands for one exact state that recurs.
func (s *state) Discrete() bool { return isDiscrete(s.graph) }

func isDiscrete(g *stategraph.Graph) bool { return g.Len() > 0 && g.Discrete() }

// Ledger returns the record of producers and episodes.
func (s *state) Ledger() *ledger.Ledger { return s.ledger }

// Held returns how many of a producer's batches, from 1 on without a gap, have been taken.
func (s *state) Held(producer string) uint64 { return s.ledger.Held(producer) }

// Logs says how much is held of each log file that has been loaded.
func (s *state) Logs() []api.Log { return s.ledger.Logs() }

// Episodes returns the episodes that are remembered, by ordinal.
func (s *state) Episodes() []ledger.Episode { return s.ledger.Episodes() }

// Episode returns one episode, and false if it is unknown or is no longer remembered.
func (s *state) Episode(ordinal int64) (ledger.Episode, bool) { return s.ledger.Episode(ordinal) }

// Outgrown reports whether the log now calls for another scale or epsilon. The
// graph has then stopped learning, and its owner must Build a successor.
func (s *state) Outgrown() bool {
	return s.counts.offered >= s.ValidBelow || s.counts.fullAt > 0 && !s.Settings().Epsilon.Fixed
}

// Learned returns a function that reports whether a producer's episode is among those that are remembered as learned.
func (s *state) Learned() func(producer, episode string) bool {
	learned := map[[2]string]bool{}
	for _, e := range s.Episodes() {
		learned[[2]string{e.Producer, e.Name}] = e.Mode.Learns()
	}
	return func(producer, episode string) bool { return learned[[2]string{producer, episode}] }
}
