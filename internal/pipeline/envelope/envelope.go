// Package envelope is the contract between the stages: the names of a model's
// two journals, and what each record carries around the model's own bytes.
package envelope

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
)

const format = 1

// GraphJournal and RiskJournal name the journals of the model with the given id.
func GraphJournal(id string) string { return "graph." + id }
func RiskJournal(id string) string  { return "risk." + id }

// Journals returns one journal's name for each model that this process can use.
func Journals(models []*bus.Model, name func(id string) string) []string {
	var names []string
	for _, m := range models {
		if m.Err == nil {
			names = append(names, name(m.ID))
		}
	}
	return names
}

// ModelID returns the id in a journal's name.
func ModelID(journal string) string {
	_, id, _ := strings.Cut(journal, ".")
	return id
}

// Graph goes with a model's Snapshot or Changes.
type Graph struct {
	Generation uint64 `json:"generation"`
	// From is the stream position at which the generation's log starts, and
	// Reached the last message that it has taken.
	From    uint64     `json:"from"`
	Reached bus.Anchor `json:"reached"`
	// Learned is the position up to which no batch awaits a rebuild.
	Learned uint64 `json:"learned"`
	// Uncalibrated says that the generation has yet to score its log for the alert threshold.
	Uncalibrated bool `json:"uncalibrated,omitempty"`

	// Compacts says that a snapshot will replace the records up to this one.
	// Labels must then be written whole, since a new follower can no longer
	// reach the graph that earlier ones belong to.
	Compacts bool `json:"compacts,omitempty"`
	// Alerts are published before the next record is committed.
	Alerts []api.Alert `json:"alerts,omitempty"`
	Traces []string    `json:"traces,omitempty"` // W3C headers
}

// Risk goes with a Labeller's Snapshot or Changes.
type Risk struct {
	Graph journal.Cursor `json:"graph"` // the record of the graph journal that the labels belong to
}

// Seal returns a journal record's data.
func Seal[Header Graph | Risk](header Header, body []byte) ([]byte, error) {
	encoded, err := json.Marshal(header)
	w := append(make(wire.Writer, 0, len(encoded)+len(body)+16), format)
	w.Bytes(encoded)
	w.Bytes(body)
	return w, err
}

// Open undoes Seal. The error for a later release's record wraps engine.ErrNewerFormat.
func Open[Header Graph | Risk](data []byte) (header Header, body []byte, err error) {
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

// Follow applies a record of the graph journal to a model, which may be nil
// before a snapshot, and returns the model that results.
func Follow(m *engine.Model, record journal.Record) (*engine.Model, Graph, error) {
	header, body, err := Open[Graph](record.Data)
	switch {
	case err != nil:
	case record.Snapshot:
		m, err = engine.Open(body)
	default:
		err = m.Apply(body)
	}
	return m, header, err
}
