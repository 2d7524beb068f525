package matrix

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// vectorised selects the kernels. GODEBUG=cpu.avx2=off turns them off.
var vectorised = cpu.X86.HasAVX2 && cpu.X86.HasFMA

func multiply[F Float](out Matrix[F], a View[F], b Matrix[F], start []F) {
	if !vectorised {
		multiplyPortable(out, a, b, start)
		return
	}
	size := int(unsafe.Sizeof(start[0]))
	six, four, one := multiply6F32, multiply4F32, multiply1F32
	if size == 8 {
		six, four, one = multiply6F64, multiply4F64, multiply1F64
	}
	for i := 0; i < out.Rows; {
		kernel, height := one, 1
		switch left := out.Rows - i; {
		case left >= 6 && left != 8:
			kernel, height = six, 6
		case left >= 4:
			kernel, height = four, 4
		}
		kernel(address(&out.Values[i*out.Stride]), address(&a.Values[i*a.RowStride]), address(&b.Values[0]), address(&start[0]),
			size*out.Stride, size*a.RowStride, size*a.ColStride, size*b.Stride, b.Rows, size*out.Stride)
		i += height
	}
}

//go:noescape
func multiply6F32(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply4F32(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply1F32(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply6F64(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply4F64(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply1F64(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func expAVX2(values *float32, length int)

//go:noescape
func siluAVX2(values *float32, length int)

//go:noescape
func siluWithSlopesAVX2(values, slopes *float32, length int)

//go:noescape
func timesAVX2(values, factors *float32, length int)

//go:noescape
func adamAVX2(parameters, gradient, mean, square *float32, length int, rate, keep, meanGain, squareGain, epsilon, tiny float32)

//go:noescape
func distancesAVX2(out, query, points *float32, stride, features, count int) float32

//go:noescape
func locateAVX2(cells *byte, values *float32, axes *byte, count int)

//go:noescape
func interpolate32AVX2(out, start, table *float32, cells *byte, stride, count int)

//go:noescape
func interpolate16AVX2(out, start, table *float32, cells *byte, stride, count int)

//go:noescape
func scatter32AVX2(table, values *float32, cells *byte, stride, count int)

//go:noescape
func scatter16AVX2(table, values *float32, cells *byte, stride, count int)

//go:noescape
func projectAVX2(out, vector, table *float32, cells *byte, stride, count int)
