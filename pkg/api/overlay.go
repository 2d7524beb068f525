package api

import "github.com/brink-rl/brink/pkg/spec"

// An Overlay is the file that a repair writes, in JSON. Package overlay applies it.
type Overlay struct {
	Format  string `json:"format"`
	Version int    `json:"version"`

	Features []string `json:"features"`
	Scale    Scale    `json:"scale,omitzero"`
	// Range holds the logged values of each feature. A state outside it is left alone.
	Range spec.Range `json:"range,omitzero"`

	Kind string `json:"kind"`
	// Actions is the number of discrete actions, or of the values in a continuous one.
	Actions int `json:"actions"`
	// KL is the budget that the overlay was made for. Applying it does not use it.
	KL float64 `json:"kl"`
	// Exponent is the power that probabilities are raised to: 1 unless the entropy floor binds.
	Exponent float64       `json:"exponent,omitempty"`
	Nodes    []OverlayNode `json:"nodes,omitempty"`

	// In version 2 these take the place of Scale, Range, Exponent and Nodes. The
	// mean moves by Factor times the push of the guard in that file, in standard deviations.
	Guard  []byte  `json:"guard,omitempty"`
	Factor float64 `json:"factor,omitempty"`
}

// An OverlayNode stands for the states that are nearer to it than to any other.
type OverlayNode struct {
	Center []float64 `json:"center"` // in scaled units, rounded to float32 for use
	// Reach is the squared distance from Center beyond which a state is left alone.
	Reach float64 `json:"squared_reach"`
	// Tilt is added to the logarithms of the probabilities or, in standard
	// deviations, to the mean. A node without one is left alone.
	Tilt []float64 `json:"tilt,omitempty"`
}

// A Scale maps a feature's value x to (x - Offset) / Span.
type Scale struct {
	Offset []float64 `json:"offset"`
	Span   []float64 `json:"span"` // positive; 1 for a constant feature
}
