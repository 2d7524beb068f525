// Package forecast learns from logged episodes how likely a failure is within any
// number of steps, by cause, and which features push a state towards it.
//
// The steps ahead are cut into bins. An ensemble of small networks gives each
// bin's hazard: the chance of a failure in it, if none came before. A discrete
// model takes its risks from the Markov chain of its steps, and only its
// direction from the networks. README.md has the method, and docs/forecast.md the figures.
package forecast

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"sync"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// A Forecast is immutable, and safe for concurrent use.
type Forecast struct {
	content

	// The rest follows from the content.
	schema            *spec.Schema
	horizonBin        int // the bin that ends at the model's horizon
	axes              []matrix.Axis
	anchors, examples matrix.Points
	table             *chainTable // nil without a chain
	groups            [][]int     // the features of each group of the settings
	workspaces        sync.Pool
}

// The content is all that a forecast's file holds. A feature is an index among
// the logged and derived features. Bins and causes are those of the Description.
type content struct {
	Settings    spec.Settings
	Description api.Forecast

	Scale   scale
	Inputs  []input
	Members []*member // of one shape
	Chain   *chain    // nil unless the model is discrete

	// Space holds the features that matter. Anchors and Examples are points in it.
	Space space
	// A state is familiar where it is within the Scale's ranges, and within Radius of an anchor.
	Anchors []float32
	Radius  float32
	// Examples are logged states that a failure followed, and Witnesses says where each was logged.
	Examples  []float32
	Witnesses []api.Failure
}

// A member is one network of the ensemble.
//
// Its first layer is a table with a row for each knot of each input, in order.
// An input adds the table's value at its place between two knots. The last layer
// has a column for each bin and cause, at bin*causes+cause. With e the
// exponentials of a bin's columns, the member's hazards are e/(1+sum(e)). The ensemble's are their mean.
type member = neural.Network[float32] // with matrix.SiLU

// assemble derives a forecast from content whose parts fit together.
func assemble(c content) (*Forecast, error) {
	schema, err := spec.Compile(c.Settings)
	if err != nil {
		return nil, err
	}
	f := &Forecast{content: c, schema: schema, axes: axesOf(c.Inputs), groups: groupsOf(schema)}
	f.horizonBin = binOf(c.Description.Horizons, schema.Settings().Horizon)
	f.anchors = matrix.NewPoints(c.Anchors, len(c.Space.Features))
	f.examples = matrix.NewPoints(c.Examples, len(c.Space.Features))
	for _, m := range c.Members {
		m.Prepare()
	}
	if c.Chain != nil {
		f.table = newChainTable(c.Chain, c.Scale)
	}
	return f, nil
}

// Info describes the forecast. The caller must not change its slices.
func (f *Forecast) Info() api.Forecast { return f.Description }

// ID names the forecast by its content.
func (f *Forecast) ID() string { return f.Description.ID }

// Schema returns the settings that the forecast was fitted with.
func (f *Forecast) Schema() *spec.Schema { return f.schema }

// Deviations returns each feature's unit in a direction, in the feature's own
// units. The caller must not change them.
func (f *Forecast) Deviations() []float32 { return f.Scale.Deviation }

// digest hashes all that decides a risk or a threshold. It leaves out where the
// episodes came from, so that a server and a local fit agree on it.
func (c *content) digest() string {
	hash := sha256.New()
	s, d := c.Settings, c.Description
	fmt.Fprintf(hash, "%q %q %q %q %v", d.Features, s.Derived, s.RiskyRules(), d.Causes,
		[]any{d.Horizon, d.Horizons, d.History, d.Alerting, c.Inputs, c.Space, c.Radius})
	arrays := [][]float32{c.Scale.Middle, c.Scale.Reach, c.Anchors}
	for _, m := range c.Members {
		arrays = append(arrays, m.Parameters)
	}
	if c.Chain != nil {
		arrays = append(arrays, c.Chain.States, c.Chain.Risks)
	}
	for _, array := range arrays {
		_ = binary.Write(hash, binary.LittleEndian, array) // a hash takes all
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
