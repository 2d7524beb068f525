package forecast

import (
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// maxBins is far above what a fit makes. It bounds the memory of a prediction.
const maxBins = 256

// Load reads the forecast in a file.
func Load(path string) (*Forecast, error) { return onnx.Load(path, Read) }

// Read returns the forecast that MarshalBinary wrote, and keeps no reference to data.
// It returns an error for a file that is damaged, of another kind, or of a newer version.
func Read(data []byte) (*Forecast, error) {
	file, err := fileFormat.Read(data)
	if err != nil {
		return nil, err
	}
	r := &reader{Reader: onnx.Reader{File: file}}
	for _, step := range []func(){r.readMetadata, r.readScale, r.readInputs, r.readMembers, r.readSpace, r.readChain} {
		step()
		if r.Fault != nil {
			return nil, fileFormat.Damaged(r.Fault)
		}
	}
	return assemble(r.content)
}

// A reader fills in content.
type reader struct {
	content
	onnx.Reader
	layout layout
	knots  int // of all the inputs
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
		r.JSON(key, sections[key])
	}
	schema, err := spec.Compile(r.Settings)
	if !r.Require(err == nil, "its settings: %w", err) {
		return
	}
	d, settings := &r.Description, schema.Settings()
	r.Require(slices.Equal(d.Features, schema.Features()) && len(d.Importance) == len(d.Features), "its features are not those of its settings")
	r.Require(d.Horizon == settings.Horizon && d.History == settings.History, "its horizon or history is not that of its settings")
	r.Require(slices.Contains(d.Horizons, d.Horizon) && len(d.Horizons) <= maxBins && d.Horizons[0] > 0 && risesStrictly(d.Horizons), "its horizons are out of order")
	r.Require(len(d.Causes) > 0 && len(d.Causes) <= spec.MaxCauses+1, "it has %d causes", len(d.Causes))
	r.Require(d.Kind == api.Networks || d.Kind == api.Chain, "it is of the unknown kind %.40q", d.Kind)
}

func (r *reader) readScale() {
	features, deviations := len(r.Description.Features), r.layout.Deviations
	r.Require(len(deviations) == features && onnx.AllWithin(deviations, leastUnit/2, math.MaxFloat32), "its deviations do not fit its features")
	r.Scale = scale{
		Middle:    r.Finite(storedMiddle, features),
		Reach:     r.Floats(storedReach, leastUnit/2, float32(math.Inf(1)), features),
		Deviation: deviations,
	}
}

func (r *reader) readInputs() {
	inputs := r.layout.Inputs
	r.Require(len(inputs) > 0, "it has no inputs")
	for j, in := range inputs {
		features := len(r.Description.Features)
		if in.Summary != present {
			features = len(r.Settings.Features)
			r.Require(in.Summary > present && in.Summary < summaries && r.Description.History > 0, "input %d has an unknown summary", j)
		}
		r.Require(in.Feature >= 0 && in.Feature < features, "input %d is of no feature", j)
		r.Require(in.Knots >= 2 && in.Knots <= matrix.MaxKnots, "input %d has %d knots", j, in.Knots)
		r.knots += in.Knots
	}
	knots, moves, gains := r.Finite(storedKnots, r.knots), r.Finite(storedMoves, len(inputs)), r.Finite(storedGains, len(inputs))
	for j := 0; j < len(inputs) && r.Fault == nil; j++ {
		in := inputs[j]
		own := knots[:in.Knots:in.Knots]
		knots = knots[in.Knots:]
		r.Require(risesStrictly(own), "the knots of input %d are out of order", j)
		r.Inputs = append(r.Inputs, input{source: source{in.Feature, in.Summary}, Knots: own, Levels: in.Levels, Move: moves[j], Gain: gains[j]})
	}
}

func (r *reader) readMembers() {
	r.Members = r.Networks(storedMembers, r.knots, len(r.Description.Horizons)*len(r.Description.Causes))
}

func (r *reader) readSpace() {
	features := r.layout.Space
	r.Require(len(features) > 0 && onnx.AllWithin(features, 0, len(r.Description.Features)-1), "its space is not one of its features")
	r.Space = space{Features: features, Factors: r.Finite(storedFactors, len(features))}
	r.Anchors = r.Floats(storedAnchors, -maxCoordinate, maxCoordinate, onnx.AnyLength, len(features))
	r.Examples = r.Floats(storedExamples, -maxCoordinate, maxCoordinate, onnx.AnyLength, len(features))
	r.Require(len(r.Examples) == len(r.Witnesses)*len(features), "its examples do not fit their metadata")
	if radius := r.Floats(storedRadius, leastUnit, math.MaxFloat32); r.Fault == nil {
		r.Radius = radius[0]
	}
}

func (r *reader) readChain() {
	d := &r.Description
	if d.Kind != api.Chain {
		return
	}
	hops := onnx.ReadArray[int32](&r.Reader, storedHops, onnx.AnyLength)
	r.Require(onnx.AllWithin(hops, noHops, math.MaxInt32), "the tensor %s has a value that is out of range", storedHops)
	r.Chain = &chain{
		States: r.Finite(storedStates, len(hops), len(d.Features)),
		Risks:  r.Floats(storedRisks, 0, 1, len(hops), len(d.Horizons), len(d.Causes)),
		Hops:   hops,
	}
}
