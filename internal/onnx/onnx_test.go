package onnx

import (
	"errors"
	"slices"
	"testing"
)

var format = Format{Kind: "example", Version: 2}

func example() []byte {
	g := NewGraph("example")
	x := g.Input(Port{Name: "x", Type: Float, Shape: []any{"n", 3}})
	weights := g.Store("weights", Array([]float32{1, 2, 3, 4, 5, 6}, 3, 2))
	g.Output(Port{Name: "y", Type: Float, Shape: []any{"n", 2}}, g.Op("MatMul", x, weights))
	return format.Marshal(g, map[string]string{"b": "2", "a": "1"})
}

func TestAFileGivesBackItsTensorsAndMetadata(t *testing.T) {
	file, err := format.Read(example())
	if err != nil {
		t.Fatal(err)
	}
	weights := file.Tensors["weights"]
	values, err := Values[float32](weights)
	if err != nil || !slices.Equal(values, []float32{1, 2, 3, 4, 5, 6}) || !slices.Equal(weights.Shape(), []int{3, 2}) || file.Metadata["b"] != "2" {
		t.Errorf("read %v of shape %v, the metadata %v and the error %v", values, weights.Shape(), file.Metadata, err)
	}
	if _, err := Values[int32](weights); err == nil {
		t.Error("floats were read as integers")
	}
	if _, err := Values[float32](Array([]float32{1}, 1<<30, 1<<30, 16)); err == nil {
		t.Error("one value filled a huge shape")
	}
}

func TestEveryCutAndEveryFlippedBitIsCaught(t *testing.T) {
	data := example()
	for at := range data {
		if _, err := format.Read(data[:at]); err == nil {
			t.Errorf("a cut at byte %d went unnoticed", at)
		}
		for bit := range 8 {
			flipped := slices.Clone(data)
			flipped[at] ^= 1 << bit
			if _, err := format.Read(flipped); err == nil {
				t.Errorf("a flip of bit %d of byte %d went unnoticed", bit, at)
			}
		}
	}
}

func TestOlderVersionsOpenAndNewerOnesDoNot(t *testing.T) {
	if file, err := (Format{"example", 3}).Read(example()); err != nil || file.Version != 2 {
		t.Errorf("got %v, %v; want version 2", file, err)
	}
	if _, err := (Format{"example", 1}).Read(example()); !errors.Is(err, ErrNewerVersion) {
		t.Errorf("got %v, want ErrNewerVersion", err)
	}
}
