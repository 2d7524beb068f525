package nearest

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// A scan is the naive twin of an Index.
type scan struct{ points [][]float32 }

func (s *scan) measure(query []float32) []Neighbour {
	all := make([]Neighbour, len(s.points))
	for id, point := range s.points {
		all[id].ID = int32(id)
		for i := range point {
			d := float64(query[i]) - float64(point[i])
			all[id].Squared += float64(d * d)
		}
	}
	return all
}

func byDistance(a, b Neighbour) int { return cmp.Compare(a.Squared, b.Squared) }

func (s *scan) ranked(query []float32) []Neighbour {
	all := s.measure(query)
	slices.SortStableFunc(all, byDistance)
	return all
}

func (s *scan) cover(point []float32, epsilon float64) int32 {
	if len(s.points) > 0 {
		if best := slices.MinFunc(s.measure(point), byDistance); best.Squared <= epsilon*epsilon {
			return best.ID
		}
	}
	s.points = append(s.points, point)
	return int32(len(s.points) - 1)
}

// eachKernel runs a test with every set of kernels that this CPU has.
func eachKernel(t *testing.T, test func(t *testing.T)) {
	for set := range bestKernels() + 1 {
		kernels = set
		t.Run([]string{"portable", "avx2", "avx512"}[set], test)
	}
}

// eachSet runs a test on every shape, at widths on either side of the kernels' sizes.
func eachSet(t *testing.T, test func(t *testing.T, random *rand.Rand, width int, points [][]float32)) {
	for seed, shape := range shapes {
		for _, size := range [][2]int{{1, 3000}, {2, 3000}, {7, 2000}, {24, 1200}, {47, 700}, {133, 250}} {
			width, n := size[0], size[1]
			t.Run(fmt.Sprintf("%s/%d", shape.name, width), func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(seed), uint64(width)))
				test(t, random, width, shape.points(random, n, width))
			})
		}
	}
}

// inCalls cuts n points into calls of very different sizes.
func inCalls(random *rand.Rand, n int, call func(first, end int)) {
	for first := 0; first < n; {
		end := min(n, first+1+random.IntN(1<<random.IntN(12)))
		call(first, end)
		first = end
	}
}

func TestCoverEqualsScan(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	eachSet(t, func(t *testing.T, random *rand.Rand, width int, points [][]float32) {
		// A distance that occurs in the set puts points right on the boundary.
		typical := (&scan{points}).ranked(points[len(points)/2])[1+random.IntN(8)]
		for _, epsilon := range []float64{0, math.Sqrt(typical.Squared)} {
			var twin scan
			want := make([]int32, len(points))
			for i, point := range points {
				want[i] = twin.cover(point, epsilon)
			}
			eachKernel(t, func(t *testing.T) {
				for _, threads := range []int{1, 3} {
					runtime.GOMAXPROCS(threads)
					x, got := New(width), make([]int32, len(points))
					inCalls(random, len(points), func(first, end int) {
						x.Cover(slices.Concat(points[first:end]...), epsilon, math.MaxInt, got[first:end])
					})
					for i := range want {
						if got[i] != want[i] {
							t.Fatalf("epsilon %g, %d threads: point %d has id %d, want %d", epsilon, threads, i, got[i], want[i])
						}
					}
				}
			})
		}
	})
}

// Calls of one point take no part in a round, and the test above holds them to the scan.
func TestRoundsEqualSinglePlacementsInADeepTree(t *testing.T) {
	for seed, shape := range shapes {
		for _, width := range []int{3, 30, 70} {
			if width == 70 && shape.name != noise.name { // too wide for a coarse copy to hold whole
				continue
			}
			random := rand.New(rand.NewPCG(uint64(seed), uint64(width)))
			points := shape.points(random, 12_000, width)
			// Points that were added may lie far closer than epsilon, so that a query finds many.
			added, covered := points[:3000], points[3000:]
			ranked := (&scan{added}).ranked(added[1500])
			for _, epsilon := range []float64{math.Sqrt(ranked[1].Squared), math.Sqrt(ranked[600].Squared)} {
				x, twin := New(width), New(width)
				x.Add(slices.Concat(added...))
				twin.Add(slices.Concat(added...))
				got, want := make([]int32, len(covered)), make([]int32, len(covered))
				x.Cover(slices.Concat(covered...), epsilon, math.MaxInt, got)
				for i, point := range covered {
					if twin.Cover(point, epsilon, math.MaxInt, want[i:]); got[i] != want[i] {
						t.Fatalf("%s/%d, epsilon %g: point %d has id %d, want %d", shape.name, width, epsilon, i, got[i], want[i])
					}
				}
			}
		}
	}
}

// queryNear returns a point of the set, or one near it, far from it or at the end of the range.
func queryNear(random *rand.Rand, points [][]float32) []float32 {
	query, other := slices.Clone(points[random.IntN(len(points))]), points[random.IntN(len(points))]
	stretch := []float64{0, 0.01, 0.5, 3, 10, 1e3, 1e9, 1e60}[random.IntN(8)]
	for i, v := range query {
		query[i] = finite(float64(v) + stretch*(float64(other[i])-float64(v)))
	}
	return query
}

func checkQuery(t *testing.T, x *Index, query []float32, want []Neighbour) {
	t.Helper()
	if got, ok := x.Nearest(query); !ok || got != want[0] {
		t.Errorf("the nearest of %d to %v is %v, want %v", x.Len(), query, got, want[0])
	}
	for _, k := range []int{1, 2, 17, 256, len(want) + 1} {
		if got := x.KNearest(query, k, nil); !slices.Equal(got, want[:min(k, len(want))]) {
			t.Errorf("the %d nearest of %d to %v differ from the scan's", k, x.Len(), query)
		}
	}
}

func TestQueriesEqualScan(t *testing.T) {
	eachSet(t, func(t *testing.T, random *rand.Rand, width int, points [][]float32) {
		eachKernel(t, func(t *testing.T) {
			x := New(width)
			inCalls(random, len(points), func(first, end int) {
				x.Add(slices.Concat(points[first:end]...))
				for range 3 {
					query := queryNear(random, points)
					checkQuery(t, x, query, (&scan{points[:end]}).ranked(query))
				}
			})
		})
	})
}

func TestWidestPoints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	points := trajectories.points(random, 1100, 1024)
	eachKernel(t, func(t *testing.T) {
		x := New(1024)
		x.Add(slices.Concat(points...))
		for range 16 {
			query := queryNear(random, points)
			checkQuery(t, x, query, (&scan{points}).ranked(query))
		}
	})
}

func TestConcurrentReadsOfADeepTree(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	points := trajectories.points(random, 60_000, 8)
	x := New(8)
	for _, point := range points {
		x.Add(point)
	}
	var readers sync.WaitGroup
	for range 16 {
		query := queryNear(random, points)
		readers.Go(func() { checkQuery(t, x, query, (&scan{points}).ranked(query)) })
	}
	readers.Wait()
}

func TestCoverStopsAtTheLimit(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	points := slices.Concat(trajectories.points(rand.New(rand.NewPCG(5, 6)), 5000, 4)...)
	want := make([]int32, 5000)
	New(4).Cover(points, 0.2, math.MaxInt, want)
	for _, limit := range []int{0, 1, 40, 700} {
		x, got := New(4), make([]int32, len(want))
		placed := x.Cover(points, 0.2, limit, got)
		if placed != slices.Index(want, int32(limit)) || x.Len() != limit {
			t.Fatalf("limit %d: placed %d and holds %d", limit, placed, x.Len())
		}
		x.Cover(points[4*placed:], 0.2, math.MaxInt, got[placed:])
		if !slices.Equal(got, want) {
			t.Errorf("limit %d: the ids differ after carrying on", limit)
		}
	}
}

func TestNothingToFind(t *testing.T) {
	x, query := New(2), []float32{1, 2}
	x.Add(nil)
	if n, ok := x.Nearest(query); ok {
		t.Errorf("an empty index found %v", n)
	}
	if found := x.KNearest(query, 3, make([]Neighbour, 2)); len(found) > 0 {
		t.Errorf("an empty index found %v", found)
	}
	x.Add(query)
	if found := x.KNearest(query, 0, nil); len(found) > 0 {
		t.Errorf("k = 0 found %v", found)
	}
}

func TestAWarmSearchDoesNotAllocate(t *testing.T) {
	x := New(24)
	x.Add(rows(trajectories, 5000, 24))
	s := borrowSearch(x) // held, since the race detector empties pools at random
	defer s.release()
	for _, k := range []int{1, 256} {
		if n := testing.AllocsPerRun(20, func() { s.kNearest(x.Point(7), k) }); n > 0 {
			t.Errorf("k = %d: %g allocations for each query", k, n)
		}
	}
}
