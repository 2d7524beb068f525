// Package overlay applies what `brink repair` writes: a small change to an
// agent's own policy in the states that its log knows.
//
// brink.Overlay in Python reads the same file and acts the same.
package overlay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/kernel/rowwise"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/guard"
	"github.com/brink-rl/brink/pkg/nearest"
)

// An Overlay never changes, so goroutines may share it.
type Overlay struct {
	file  File
	index *nearest.Index // of the nodes, or else
	guard *guard.Guard
}

// New checks a file's content, and keeps it.
func New(file File) (*Overlay, error) {
	if err := check(file); err != nil {
		return nil, err
	}
	if file.Version == WithGuard {
		g, err := guard.Read(file.Guard)
		if err != nil {
			return nil, fmt.Errorf("the overlay's guard: %w", err)
		}
		if info := g.Info(); info.Discrete || len(info.Low) != file.Actions || !slices.Equal(info.Features, file.Features) {
			return nil, errors.New("the overlay is damaged: its guard has other features or actions")
		}
		return &Overlay{file: file, guard: g}, nil
	}
	o := &Overlay{file: file, index: nearest.New(len(file.Features))}
	var centers []float32
	for _, node := range file.Nodes {
		for _, value := range node.Center {
			centers = append(centers, float32(value))
		}
	}
	o.index.Add(centers)
	return o, nil
}

// Apply returns the probabilities to draw a discrete action from, given the
// agent's own. In an unfamiliar state they are the agent's own. An action of
// probability 0 stays impossible, and one that the log never held has no advantage.
func (o *Overlay) Apply(observation []float32, probabilities []float64) ([]float64, error) {
	const tolerance = 0.05
	switch {
	case o.file.Kind != Discrete:
		return nil, errors.New("this overlay is for continuous actions: call Shift")
	case len(probabilities) < o.file.Actions:
		return nil, fmt.Errorf("there are %d probabilities, but the overlay has %d actions", len(probabilities), o.file.Actions)
	case !(math.Abs(floats.Sum(probabilities)-1) <= tolerance) || slices.Min(probabilities) < 0:
		return nil, errors.New("the probabilities are negative or do not sum to 1: pass one for each action, not logits")
	}
	tilt, err := o.tilt(observation)
	if err != nil {
		return nil, err
	}
	tilted := slices.Clone(probabilities)
	if tilt != nil {
		Tilt(tilted, probabilities, tilt, o.file.Exponent)
	}
	return tilted, nil
}

// Shift returns the mean to draw a continuous action around, given the agent's
// own and the standard deviation of the noise that it adds to each value. The
// shift is in units of that noise, so its KL does not depend on it.
func (o *Overlay) Shift(observation []float32, mean, std []float64) ([]float64, error) {
	switch {
	case o.file.Kind != Continuous:
		return nil, errors.New("this overlay is for discrete actions: call Apply")
	case len(mean) != o.file.Actions || len(std) != o.file.Actions:
		return nil, fmt.Errorf("the mean has %d values and std %d, but the overlay's actions have %d", len(mean), len(std), o.file.Actions)
	case !finite(mean...) || !finite(std...) || slices.Min(std) < 0:
		return nil, errors.New("the mean and std must be finite, and std not negative")
	}
	tilt, err := o.shiftOf(observation, mean)
	if err != nil {
		return nil, err
	}
	shifted := slices.Clone(mean)
	for i, shift := range tilt {
		shifted[i] += float64(shift * std[i]) // the conversion keeps arm64 from fusing the two
	}
	return shifted, nil
}

// shiftOf returns the shift of a mean in standard deviations, or nil.
func (o *Overlay) shiftOf(observation []float32, mean []float64) ([]float64, error) {
	if o.guard == nil {
		return o.tilt(observation)
	}
	action := episode.Rows{Width: len(mean)}
	for _, value := range mean {
		action.Values = append(action.Values, float32(value))
	}
	pushes, err := o.guard.Pushes(context.Background(), episode.Rows{Width: len(observation), Values: observation}, action)
	var shift []float64
	for _, push := range pushes.Values {
		shift = append(shift, o.file.Factor*float64(push))
	}
	return shift, err
}

// tilt returns nil where the agent is left alone.
func (o *Overlay) tilt(observation []float32) ([]float64, error) {
	if err := episode.CheckStates(episode.Rows{Width: len(observation), Values: observation}, o.file.Features); err != nil {
		return nil, fmt.Errorf("the observation: %w", err)
	}
	for i, value := range observation {
		if float64(value) < o.file.Range.Min[i] || float64(value) > o.file.Range.Max[i] {
			return nil, nil
		}
	}
	scaled := make([]float32, len(observation))
	rowwise.Scale(scaled, observation, o.file.Scale.Offset, o.file.Scale.Span)
	found, _ := o.index.Nearest(scaled)
	if node := o.file.Nodes[found.ID]; found.Squared <= node.Reach {
		return node.Tilt, nil
	}
	return nil, nil
}

// Tilt overwrites dst with old^exponent * exp(tilt), scaled to sum to 1. A tilt may be shorter than old.
func Tilt(dst, old, tilt []float64, exponent float64) {
	for a, q := range old {
		if dst[a] = exponent * math.Log(q); a < len(tilt) {
			dst[a] += tilt[a]
		}
	}
	highest := floats.Max(dst)
	for a, logit := range dst {
		dst[a] = math.Exp(logit - highest)
	}
	floats.Scale(1/floats.Sum(dst), dst)
}
