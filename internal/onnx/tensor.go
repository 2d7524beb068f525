package onnx

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// A Type is that of a tensor's elements. Its values are those of TensorProto.DataType.
type Type int

// The types that this package writes.
const (
	Float  Type = 1
	Int32  Type = 6
	Int64  Type = 7
	Bool   Type = 9
	Double Type = 11
)

// An Element is the Go type that stands for a Type.
type Element interface {
	float32 | int32 | int64 | bool | float64
}

func typeOf[E Element]() Type {
	switch any(*new(E)).(type) {
	case float32:
		return Float
	case int32:
		return Int32
	case int64:
		return Int64
	case bool:
		return Bool
	}
	return Double
}

// A Tensor is an array in row-major order.
type Tensor struct {
	kind  Type
	shape []int
	data  []byte // little-endian
}

// Array returns a tensor of the given shape, which the values must fill. Without a shape, it is a vector.
func Array[E Element](values []E, shape ...int) Tensor {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	data, _ := binary.Append(nil, binary.LittleEndian, values) // every Element has a fixed size
	return Tensor{typeOf[E](), shape, data}
}

// Scalar returns a tensor without axes.
func Scalar[E Element](value E) Tensor {
	t := Array([]E{value})
	t.shape = nil
	return t
}

// Indices is Array for ints, which ONNX takes as Int64.
func Indices(values []int, shape ...int) Tensor {
	wide := make([]int64, len(values))
	for i, value := range values {
		wide[i] = int64(value)
	}
	return Array(wide, shape...)
}

// Shape returns the length of each axis. The caller must not change it.
func (t Tensor) Shape() []int { return t.shape }

// Values returns a copy of a tensor's elements. It returns an error where they
// have another type, or do not fill the shape, so it allocates no more than the file held.
func Values[E Element](t Tensor) ([]E, error) {
	if t.kind != typeOf[E]() {
		return nil, fmt.Errorf("its elements have type %d, not %d", t.kind, typeOf[E]())
	}
	size, count := binary.Size(*new(E)), 1.0
	for _, length := range t.shape {
		count *= float64(length)
	}
	if count*float64(size) != float64(len(t.data)) {
		return nil, fmt.Errorf("it has %d bytes, which is wrong for its shape", len(t.data))
	}
	values := make([]E, int(count))
	_, err := binary.Decode(t.data, binary.LittleEndian, values)
	return values, err
}

// The fields of TensorProto.
const tensorDims, tensorType, tensorName, tensorData = 1, 2, 8, 9

// maxAxes bounds the shape of a tensor that is read.
const maxAxes = 8

func (t Tensor) encode(name Value) message {
	var m message
	for _, length := range t.shape {
		m = m.number(tensorDims, length)
	}
	return m.number(tensorType, int(t.kind)).text(tensorName, string(name)).bytes(tensorData, t.data)
}

func decodeTensor(m message) (name string, t Tensor, err error) {
	err = m.each(func(f field) error {
		switch f.tag {
		case tensorDims:
			if f.number > math.MaxInt32 || len(t.shape) == maxAxes {
				return errors.New("a tensor's shape is too large")
			}
			t.shape = append(t.shape, int(f.number))
		case tensorType:
			t.kind = Type(f.number)
		case tensorName:
			name = string(f.bytes)
		case tensorData:
			t.data = f.bytes
		}
		return nil
	})
	return name, t, err
}
