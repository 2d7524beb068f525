package nearest

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

// These choices affect speed alone: any frame gives the same answers.
const (
	medianSample = 31   // points behind the centre and the typical distance from it
	axesSample   = 1024 // points behind the principal axes
	outlying     = 32   // typical distances, beyond which a point is left outside the ball
	headroom     = 2    // the ball's radius over that of the points inside it
	// pointsPerAxis is how many points, for each feature, repay finding the axes.
	pointsPerAxis = 8
	// The leading components hold this share of the variance, unless that takes too many.
	leadingShare = 0.96
	maxLeading   = 12
)

// fitFrame returns a frame that suits most of the points, or nil if most coincide.
func fitFrame(points table, ids []int32) *frame {
	f := &frame{centre: medianPoint(points, spread(ids, medianSample))}
	distance := func(id int32) float64 { return math.Sqrt(squared(points.at(id), f.centre)) }
	cutoff := outlying * quantile(spread(ids, medianSample), 0.8, distance)

	var inside []int32
	var farthest float64
	for _, id := range ids {
		if d := distance(id); d <= cutoff {
			inside, farthest = append(inside, id), max(farthest, d)
		}
	}
	if f.scale = radius / (headroom * farthest); f.scale > math.MaxFloat32 {
		return nil
	}
	f.orient(points, spread(inside, axesSample))

	// Rounding moves each of two points by half a step in every component. The
	// float32 rotation adds at most 2^-24 of the radius for each of its
	// operations in each component. One more step covers the float64 arithmetic.
	rotated := float64(f.rotated)
	f.slack = math.Sqrt(float64(points.width)) + 2*(rotated+3)*math.Sqrt(rotated)*radius/(1<<24) + 1
	return f
}

// orient chooses the components, in falling order of the sample's variance.
func (f *frame) orient(points table, sample []int32) {
	features := mat.NewDense(points.width, len(sample), nil)
	for j, id := range sample {
		for i, v := range points.at(id) {
			features.Set(i, j, (float64(v)-float64(f.centre[i]))*f.scale)
		}
	}
	variances := make([]float64, points.width)
	for i := range variances {
		row := features.RawRowView(i)
		floats.AddConst(-stat.Mean(row, nil), row)
		variances[i] = floats.Dot(row, row)
	}

	f.order, f.rotated = falling(variances), min(points.width, maxRotated)
	slices.Sort(f.order[:f.rotated]) // so that the vector kernel can read a point in order
	axes, along := principalAxes(features, f.order[:f.rotated])

	f.axes = make([]float32, roundUp(f.rotated, tile)*f.rotated)
	wanted := leadingShare * floats.Sum(variances)
	var falls []float64 // the components' variances
	for component, axis := range falling(along) {
		falls = append(falls, max(along[axis], 0)/float64(len(sample)))
		for i := range f.rotated {
			f.axes[(component/tile*f.rotated+i)*tile+component%tile] = float32(axes.At(i, axis) * f.scale)
		}
		if component == 0 || wanted > 0 {
			f.leading = min(roundUp(component+1, 4), maxLeading)
		}
		wanted -= along[axis]
	}
	f.grain = fitGrain(falls)
}

// principalAxes returns orthonormal columns for the chosen rows of centred
// features, and the sum of squares along each. For a small sample they are the
// features' own axes.
func principalAxes(features *mat.Dense, chosen []int) (mat.Matrix, []float64) {
	n := len(chosen)
	product := func(i, j int) float64 {
		return floats.Dot(features.RawRowView(chosen[i]), features.RawRowView(chosen[j]))
	}
	if _, size := features.Dims(); size >= pointsPerAxis*n {
		scatter := mat.NewSymDense(n, nil)
		for i := range n {
			for j := range i + 1 {
				scatter.SetSym(i, j, product(i, j))
			}
		}
		var eigen mat.EigenSym
		if eigen.Factorize(scatter, true) {
			var axes mat.Dense
			eigen.VectorsTo(&axes)
			return &axes, eigen.Values(nil)
		}
	}
	along := make([]float64, n)
	for i := range along {
		along[i] = product(i, i)
	}
	return mat.NewDiagDense(n, slices.Repeat([]float64{1}, n)), along
}

// falling returns the positions of values, the largest first.
func falling(values []float64) []int {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(values[b], values[a]) })
	return order
}

// spread returns at most n of the ids, evenly spaced.
func spread(ids []int32, n int) []int32 {
	sample := make([]int32, min(n, len(ids)))
	for i := range sample {
		sample[i] = ids[i*len(ids)/len(sample)]
	}
	return sample
}

func medianPoint(points table, ids []int32) []float32 {
	median := make([]float32, points.width)
	for i := range median {
		median[i] = float32(quantile(ids, 0.5, func(id int32) float64 { return float64(points.at(id)[i]) }))
	}
	return median
}

func quantile(ids []int32, share float64, value func(int32) float64) float64 {
	values := make([]float64, len(ids))
	for i, id := range ids {
		values[i] = value(id)
	}
	slices.Sort(values)
	return stat.Quantile(share, stat.Empirical, values, nil)
}
