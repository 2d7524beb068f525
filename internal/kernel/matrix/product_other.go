//go:build !amd64 && !arm64

package matrix

func productKernels(int) []productKernel { return nil }
