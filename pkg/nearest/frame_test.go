package nearest

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// The index is exact because of this: a point's distance in components is
// always within the limit for its true distance, and within that of its rivals.
func TestLimitsCoverRounding(t *testing.T) {
	eachSet(t, func(t *testing.T, random *rand.Rand, width int, points [][]float32) {
		f := fitFrame(table{width, slices.Concat(points...)}, sequence(nil, len(points)))
		if f == nil {
			return // these points coincide, and are never rounded
		}
		eachKernel(t, func(t *testing.T) {
			placedQuery, placed := make([]int16, f.room()), make([]int16, f.room())
			query := queryNear(random, points)
			gap := f.place(query, placedQuery)
			var nearer int32 // the greatest square among the points so far
			for _, n := range (&scan{points}).ranked(query) {
				if f.place(points[n.ID], placed) > 0 {
					continue
				}
				var square int32
				for i := range width {
					d := int32(placed[i]) - int32(placedQuery[i])
					square += d * d
				}
				if limit := f.limit(n.Squared, gap); square > limit {
					t.Fatalf("point %d lies at %d, beyond its limit of %d", n.ID, square, limit)
				}
				if limit := f.rivals(square, gap); nearer > limit {
					t.Fatalf("point %d would rule out a nearer one at %d, beyond %d", n.ID, nearer, limit)
				}
				nearer = max(nearer, square)
			}
		})
	})
}
