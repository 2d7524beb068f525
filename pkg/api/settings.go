package api

import (
	"encoding/json"
	"maps"
	"reflect"

	"github.com/brink-rl/brink/pkg/spec"
)

// Settings create a model.
type Settings struct {
	spec.Settings
	// KeepBytes, unless 0, lets the server drop the oldest merged batches once
	// the model's stream is larger than this. The graph keeps what it has
	// learned from them, but can no longer be rebuilt in full.
	KeepBytes int64 `json:"keep_bytes,omitempty"`
}

// Changes asks for a rebuild. Its keys are the JSON names of the Settings to
// change, where nil restores a default, and FromRemainder.
type Changes map[string]any

// The keys of Changes that are not plain settings of the graph.
const (
	// FromRemainder, if true, allows a trimmed model to be rebuilt from what is left of its stream.
	FromRemainder = "from_remainder"
	// KeepBytes alone changes without a rebuild.
	KeepBytes = "keep_bytes"
)

// Differences returns the changes that turn one set of settings into another.
func Differences(from, to Settings) Changes {
	was, changes := from.fields(), to.fields()
	for key, value := range was {
		if reflect.DeepEqual(value, changes[key]) {
			delete(changes, key)
		} else if changes[key] == nil {
			changes[key] = nil
		}
	}
	return changes
}

// Apply returns the settings with the changes made. A declared range goes with
// the scale or the derived features that it was for.
func (c Changes) Apply(to Settings) (Settings, error) {
	fields := to.fields()
	maps.Copy(fields, c)
	encoded, err := json.Marshal(fields)
	if err != nil {
		return to, err
	}
	var changed Settings
	err = json.Unmarshal(encoded, &changed)
	sameDerived := reflect.DeepEqual(fields["derived"], to.fields()["derived"])
	if _, declared := c["range"]; !declared && (changed.Scale != to.Scale || !sameDerived) {
		changed.Range = nil
	}
	return changed, err
}

// fields returns the settings as JSON has them, with their defaults. It is empty if a number is not finite.
func (s Settings) fields() Changes {
	s.Settings = s.WithDefaults()
	fields := Changes{}
	encoded, _ := json.Marshal(s)
	_ = json.Unmarshal(encoded, &fields)
	return fields
}
