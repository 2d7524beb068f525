package forecast

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// The limits of a file, far above what a fit makes. They bound the memory of a prediction.
const maxMembers, maxLayers, maxBins = 256, 16, 256

// Load reads the forecast in a file.
func Load(path string) (*Forecast, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f, err := Read(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Read returns the forecast that MarshalBinary wrote, and keeps no reference to data.
// It returns an error for a file that is damaged, of another kind, or of a newer version.
func Read(data []byte) (*Forecast, error) {
	file, err := fileFormat.Read(data)
	if err != nil {
		return nil, err
	}
	r := &reader{file: file}
	for _, step := range []func(){r.readMetadata, r.readScale, r.readInputs, r.readMembers, r.readSpace, r.readChain} {
		if step(); r.fault != nil {
			return nil, fileFormat.Damaged(r.fault)
		}
	}
	return assemble(r.content)
}

// A reader fills in content. A checksum proves only that a file is as it was
// written, so the reader also checks all that the kernels rely on.
type reader struct {
	content
	file   *onnx.File
	layout layout
	knots  int   // of all the inputs
	fault  error // the first
}

// require notes a fault unless a condition holds, and reports whether there has been none.
func (r *reader) require(holds bool, format string, args ...any) bool {
	if !holds && r.fault == nil {
		r.fault = fmt.Errorf(format, args...)
	}
	return r.fault == nil
}

// anyLength stands for an axis of any length but zero.
const anyLength = -1

// readArray returns the values of a tensor that must have the given shape.
func readArray[E onnx.Element](r *reader, name string, shape ...int) []E {
	t, found := r.file.Tensors[name]
	fits := slices.EqualFunc(t.Shape(), shape, func(got, want int) bool { return got == want || want == anyLength && got > 0 })
	if !r.require(found, "it lacks the tensor %s", name) || !r.require(fits, "the tensor %s has the wrong shape, %v", name, t.Shape()) {
		return nil
	}
	values, err := onnx.Values[E](t)
	r.require(err == nil, "the tensor %s: %w", name, err)
	return values
}

// floats is readArray for values that must lie from least to most.
func (r *reader) floats(name string, least, most float32, shape ...int) []float32 {
	values := readArray[float32](r, name, shape...)
	r.require(allWithin(values, least, most), "the tensor %s has a value that is out of range", name)
	return values
}

func (r *reader) finite(name string, shape ...int) []float32 {
	return r.floats(name, -math.MaxFloat32, math.MaxFloat32, shape...)
}

func allWithin[E int | int32 | float32](values []E, least, most E) bool {
	for _, value := range values {
		if isWithin := least <= value && value <= most; !isWithin { // as a NaN is not
			return false
		}
	}
	return true
}

func risesStrictly[E int | float32](values []E) bool {
	for i := 1; i < len(values); i++ {
		if values[i] <= values[i-1] {
			return false
		}
	}
	return true
}

func (r *reader) readMetadata() {
	sections := r.sections(&r.layout)
	for _, key := range slices.Sorted(maps.Keys(sections)) {
		err := json.Unmarshal([]byte(r.file.Metadata[key]), sections[key])
		r.require(err == nil, "the metadata %q: %w", key, err)
	}
	schema, err := spec.Compile(r.Settings)
	if !r.require(err == nil, "its settings: %w", err) {
		return
	}
	d, settings := &r.Description, schema.Settings()
	r.require(slices.Equal(d.Features, schema.Features()) && len(d.Importance) == len(d.Features), "its features are not those of its settings")
	r.require(d.Horizon == settings.Horizon && d.History == settings.History, "its horizon or history is not that of its settings")
	r.require(slices.Contains(d.Horizons, d.Horizon) && len(d.Horizons) <= maxBins && d.Horizons[0] > 0 && risesStrictly(d.Horizons), "its horizons are out of order")
	r.require(len(d.Causes) > 0 && len(d.Causes) <= spec.MaxCauses+1, "it has %d causes", len(d.Causes))
	r.require(d.Kind == api.Networks || d.Kind == api.Chain, "it is of the unknown kind %.40q", d.Kind)
}

func (r *reader) readScale() {
	features, deviations := len(r.Description.Features), r.layout.Deviations
	r.require(len(deviations) == features && allWithin(deviations, leastUnit/2, math.MaxFloat32), "its deviations do not fit its features")
	r.Scale = scale{
		Middle:    r.finite(storedMiddle, features),
		Reach:     r.floats(storedReach, leastUnit/2, float32(math.Inf(1)), features),
		Deviation: deviations,
	}
}

func (r *reader) readInputs() {
	inputs := r.layout.Inputs
	r.require(len(inputs) > 0, "it has no inputs")
	for j, in := range inputs {
		features := len(r.Description.Features)
		if in.Summary != present {
			features = len(r.Settings.Features)
			r.require(in.Summary > present && in.Summary < summaries && r.Description.History > 0, "input %d has an unknown summary", j)
		}
		r.require(in.Feature >= 0 && in.Feature < features, "input %d is of no feature", j)
		r.require(in.Knots >= 2 && in.Knots <= matrix.MaxKnots, "input %d has %d knots", j, in.Knots)
		r.knots += in.Knots
	}
	knots, moves, gains := r.finite(storedKnots, r.knots), r.finite(storedMoves, len(inputs)), r.finite(storedGains, len(inputs))
	for j := 0; j < len(inputs) && r.fault == nil; j++ {
		in := inputs[j]
		own := knots[:in.Knots:in.Knots]
		knots = knots[in.Knots:]
		r.require(risesStrictly(own), "the knots of input %d are out of order", j)
		r.Inputs = append(r.Inputs, input{source: source{in.Feature, in.Summary}, Knots: own, Levels: in.Levels, Move: moves[j], Gain: gains[j]})
	}
}

func (r *reader) readMembers() {
	layers := r.layout.Layers
	r.require(len(layers) > 0 && len(layers) <= maxMembers && allWithin(layers, 1, maxLayers), "it has too few or too many networks or layers")
	for k := 0; k < len(layers) && r.fault == nil; k++ {
		shares := r.floats(fmt.Sprintf(storedShares, k), 0, 1, len(r.Description.Horizons))
		r.Members = append(r.Members, member{Network: r.readNetwork(k, layers[k]), Shares: shares})
	}
}

// readNetwork returns nil after a fault.
func (r *reader) readNetwork(k, layers int) *neural.Network[float32] {
	sizes := []int{r.knots}
	var weights, biases [][]float32
	for n := range layers {
		units := anyLength
		if n == layers-1 {
			units = len(r.Description.Horizons) * len(r.Description.Causes)
		}
		bias := r.finite(fmt.Sprintf(storedBias, k, n), units)
		weights = append(weights, r.finite(fmt.Sprintf(storedWeights, k, n), sizes[n], len(bias)))
		biases, sizes = append(biases, bias), append(sizes, len(bias))
	}
	if r.fault != nil {
		return nil
	}
	network := neural.New(matrix.SiLU, sizes...)
	for n, layer := range network.Layers {
		copy(layer.Bias, biases[n])
		for i := range layer.Weights.Rows {
			copy(layer.Weights.Row(i), weights[n][i*layer.Weights.Cols:])
		}
	}
	return network
}

func (r *reader) readSpace() {
	features := r.layout.Space
	r.require(len(features) > 0 && allWithin(features, 0, len(r.Description.Features)-1), "its space is not one of its features")
	r.Space = space{Features: features, Factors: r.finite(storedFactors, len(features))}
	r.Anchors = r.floats(storedAnchors, -maxCoordinate, maxCoordinate, anyLength, len(features))
	r.Examples = r.floats(storedExamples, -maxCoordinate, maxCoordinate, anyLength, len(features))
	r.require(len(r.Examples) == len(r.Witnesses)*len(features), "its examples do not fit their metadata")
	if radius := r.floats(storedRadius, leastUnit, math.MaxFloat32); r.fault == nil {
		r.Radius = radius[0]
	}
}

func (r *reader) readChain() {
	d := &r.Description
	if d.Kind != api.Chain {
		return
	}
	hops := readArray[int32](r, storedHops, anyLength)
	r.require(allWithin(hops, noHops, math.MaxInt32), "the tensor %s has a value that is out of range", storedHops)
	r.Chain = &chain{
		States: r.finite(storedStates, len(hops), len(d.Features)),
		Risks:  r.floats(storedRisks, 0, 1, len(hops), len(d.Horizons), len(d.Causes)),
		Hops:   hops,
	}
}
