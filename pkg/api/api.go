// Package api holds the types that Brink's HTTP services send and receive, and
// the stable codes of their errors. docs/api.md describes the routes.
package api

import (
	"regexp"
	"time"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// DefaultURL is where `brink serve` listens unless told otherwise.
const DefaultURL = "http://127.0.0.1:8420"

// The limits of the API, besides those of a batch in package episode.
const (
	MaxStates        = 10_000 // in one query
	MaxQueryBytes    = 16 << 20
	MaxSettingsBytes = 512 << 10
	MaxAlerts        = 1000   // in one answer
	KeptAlerts       = 10_000 // for each model; older ones are dropped
	MinKeepBytes     = 1 << 20

	// MaxWait is how long a status request holds its answer for wait_for.
	MaxWait = 30 * time.Second
	// MaxQueryTime is how long one query may take.
	MaxQueryTime = 30 * time.Second
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)

// CheckName returns an error unless a model may have the name.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return Errorf(InvalidName, "%.140q cannot name a model: use up to 128 of A-Z, a-z, 0-9 and _.-, starting with a letter or digit", name)
	}
	return nil
}

// A StateLayout names the values of a logged state, in order.
type StateLayout struct {
	Features []string `json:"features"`
}

// An Ack says that a batch is on disk.
type Ack struct {
	// Position is its place in the model's stream. Batches that were written
	// together share one.
	Position uint64 `json:"position"`
}

// Held says that a model has all of a producer's batches from 1 through Sequence. It may have more.
type Held struct {
	Sequence uint64 `json:"sequence"`
}

// Logs lists what a model holds of the log files that have been loaded.
type Logs struct {
	Logs []Log `json:"logs"`
}

// Status describes a model, as of the version that answers queries.
type Status struct {
	Name string `json:"name"`
	Summary
	// Settings are the latest that were asked for. They are in force unless a rebuild is under way.
	Settings Settings  `json:"settings"`
	Created  time.Time `json:"created"`

	// Generation counts the builds of the graph, from 1. Node numbers hold
	// within one generation. It is 0 until this replica has loaded the model.
	Generation uint64 `json:"generation"`
	Rebuilding bool   `json:"rebuilding"`
	// NextGeneration and RebuildReason describe the rebuild that is under way.
	NextGeneration uint64 `json:"next_generation,omitempty"`
	RebuildReason  string `json:"rebuild_reason,omitempty"`
	// Calibrating is set until the log's first forecast, with its alert threshold, has been fitted. Monitored batches wait for that.
	Calibrating bool `json:"calibrating"`
	// RebuildError says why the latest rebuild failed.
	RebuildError string `json:"rebuild_error,omitempty"`

	// Position is that of the last acknowledged batch. The graph and the counts take in
	// everything up to Visible, and the forecast and the alerts too up to Queryable.
	Position  uint64 `json:"position"`
	Visible   uint64 `json:"visible"`
	Queryable uint64 `json:"queryable"`
	Lag       Lag    `json:"lag"`
	Staleness
	// Stalled lists the work on the model that cannot go on. An entry goes once its cause has.
	Stalled []Stall `json:"stalled,omitempty"`

	StreamBytes uint64 `json:"stream_bytes"`
	Trimmed     bool   `json:"trimmed"` // the stream no longer starts at position 1
}

// A Stall is work on a model that keeps failing, and is being tried again.
type Stall struct {
	Work   string    `json:"work"` // such as "graph" or "monitor"
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
}

// Lag is how many stream positions each stage is behind the one before it.
type Lag struct {
	Graph   uint64 `json:"graph"`
	Risk    uint64 `json:"risk"`
	Explain uint64 `json:"explain"`
	// Forecast and Monitor are counted from the graph that answers. A forecast
	// is usually behind a log that grows, since it is fitted only now and then.
	Forecast uint64 `json:"forecast"`
	Monitor  uint64 `json:"monitor"`
}

// Staleness says how far an answer may be behind what has been acknowledged.
type Staleness struct {
	// Stale is set while a store cannot be reached, or a stage is seconds behind.
	Stale        bool    `json:"stale"`
	StaleSeconds float64 `json:"stale_seconds"`
	StaleReason  string  `json:"stale_reason,omitempty"`
}

// Models lists every model, by name.
type Models struct {
	Models []Status `json:"models"`
}

// A Query asks for an explanation of each state.
type Query struct {
	States episode.Rows `json:"states"`
	// Consecutive says that the states follow one another in one episode, so that
	// a model with history sees each one's past.
	Consecutive bool `json:"consecutive,omitempty"`
	spec.Query
}

// Explanations answers a Query, all from one version of the model.
type Explanations struct {
	Explanations []Explanation `json:"explanations"`
	Features     []string      `json:"features"` // the order of each direction
	Generation   uint64        `json:"generation"`
	Version      uint64        `json:"version"`
	Forecast     string        `json:"forecast,omitempty"` // the id of the forecast that answered
	Staleness
}

// The reasons for a rebuild.
const (
	Requested = "it was asked for"
	Outgrown  = "the log has outgrown its scale or epsilon"
)
