// Package envelope is the contract between the stages: the names of a model's
// journals, and what each record carries around the engine's own bytes.
package envelope

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

const format = 1

// GraphJournal, RiskJournal and MonitorJournal name the journals of the model with the given id.
func GraphJournal(id string) string   { return "graph." + id }
func RiskJournal(id string) string    { return "risk." + id }
func MonitorJournal(id string) string { return "monitor." + id }

// WebhookJournal names the journal whose offset is the id of the last alert that the webhook has dealt with.
func WebhookJournal(id string) string { return "webhook." + id }

// Graph goes with a writer's Snapshot or Changes.
type Graph struct {
	Generation uint64 `json:"generation"`
	// LogVersion says which of the stream's batches the generation keeps.
	bus.LogVersion
	// Reached is the last message that it has taken.
	Reached bus.Anchor `json:"reached"`
	// Learned is the position up to which no batch awaits a rebuild, and
	// Grown the last of those positions that held something to learn.
	Learned uint64 `json:"learned"`
	Grown   uint64 `json:"grown"`
	// Monitored says that a batch through Reached was to be monitored.
	Monitored bool `json:"monitored,omitempty"`

	// Compacts says that a snapshot will replace the records up to this one.
	// Labels must then be written whole, since a new follower can no longer
	// reach the graph that earlier ones belong to.
	Compacts bool     `json:"compacts,omitempty"`
	Traces   []string `json:"traces,omitempty"` // W3C headers
}

// Risk goes with a labeller's Snapshot or Changes.
type Risk struct {
	Graph journal.Cursor `json:"graph"` // the record of the graph journal that the labels belong to
}

// Monitor goes with a monitor's Snapshot or Changes.
type Monitor struct {
	Recipe Recipe `json:"recipe"`
	// Reached is the last message that the monitor has taken. The alerts of the
	// messages through Published are out, and Alerts holds those of the rest.
	Reached   bus.Anchor        `json:"reached"`
	Published uint64            `json:"published"`
	Alerts    []api.Alert       `json:"alerts,omitempty"`
	Agents    []api.AgentReport `json:"agents"`
}

// Forecast goes with a forecast's file, or with nothing where the log cannot teach one.
type Forecast struct {
	Recipe Recipe `json:"recipe"`
	// Grown is the last position that was learned from. The stream led through Seen at the time.
	Grown    uint64     `json:"grown"`
	Seen     bus.Anchor `json:"seen"`
	Failures int64      `json:"failures"` // in the sample
	// Note says why there is no forecast, or what is amiss with it.
	Note string `json:"note,omitempty"`
}

// A Recipe is all that a graph, a forecast or a monitor depends on, besides how far
// it has read. Those of one recipe can be used together.
type Recipe struct {
	bus.LogVersion
	Settings uint64 `json:"settings"` // a hash
}

// RecipeOf returns the recipe of a generation.
func RecipeOf(schema *spec.Schema, log bus.LogVersion) Recipe {
	settings, _ := json.Marshal(schema.Settings()) // checked settings encode
	return Recipe{log, xxhash.Sum64(settings)}
}

// Header lists the headers.
type Header interface {
	Graph | Risk | Monitor | Forecast
}

// Seal returns a record's data.
func Seal[H Header](header H, body []byte) ([]byte, error) {
	encoded, err := json.Marshal(header)
	w := append(make(wire.Writer, 0, len(encoded)+len(body)+16), format)
	w.Bytes(encoded)
	w.Bytes(body)
	return w, err
}

// Open undoes Seal. The error for a later release's record wraps engine.ErrNewerFormat.
func Open[H Header](data []byte) (header H, body []byte, err error) {
	r := wire.NewReader(data)
	if version := r.U8(); version > format {
		return header, nil, fmt.Errorf("%w: its envelope has format %d", engine.ErrNewerFormat, version)
	}
	encoded, body := r.Bytes(), r.Bytes()
	if err := r.Finish(); err != nil {
		return header, nil, err
	}
	err = json.Unmarshal(encoded, &header)
	return header, body, err
}

// Follow applies a record of the graph journal to a replica, which may be nil
// before a snapshot, and returns the replica that results.
func Follow(r *engine.Replica, record journal.Record) (*engine.Replica, Graph, error) {
	header, body, err := Open[Graph](record.Data)
	switch {
	case err != nil:
	case record.Snapshot:
		r, err = engine.OpenReplica(body)
	default:
		err = r.Apply(body)
	}
	if err == nil && header.Grown == 0 && r.Handover() != nil {
		// Format 1 has no Grown, and holds the alerts to publish where a monitor's header does.
		header.Grown = min(r.Version(), header.Learned)
		var old Monitor
		old, _, err = Open[Monitor](record.Data)
		r.Handover().Alerts = old.Alerts
	}
	return r, header, err
}

// Checkpoint returns the state that stands in for the messages which a stream has had trimmed.
func Checkpoint(ctx context.Context, stream bus.Log) (*engine.Replica, Graph, error) {
	checkpoint, err := stream.Checkpoint(ctx)
	if err != nil {
		return nil, Graph{}, err
	}
	return Follow(nil, journal.Record{Snapshot: true, Data: checkpoint})
}
