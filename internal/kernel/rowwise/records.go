package rowwise

import "slices"

// pageBits makes a page 256 records. The kernel has the same number.
const pageBits = 8

// Records are rows of float64s that start at zero. They lie in pages, so that
// a large table grows without being copied.
type Records struct {
	Width int
	pages [][]float64
}

// Grow makes room for n records.
func (r *Records) Grow(n int) {
	for len(r.pages)<<pageBits < n {
		r.pages = append(r.pages, make([]float64, r.Width<<pageBits))
	}
}

// At returns a record, which stays where it is.
func (r *Records) At(id int32) []float64 {
	return r.pages[id>>pageBits][int(id&(1<<pageBits-1))*r.Width:][:r.Width]
}

// Add adds the k-th row to the start of the record ids[k], in order.
func (r *Records) Add(ids []int32, rows []float32, width int) {
	if len(ids) == 0 {
		return
	}
	_, _ = r.At(slices.Min(ids))[width-1], r.At(slices.Max(ids)) // the kernel checks no bounds
	r.add(ids, rows[:len(ids)*width], width)
}

func (r *Records) addPortable(ids []int32, rows []float32, width int) {
	for k, id := range ids {
		sum := r.At(id)[:width]
		for i, x := range rows[k*width:][:width] {
			sum[i] += float64(x)
		}
	}
}
