package rowwise

import "golang.org/x/sys/cpu"

// hasAVX2 selects the kernels. GODEBUG=cpu.avx2=off turns them off.
var hasAVX2 = cpu.X86.HasAVX2

// narrowest is the least width of a row that the kernels take.
const narrowest = 4

// knownFinite returns how many of the first values need no further look.
func knownFinite(values []float32) int {
	if whole := len(values) &^ 7; hasAVX2 && whole > 0 && notFiniteAVX2(&values[0], whole) == 0 {
		return whole
	}
	return 0
}

func bound(low, high, rows []float32) {
	if width := len(low); hasAVX2 && width >= narrowest && len(rows) >= width {
		boundAVX2(&low[0], &high[0], &rows[0], len(rows)/width, width)
	} else {
		boundPortable(low, high, rows)
	}
}

func scale(out, rows []float32, offset, span []float64) {
	if width := len(offset); hasAVX2 && width >= narrowest && len(rows) >= width {
		scaleAVX2(&out[0], &offset[0], &span[0], &rows[0], len(rows)/width, width)
	} else {
		scalePortable(out, rows, offset, span)
	}
}

func combine(out *[Lanes]float32, weights []float32, rows [][Lanes]float32) {
	if hasAVX2 && len(weights) > 0 {
		combineAVX2(out, &weights[0], &rows[0], len(weights))
	} else {
		combinePortable(out, weights, rows)
	}
}

//go:noescape
func notFiniteAVX2(values *float32, length int) int

//go:noescape
func boundAVX2(low, high, rows *float32, count, width int)

//go:noescape
func scaleAVX2(out *float32, offset, span *float64, rows *float32, count, width int)

//go:noescape
func combineAVX2(out *[32]float32, weights *float32, rows *[32]float32, count int)
