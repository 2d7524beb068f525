//go:build !amd64

package matrix

// vectorised and wide are false, so nothing calls the kernels below.
var vectorised, wide = false, false

const noKernels = "matrix: this CPU has no vector kernels"

func expAVX2(_ *float32, _ int) { panic(noKernels) }

func siluAVX2(_ *float32, _ int) { panic(noKernels) }

func siluWithSlopesAVX2(_, _ *float32, _ int) { panic(noKernels) }

func timesAVX2(_, _ *float32, _ int) { panic(noKernels) }

func adamAVX2(_, _, _, _ *float32, _ int, _, _, _, _, _, _ float32) { panic(noKernels) }

func distancesAVX2(_, _, _ *float32, _, _, _ int) float32 { panic(noKernels) }

func locateAVX2(_ *byte, _ *float32, _ *byte, _ int) { panic(noKernels) }

func interpolate32AVX2(_, _, _ *float32, _ *byte, _, _ int) { panic(noKernels) }

func interpolate16AVX2(_, _, _ *float32, _ *byte, _, _ int) { panic(noKernels) }

func scatter32AVX2(_, _ *float32, _ *byte, _, _ int) { panic(noKernels) }

func scatter16AVX2(_, _ *float32, _ *byte, _, _ int) { panic(noKernels) }

func projectAVX2(_, _, _ *float32, _ *byte, _, _ int) { panic(noKernels) }

func siluAVX512(_ *float32, _ int) { panic(noKernels) }

func siluWithSlopesAVX512(_, _ *float32, _ int) { panic(noKernels) }

func distancesAVX512(_, _, _ *float32, _, _, _ int) float32 { panic(noKernels) }

func interpolate64AVX512(_, _, _ *float32, _ *byte, _, _ int) { panic(noKernels) }

func interpolate32AVX512(_, _, _ *float32, _ *byte, _, _ int) { panic(noKernels) }

func scatter32AVX512(_, _ *float32, _ *byte, _, _ int) { panic(noKernels) }

func prefetch(_ *byte, _ int) { panic(noKernels) }
