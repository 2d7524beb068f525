package matrix

import "golang.org/x/sys/cpu"

// vectorised selects the kernels. GODEBUG=cpu.avx2=off turns them off.
var vectorised = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// wide adds the kernels for AVX-512, which give the same results. GODEBUG=cpu.avx512f=off turns them off.
var wide = vectorised && cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ

// productKernels returns the kernels for values and rows of so many bytes, the tallest first.
func productKernels(size, width int) []productKernel {
	switch {
	case !vectorised:
		return nil
	case size == 4 && width%128 == 0 && wide:
		return wideSingles
	case size == 4:
		return singles
	}
	return doubles
}

var (
	wideSingles = []productKernel{{6, multiply6F32AVX512}, {4, multiply4F32AVX512}, {1, multiply1F32AVX512}}
	singles     = []productKernel{{6, multiply6F32AVX2}, {4, multiply4F32AVX2}, {1, multiply1F32AVX2}}
	doubles     = []productKernel{{6, multiply6F64AVX2}, {4, multiply4F64AVX2}, {1, multiply1F64AVX2}}
)

//go:noescape
func multiply6F32AVX512(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply4F32AVX512(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply1F32AVX512(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply6F32AVX2(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply4F32AVX2(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply1F32AVX2(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply6F64AVX2(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply4F64AVX2(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply1F64AVX2(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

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

//go:noescape
func siluAVX512(values *float32, length int)

//go:noescape
func siluWithSlopesAVX512(values, slopes *float32, length int)

//go:noescape
func distancesAVX512(out, query, points *float32, stride, features, count int) float32

//go:noescape
func interpolate64AVX512(out, start, table *float32, cells *byte, stride, count int)

//go:noescape
func interpolate32AVX512(out, start, table *float32, cells *byte, stride, count int)

//go:noescape
func scatter32AVX512(table, values *float32, cells *byte, stride, count int)

//go:noescape
func prefetch(start *byte, length int)
