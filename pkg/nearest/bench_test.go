package nearest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func rows(s shape, n, width int) []float32 {
	return slices.Concat(s.points(rand.New(rand.NewPCG(7, 8)), n, width)...)
}

func benchmarkCover(b *testing.B, s shape, n, width int, epsilon float64) {
	b.Run(fmt.Sprintf("%s/%dx%d", s.name, n, width), func(b *testing.B) {
		points, ids := rows(s, n, width), make([]int32, 8192)
		var x *Index
		for b.Loop() {
			x = New(width)
			for call := range slices.Chunk(points, len(ids)*width) {
				x.Cover(call, epsilon, math.MaxInt, ids)
			}
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/state")
		b.ReportMetric(float64(x.Len()), "nodes")
	})
}

func BenchmarkCover(b *testing.B) {
	benchmarkCover(b, trajectories, 400_000, 8, 1.0)
	benchmarkCover(b, trajectories, 400_000, 24, 1.2)
	benchmarkCover(b, patients, 270_000, 47, 1.74)
}

// The time for a state should hardly grow with their number, however awkward they are.
func BenchmarkCoverShapes(b *testing.B) {
	for _, s := range shapes {
		for _, n := range []int{20_000, 160_000} {
			benchmarkCover(b, s, n, 8, 0)
		}
	}
}

func BenchmarkKNearest(b *testing.B) {
	const nodes, queries = 30_000, 4096
	for _, width := range []int{8, 24} {
		points := rows(trajectories, nodes+queries, width)
		x, held := New(width), table{width, points[nodes*width:]}
		x.Add(points[:nodes*width])
		for _, k := range []int{1, 256} {
			b.Run(fmt.Sprintf("width=%d/k=%d", width, k), func(b *testing.B) {
				b.ReportAllocs()
				var found []Neighbour
				for i := 0; b.Loop(); i++ {
					found = x.KNearest(held.at(int32(i%queries)), k, found)
				}
			})
		}
	}
}

func BenchmarkBulkAdd(b *testing.B) {
	points := rows(trajectories, 100_000, 24)
	for b.Loop() {
		New(24).Add(points)
	}
}
