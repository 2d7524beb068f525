//go:build !amd64 && !arm64

package matrix

func productKernels(_, _ int) []productKernel { return nil }
