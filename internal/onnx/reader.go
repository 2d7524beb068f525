package onnx

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
)

// A Reader takes checked values from a file, and keeps the first fault. A checksum proves
// only that a file is as it was written, so callers also check all that their kernels rely on.
type Reader struct {
	*File
	Fault error
}

// Require notes a fault unless a condition holds, and reports whether there has been none.
func (r *Reader) Require(holds bool, format string, args ...any) bool {
	if !holds && r.Fault == nil {
		r.Fault = fmt.Errorf(format, args...)
	}
	return r.Fault == nil
}

// JSON decodes an entry of the metadata.
func (r *Reader) JSON(key string, into any) {
	err := json.Unmarshal([]byte(r.Metadata[key]), into)
	r.Require(err == nil, "the metadata %q: %w", key, err)
}

// AnyLength stands for an axis of any length but zero.
const AnyLength = -1

// ReadArray returns the values of a tensor that must have the given shape.
func ReadArray[E Element](r *Reader, name string, shape ...int) []E {
	t, found := r.Tensors[name]
	fits := slices.EqualFunc(t.Shape(), shape, func(got, want int) bool { return got == want || want == AnyLength && got > 0 })
	if !r.Require(found, "it lacks the tensor %s", name) || !r.Require(fits, "the tensor %s has the wrong shape, %v", name, t.Shape()) {
		return nil
	}
	values, err := Values[E](t)
	r.Require(err == nil, "the tensor %s: %w", name, err)
	return values
}

// Floats is ReadArray for values that must lie from least to most.
func (r *Reader) Floats(name string, least, most float32, shape ...int) []float32 {
	values := ReadArray[float32](r, name, shape...)
	r.Require(AllWithin(values, least, most), "the tensor %s has a value that is out of range", name)
	return values
}

// Finite is ReadArray for values that must be finite.
func (r *Reader) Finite(name string, shape ...int) []float32 {
	return r.Floats(name, -math.MaxFloat32, math.MaxFloat32, shape...)
}

// AllWithin reports whether every value lies from least to most, which a NaN does not.
func AllWithin[E int | int32 | float32](values []E, least, most E) bool {
	for _, value := range values {
		if isWithin := least <= value && value <= most; !isWithin {
			return false
		}
	}
	return true
}

// Encode returns the metadata that holds each of some values as JSON.
func Encode(sections map[string]any) (map[string]string, error) {
	metadata := map[string]string{}
	for key, section := range sections {
		text, err := json.Marshal(section)
		if err != nil {
			return nil, fmt.Errorf("writing the metadata %q: %w", key, err)
		}
		metadata[key] = string(text)
	}
	return metadata, nil
}
