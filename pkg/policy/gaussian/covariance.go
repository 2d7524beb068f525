package gaussian

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// ErrCovariance is returned for a matrix that is not finite and positive definite.
var ErrCovariance = errors.New("the covariance is not finite and positive definite")

// A Covariance is a positive definite matrix S, held as its Cholesky factor L,
// S = LL'. It never changes, so it may be copied and shared between goroutines.
// The zero value has dimension zero and no other use.
type Covariance struct {
	lower *mat.TriDense // finite, with a positive diagonal
}

// NewCovariance factorises s.
func NewCovariance(s mat.Symmetric) (Covariance, error) {
	var cholesky mat.Cholesky
	if s.SymmetricDim() == 0 || !cholesky.Factorize(s) {
		return Covariance{}, ErrCovariance
	}
	var lower mat.TriDense
	cholesky.LTo(&lower)
	return own(&lower)
}

// FromFactor returns LL', where L is a copy of the lower triangle of a square
// matrix with a positive diagonal.
func FromFactor(l mat.Matrix) (Covariance, error) {
	d, columns := l.Dims()
	if d == 0 || d != columns {
		return Covariance{}, ErrCovariance
	}
	lower := mat.NewTriDense(d, mat.Lower, nil)
	for i := range d {
		for j := range i + 1 {
			lower.SetTri(i, j, l.At(i, j))
		}
	}
	return own(lower)
}

// Diagonal returns the covariance of independent variables with the given
// standard deviations.
func Diagonal(deviations []float64) (Covariance, error) {
	if len(deviations) == 0 {
		return Covariance{}, ErrCovariance
	}
	return FromFactor(mat.NewDiagDense(len(deviations), deviations))
}

func own(lower *mat.TriDense) (Covariance, error) {
	d, _ := lower.Triangle()
	for i := range d {
		if lower.At(i, i) <= 0 {
			return Covariance{}, ErrCovariance
		}
	}
	if !Finite(lower.RawTriangular().Data...) {
		return Covariance{}, ErrCovariance
	}
	return Covariance{lower}, nil
}

// Dim returns the number of variables.
func (c Covariance) Dim() int {
	if c.lower == nil {
		return 0
	}
	return c.lower.RawTriangular().N
}

// Factor returns L itself, which the caller must not change.
func (c Covariance) Factor() *mat.TriDense { return c.lower }

// Matrix returns S in a new matrix.
func (c Covariance) Matrix() *mat.SymDense {
	var s mat.SymDense
	s.SymOuterK(1, c.lower)
	return &s
}

// Inverse returns the inverse of S in a new matrix.
func (c Covariance) Inverse() *mat.SymDense {
	d := c.Dim()
	whitener := mat.NewDense(d, d, nil)
	for i := range d {
		whitener.Set(i, i, 1)
	}
	blas64.Trsm(blas.Left, blas.NoTrans, 1, c.lower.RawTriangular(), whitener.RawMatrix())
	var inverse mat.SymDense
	inverse.SymOuterK(1, whitener.T())
	return &inverse
}

// LogDet returns the logarithm of the determinant of S.
func (c Covariance) LogDet() float64 {
	sum := 0.0
	for i := range c.Dim() {
		sum += math.Log(c.lower.At(i, i))
	}
	return 2 * sum
}

// Entropy returns the entropy, in nats, of any Gaussian with this covariance.
func (c Covariance) Entropy() float64 {
	return 0.5 * (float64(c.Dim())*math.Log(2*math.Pi*math.E) + c.LogDet())
}

// Widen returns the covariance whose standard deviations are k > 0 times these.
func (c Covariance) Widen(k float64) Covariance {
	var lower mat.TriDense
	lower.ScaleTri(k, c.lower)
	return Covariance{&lower}
}

// Whiten replaces x by the solution z of Lz = x.
func (c Covariance) Whiten(x []float64) {
	blas64.Trsv(blas.NoTrans, c.lower.RawTriangular(), vector(x))
}

// Color replaces z by Lz, which undoes Whiten.
func (c Covariance) Color(z []float64) {
	blas64.Trmv(blas.NoTrans, c.lower.RawTriangular(), vector(z))
}

// Solve replaces x by the solution y of Sy = x.
func (c Covariance) Solve(x []float64) {
	c.Whiten(x)
	blas64.Trsv(blas.Trans, c.lower.RawTriangular(), vector(x))
}

func vector(x []float64) blas64.Vector { return blas64.Vector{N: len(x), Data: x, Inc: 1} }

// MeanKL returns the part of KL(p||q) that moving the mean costs, where c is
// q's covariance: half the squared Mahalanobis distance between the two means.
func (c Covariance) MeanKL(mean, old []float64) float64 {
	shift := floats.SubTo(make([]float64, len(mean)), mean, old)
	c.Whiten(shift)
	return 0.5 * floats.Dot(shift, shift)
}

// KL returns the part of KL(p||q) that changing the covariance costs, where c
// is p's covariance and old is q's.
func (c Covariance) KL(old Covariance) float64 {
	relative := mat.DenseCopyOf(c.lower).RawMatrix()
	blas64.Trsm(blas.Left, blas.NoTrans, 1, old.lower.RawTriangular(), relative)
	trace := floats.Dot(relative.Data, relative.Data)
	return max(0, 0.5*(trace-float64(c.Dim())+old.LogDet()-c.LogDet()))
}

// MarshalJSON writes the rows of L up to the diagonal, such as [[1],[0.5,2]].
// Unlike S, they read back to the same bits.
func (c Covariance) MarshalJSON() ([]byte, error) {
	rows := make([][]float64, c.Dim())
	for i := range rows {
		rows[i] = mat.Row(nil, i, c.lower)[:i+1]
	}
	return json.Marshal(rows)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (c *Covariance) UnmarshalJSON(data []byte) error {
	var rows [][]float64
	if err := json.Unmarshal(data, &rows); err != nil {
		return err
	}
	if len(rows) == 0 {
		return ErrCovariance
	}
	for i, row := range rows {
		if len(row) != i+1 {
			return fmt.Errorf("row %d of the Cholesky factor has %d numbers; it needs %d", i+1, len(row), i+1)
		}
	}
	lower := mat.NewTriDense(len(rows), mat.Lower, nil)
	for i, row := range rows {
		for j, value := range row {
			lower.SetTri(i, j, value)
		}
	}
	var err error
	*c, err = own(lower)
	return err
}
