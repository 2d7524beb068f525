package localfit

import "golang.org/x/sys/cpu"

// hasAVX2 selects the kernels. GODEBUG=cpu.avx2=off turns them off.
var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasFMA

func dots(out, columns, u, v []float64) {
	if !hasAVX2 || len(out) == 0 {
		dotsPortable(out, columns, u, v)
		return
	}
	dotsAVX2(&out[0], &columns[:len(out)*len(u)][0], len(out), &u[0], &v[:len(u)][0], len(u))
}

func combine(out, columns, factors []float64) {
	if !hasAVX2 || len(factors) == 0 {
		combinePortable(out, columns, factors)
		return
	}
	combineAVX2(&out[0], &columns[:len(factors)*len(out)][0], &factors[0], len(factors), len(out))
}

func exps(x []float64) {
	if !hasAVX2 {
		expsPortable(x)
		return
	}
	expsAVX2(&x[0], len(x))
}

//go:noescape
func dotsAVX2(out, columns *float64, count int, u, v *float64, length int)

//go:noescape
func combineAVX2(out, columns, factors *float64, count, length int)

//go:noescape
func expsAVX2(x *float64, length int)
