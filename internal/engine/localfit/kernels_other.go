//go:build !amd64

package localfit

func dots(out, columns, u, v []float64)       { dotsPortable(out, columns, u, v) }
func combine(out, columns, factors []float64) { combinePortable(out, columns, factors) }
func exps(x []float64)                        { expsPortable(x) }
