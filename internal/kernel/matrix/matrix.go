// Package matrix holds the arithmetic of small neural networks: products, tables
// that are read between their rows, activations and distances. It runs on AVX2
// and FMA where the CPU has them, and in plain Go elsewhere, except that
// products run on NEON on arm64. AVX-512 speeds the work up, and changes no bit of it.
//
// A row of a result depends on that row of the input alone, bit for bit. Different
// kinds of CPU agree only to rounding.
package matrix

import (
	"slices"
	"unsafe"
)

// Float is the type of a matrix's values.
type Float interface{ float32 | float64 }

// A Matrix is in row-major order. Each row is padded to Stride values, which is
// Padded(Cols). The kernels read and write the padding, so it must stay finite.
type Matrix[F Float] struct {
	Rows, Cols, Stride int
	Values             []F
}

// Padded rounds a number of columns up to a multiple of 16.
func Padded(cols int) int { return (cols + 15) &^ 15 }

// New returns a matrix of zeros.
func New[F Float](rows, cols int) Matrix[F] { return Over(rows, cols, make([]F, rows*Padded(cols))) }

// Over returns a matrix that aliases the first of the values.
func Over[F Float](rows, cols int, values []F) Matrix[F] {
	return Matrix[F]{rows, cols, Padded(cols), values[:rows*Padded(cols)]}
}

// Resize changes the shape and reuses the memory, so the values are arbitrary.
func (m *Matrix[F]) Resize(rows, cols int) {
	*m = Over(rows, cols, slices.Grow(m.Values[:0], rows*Padded(cols)))
}

// Row returns row i without its padding. It aliases m.
func (m Matrix[F]) Row(i int) []F { return m.Values[i*m.Stride:][:m.Cols] }

// Slice returns the rows from i up to j, which alias m.
func (m Matrix[F]) Slice(i, j int) Matrix[F] {
	return Matrix[F]{j - i, m.Cols, m.Stride, m.Values[i*m.Stride : j*m.Stride]}
}

// ClearPadding sets the padding to zero.
func (m Matrix[F]) ClearPadding() {
	for i := range m.Rows {
		clear(m.Values[i*m.Stride+m.Cols : (i+1)*m.Stride])
	}
}

// Transpose makes m the transpose of another matrix.
func (m *Matrix[F]) Transpose(of Matrix[F]) {
	m.Resize(of.Cols, of.Rows)
	whole := of.Rows &^ 3 // four rows at a time visit each cache line of m a quarter as often
	for i := 0; i < whole; i += 4 {
		a, b, c, d := of.Row(i), of.Row(i+1), of.Row(i+2), of.Row(i+3)
		for j := range a {
			out := (*[4]F)(m.Values[j*m.Stride+i:])
			out[0], out[1], out[2], out[3] = a[j], b[j], c[j], d[j]
		}
	}
	for i := whole; i < of.Rows; i++ {
		at := i
		for _, value := range of.Row(i) {
			m.Values[at] = value
			at += m.Stride
		}
	}
}

// A View is the left factor of a product. Its entry (i, k) is Values[i*RowStride+k*ColStride].
type View[F Float] struct {
	RowStride, ColStride int
	Values               []F
}

// View returns m as a left factor.
func (m Matrix[F]) View() View[F] { return View[F]{m.Stride, 1, m.Values} }

// T returns the transpose of m as a left factor.
func (m Matrix[F]) T() View[F] { return View[F]{1, m.Stride, m.Values} }

// Multiply sets out to the product of a and b, with start added to each row.
// Start has a value for each column and for the padding. Out and b give the shape of a.
func Multiply[F Float](out Matrix[F], a View[F], b Matrix[F], start []F) {
	if out.Rows == 0 {
		return
	}
	// These are the bounds that the kernels rely on.
	_, _ = a.Values[(out.Rows-1)*a.RowStride+(b.Rows-1)*a.ColStride], start[out.Stride-1]
	_, _ = b.Values[(b.Rows-1)*b.Stride+out.Stride-1], out.Values[out.Rows*out.Stride-1]
	size := int(unsafe.Sizeof(start[0]))
	kernels := productKernels(size, size*out.Stride)
	if kernels == nil {
		multiplyPortable(out, a, b, start)
		return
	}
	for i := 0; i < out.Rows; i += kernels[0].rows {
		// Eight rows go faster as four and four than as six, one and one.
		for left := out.Rows - i; kernels[0].rows > left || kernels[0].rows == 6 && left == 8; {
			kernels = kernels[1:]
		}
		kernels[0].run(address(&out.Values[i*out.Stride]), address(&a.Values[i*a.RowStride]), address(&b.Values[0]), address(&start[0]),
			size*out.Stride, size*a.RowStride, size*a.ColStride, size*b.Stride, b.Rows, size*out.Stride)
	}
}

// A productKernel works out so many rows of a product. Its strides and width are in bytes.
type productKernel struct {
	rows int
	run  func(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)
}

// multiplyPortable keeps eight sums in registers, and takes each in the order of its terms.
func multiplyPortable[F Float](out Matrix[F], a View[F], b Matrix[F], start []F) {
	for i := range out.Rows {
		factors := a.Values[i*a.RowStride:]
		for j := 0; j < out.Stride; j += 8 {
			first, column := (*[8]F)(start[j:]), b.Values[j:]
			s0, s1, s2, s3, s4, s5, s6, s7 := first[0], first[1], first[2], first[3], first[4], first[5], first[6], first[7]
			for inA, inB := 0, 0; inB < b.Rows*b.Stride; inA, inB = inA+a.ColStride, inB+b.Stride {
				factor, terms := factors[inA], (*[8]F)(column[inB:inB+8])
				s0, s1, s2, s3 = s0+factor*terms[0], s1+factor*terms[1], s2+factor*terms[2], s3+factor*terms[3]
				s4, s5, s6, s7 = s4+factor*terms[4], s5+factor*terms[5], s6+factor*terms[6], s7+factor*terms[7]
			}
			*(*[8]F)(out.Values[i*out.Stride+j:]) = [8]F{s0, s1, s2, s3, s4, s5, s6, s7}
		}
	}
}
