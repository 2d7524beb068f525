package matrix

// productKernels returns the NEON kernels for values of so many bytes, the tallest first. Every arm64 CPU has NEON.
func productKernels(size, _ int) []productKernel {
	if size == 4 {
		return singles
	}
	return doubles
}

var (
	singles = []productKernel{{4, multiply4F32}, {1, multiply1F32}}
	doubles = []productKernel{{4, multiply4F64}, {1, multiply1F64}}
)

//go:noescape
func multiply4F32(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply1F32(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply4F64(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)

//go:noescape
func multiply1F64(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)
