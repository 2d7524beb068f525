package nearest

import "math"

const (
	// radius is that of a frame's ball, in steps. Within it a difference fits
	// an int16, and a squared distance an int32.
	radius = 16000
	// everything is a squared distance that no two places in the ball exceed.
	everything = 1 << 30
	// tile is how many components are computed together.
	tile = 32
	// maxRotated is the most features that are rotated, since finding the
	// axes costs its cube. Further ones become components as they are.
	maxRotated = 128
)

// A frame turns points into 16-bit components: it centres them, scales them to
// steps, rotates them onto their principal axes and rounds. It never changes.
type frame struct {
	centre []float32
	scale  float64 // steps in one unit of a feature
	// order lists the features, the rotated ones first.
	order   []int
	rotated int
	// axes is the rotation times scale, by tile, then feature, then component.
	axes []float32
	// slack is the most that rounding changes a distance, in steps.
	slack float64
	// leading is how many components hold most of the variance: a multiple of 4.
	leading int
	grain   grain
}

// components is the width, padded with zeros to what the kernels take in a turn.
func (f *frame) components() int { return roundUp(len(f.centre), 4) }

// room is the length of the buffer that place needs.
func (f *frame) room() int { return roundUp(len(f.centre), tile) }

// place writes a point's components. A point outside the ball is first moved to
// the nearest place on it, and gap is the length of that move in steps.
func (f *frame) place(point []float32, out []int16) (gap float64) {
	if f.placeInside(point, out) {
		return 0
	}
	scale := 1.0
	if length := f.scale * math.Sqrt(squared(point, f.centre)); length > radius {
		scale, gap = radius/length, length-radius
	}
	offset := func(feature int) float64 { return (float64(point[feature]) - float64(f.centre[feature])) * scale }

	clear(out[f.rotated:f.room()])
	for first := 0; first < f.rotated; first += tile {
		var sums [tile]float64
		used := sums[:min(tile, f.rotated-first)]
		for i, feature := range f.order[:f.rotated] {
			v, weights := offset(feature), f.axes[first*f.rotated+i*tile:][:len(used)]
			for j, weight := range weights {
				used[j] += v * float64(weight)
			}
		}
		for j, sum := range used {
			out[first+j] = int16(math.RoundToEven(sum))
		}
	}
	for i := f.rotated; i < len(f.order); i++ {
		out[i] = int16(math.RoundToEven(offset(f.order[i]) * f.scale))
	}
	return gap
}

// limit returns the greatest squared distance in components that a point of the
// ball can have if its true one is at most squared; it is negative if none can.
//
// Moving the query by gap onto the ball took at least gap² off every squared distance.
func (f *frame) limit(squared, gap float64) int32 {
	const roundoff = 1e-9 // far more than float64 loses in a sum of 1,024 squares
	left := squared*f.scale*f.scale*(1+roundoff) - gap*gap
	if left < 0 {
		return -1
	}
	return f.widen(left)
}

// rivals returns the greatest squared distance in components at which a point
// may truly be as near as one that lies at square.
func (f *frame) rivals(square int32, gap float64) int32 {
	reach := math.Sqrt(float64(square)) + f.slack
	return f.widen(reach * (reach + 2*gap))
}

// widen adds the slack to a squared distance in steps.
func (f *frame) widen(square float64) int32 {
	reach := math.Sqrt(square) + f.slack
	if reach*reach >= everything {
		return everything
	}
	return int32(reach * reach)
}
