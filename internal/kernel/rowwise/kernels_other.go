//go:build !amd64

package rowwise

func knownFinite([]float32) int { return 0 }

var (
	bound   = boundPortable
	scale   = scalePortable
	combine = combinePortable
)
