package overlay

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// What a File says of itself.
const (
	Format = "brink-overlay"
	// A file of the version WithNodes has a tilt for each node, and one of the version WithGuard follows a guard's slope.
	WithNodes, WithGuard = 1, 2
)

// The kinds of action.
const (
	Discrete   = "discrete"
	Continuous = "continuous"
)

// A File is an overlay as it is stored, and a Node is one of its nodes.
type (
	File = api.Overlay
	Node = api.OverlayNode
)

// Load reads an overlay file.
func Load(path string) (*Overlay, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file File
	// Another version may have other types, and check says so better.
	if err := json.Unmarshal(data, &file); err != nil && file.Version <= WithGuard {
		return nil, fmt.Errorf("%s is not a Brink overlay: %w", path, err)
	}
	o, err := New(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return o, nil
}

func check(f File) error {
	switch {
	case f.Format != Format:
		return fmt.Errorf("not a Brink overlay: its format is not %q", Format)
	case f.Version != WithNodes && f.Version != WithGuard:
		return fmt.Errorf("the overlay has format version %d, and this program reads up to %d", f.Version, WithGuard)
	}
	if err := damage(f); err != nil {
		return fmt.Errorf("the overlay is damaged: %w", err)
	}
	return nil
}

func damage(f File) error {
	width := len(f.Features)
	sized := func(values []float64, size int) bool { return len(values) == size && finite(values...) }
	switch {
	case width == 0 || width > episode.MaxWidth:
		return fmt.Errorf("it needs from 1 to %d features", episode.MaxWidth)
	case f.Version == WithGuard && (f.Kind != Continuous || !(f.Factor > 0 && f.Factor <= 1)):
		return errors.New("one with a guard needs continuous actions, and a factor above 0 and at most 1")
	case f.Version == WithGuard:
		return nil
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
