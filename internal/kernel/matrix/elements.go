package matrix

import (
	"math"
	"unsafe"
)

// The functions of this file take slices whose length is a positive multiple of
// 8, such as the Values of a Matrix.

// expLimit bounds the argument of every exponential, so that no result
// overflows and no product of two is denormal.
const expLimit = 40

// Exp replaces each value by its exponential, to a relative error of about 1e-6.
// Values further than 40 from zero count as 40.
func Exp(values []float32) {
	if vectorised {
		expAVX2(&values[0], len(values))
		return
	}
	for i, x := range values {
		values[i] = exp(x)
	}
}

// exp takes a power of 2 apart into a whole number, which goes to the exponent's bits, and a rest, for a polynomial.
func exp(x float32) float32 {
	const offset = 64 // makes the power positive, so that it rounds by truncation
	if x > expLimit {
		x = expLimit
	} else if !(x >= -expLimit) {
		x = -expLimit
	}
	power := x * math.Log2E
	whole := int32(power+offset+0.5) - offset
	r := power - float32(whole)
	rest := 1 + r*(6.9314719e-1+r*(2.4022107e-1+r*(5.5503272e-2+r*(9.6760367e-3+r*1.3400432e-3))))
	return math.Float32frombits(math.Float32bits(rest) + uint32(whole)<<23)
}

// SiLU replaces each value x by x*sigmoid(x). It writes the derivatives to slopes, unless that is nil.
func SiLU(values, slopes []float32) {
	switch whole := wide && len(values)%16 == 0; {
	case whole && slopes == nil:
		siluAVX512(&values[0], len(values))
	case whole:
		siluWithSlopesAVX512(&values[0], &slopes[:len(values)][0], len(values))
	case vectorised && slopes == nil:
		siluAVX2(&values[0], len(values))
	case vectorised:
		siluWithSlopesAVX2(&values[0], &slopes[:len(values)][0], len(values))
	default:
		for i, x := range values {
			sigmoid := 1 / (1 + exp(-x))
			values[i] = x * sigmoid
			if slopes != nil {
				slopes[i] = sigmoid + values[i]*(1-sigmoid)
			}
		}
	}
}

// Times multiplies each value by its factor.
func Times[F Float](values, factors []F) {
	factors = factors[:len(values)]
	if singles, ok := any(&values[0]).(*float32); ok && vectorised {
		timesAVX2(singles, any(&factors[0]).(*float32), len(values))
		return
	}
	for i, factor := range factors {
		values[i] *= factor
	}
}

// An AdamStep holds the constants of one step of Adam.
type AdamStep struct {
	Rate                 float64 // negative to descend
	Keep                 float64 // the share of each parameter that weight decay leaves
	MeanGain, SquareGain float64 // the gradient's share in each running mean
	Epsilon              float64
}

// tinyGradient is added to every gradient by the kernel. The running means of one
// that stays zero would otherwise decay into denormal numbers, which are slow.
const tinyGradient = 1e-17

// Adam updates the running means of a gradient and of its square, and moves the
// parameters by Rate*mean/(sqrt(square)+Epsilon). It takes slices of any length.
func Adam[F Float](parameters, gradient, mean, square []F, s AdamStep) {
	gradient, mean, square = gradient[:len(parameters)], mean[:len(parameters)], square[:len(parameters)]
	done := 0
	if _, single := any(F(0)).(float32); single && vectorised && len(parameters) >= 8 {
		done = len(parameters) &^ 7
		adamAVX2(any(&parameters[0]).(*float32), any(&gradient[0]).(*float32), any(&mean[0]).(*float32), any(&square[0]).(*float32), done,
			float32(s.Rate), float32(s.Keep), float32(s.MeanGain), float32(s.SquareGain), float32(s.Epsilon), tinyGradient)
	}
	for i := done; i < len(parameters); i++ {
		g := gradient[i]
		mean[i] += F(s.MeanGain) * (g - mean[i])
		square[i] += F(s.SquareGain) * (g*g - square[i])
		parameters[i] = F(s.Keep)*parameters[i] + F(s.Rate)*mean[i]/F(math.Sqrt(float64(square[i]))+s.Epsilon)
	}
}

// Prefetch asks the processor to bring values into its cache, so that reads at random places need not wait in turn.
func Prefetch[T any](values []T) {
	if vectorised && len(values) > 0 {
		prefetch(address(&values[0]), len(values)*int(unsafe.Sizeof(values[0])))
	}
}

// Clamp holds a value from low to high. It is several times faster than min and max, which must order zeros and NaNs.
func Clamp(x, low, high float32) float32 {
	if x < low {
		return low
	}
	if x > high {
		return high
	}
	return x
}
