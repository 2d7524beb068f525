package overlay

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/episode"
)

// What a File says of itself.
const (
	Format  = "brink-overlay"
	Version = 1
)

// The kinds of action.
const (
	Discrete   = "discrete"
	Continuous = "continuous"
)

// A File is an overlay as it is stored, in JSON.
type File struct {
	Format  string `json:"format"`
	Version int    `json:"version"`

	Features []string         `json:"features"`
	Scale    stategraph.Scale `json:"scale"`
	// Range holds the logged values of each feature. A state outside it is left alone.
	Range stategraph.Range `json:"range"`

	Kind string `json:"kind"`
	// Actions is the number of discrete actions, or of the values in a continuous one.
	Actions int `json:"actions"`
	// KL is the budget that the overlay was made for. Applying it does not use it.
	KL float64 `json:"kl"`
	// Exponent is the power that probabilities are raised to: 1 unless the entropy floor binds.
	Exponent float64 `json:"exponent"`
	Nodes    []Node  `json:"nodes"`
}

// A Node stands for the states that are nearer to it than to any other.
type Node struct {
	Center []float64 `json:"center"` // in scaled units, rounded to float32 for use
	// Reach is the squared distance from Center beyond which a state is left alone.
	Reach float64 `json:"squared_reach"`
	// Tilt is added to the logarithms of the probabilities or, in standard
	// deviations, to the mean. A node without one is left alone.
	Tilt []float64 `json:"tilt,omitempty"`
}

// Load reads an overlay file.
func Load(path string) (*Overlay, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file File
	// Another version may have other types, and check says so better.
	if err := json.Unmarshal(data, &file); err != nil && file.Version <= Version {
		return nil, fmt.Errorf("%s is not a Brink overlay: %w", path, err)
	}
	o, err := New(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return o, nil
}

func (f File) check() error {
	switch {
	case f.Format != Format:
		return fmt.Errorf("not a Brink overlay: its format is not %q", Format)
	case f.Version != Version:
		return fmt.Errorf("the overlay has format version %d, and this program reads version %d", f.Version, Version)
	}
	if err := f.damage(); err != nil {
		return fmt.Errorf("the overlay is damaged: %w", err)
	}
	return nil
}

func (f File) damage() error {
	width := len(f.Features)
	sized := func(values []float64, size int) bool { return len(values) == size && finite(values...) }
	switch {
	case width == 0 || width > episode.MaxWidth:
		return fmt.Errorf("it needs from 1 to %d features", episode.MaxWidth)
	case !sized(f.Scale.Offset, width) || !sized(f.Scale.Span, width) || slices.Min(f.Scale.Span) <= 0:
		return errors.New("scale needs an offset and a positive span for each feature")
	case !sized(f.Range.Min, width) || !sized(f.Range.Max, width):
		return errors.New("range needs a min and a max for each feature")
	case f.Kind != Discrete && f.Kind != Continuous:
		return fmt.Errorf("kind must be %q or %q", Discrete, Continuous)
	case f.Actions < 1 || len(f.Nodes) == 0:
		return errors.New("it needs actions and nodes")
	case !(f.Exponent > 0 && f.Exponent <= 1):
		return errors.New("exponent must be above 0 and at most 1")
	}
	for i, node := range f.Nodes {
		if !sized(node.Center, width) || !(node.Reach >= 0) || node.Tilt != nil && !sized(node.Tilt, f.Actions) {
			return fmt.Errorf("nodes[%d] needs a center of %d values, a squared_reach, and a tilt of %d values or none", i, width, f.Actions)
		}
	}
	return nil
}

// finite reports whether float32 can hold all the values.
func finite(values ...float64) bool {
	return !slices.ContainsFunc(values, func(v float64) bool { return !(math.Abs(v) <= math.MaxFloat32) })
}
