// Package testkit holds the assertions and random inputs that the tests of the
// policy methods share.
package testkit

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// Rand returns a seeded generator.
func Rand(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

// OK stops the test at an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Near stops the test unless got is within tolerance of want, number by number.
func Near(t testing.TB, what string, tolerance float64, got []float64, want ...float64) {
	t.Helper()
	if len(got) != len(want) || !(floats.Distance(got, want, 1) >= 0) || floats.Distance(got, want, math.Inf(1)) > tolerance {
		t.Fatalf("%s: got %v, want %v within %v", what, got, want, tolerance)
	}
}

// Equal stops the test unless two numbers are within tolerance.
func Equal(t testing.TB, what string, tolerance, got, want float64) {
	t.Helper()
	Near(t, what, tolerance, []float64{got}, want)
}

// AtMost stops the test unless got <= limit + 1e-9.
func AtMost(t testing.TB, what string, got, limit float64) {
	t.Helper()
	if !(got <= limit+1e-9) {
		t.Fatalf("%s: got %v, want at most %v", what, got, limit)
	}
}

// Normals returns a table of standard normal numbers.
func Normals(rng *rand.Rand, rows, columns int) [][]float64 {
	table := make([][]float64, rows)
	for i := range table {
		for range columns {
			table[i] = append(table[i], rng.NormFloat64())
		}
	}
	return table
}

// Distributions returns rows of positive probabilities.
func Distributions(rng *rand.Rand, rows, columns int) [][]float64 {
	table := Normals(rng, rows, columns)
	for _, row := range table {
		for j := range row {
			row[j] = math.Exp(row[j])
		}
		floats.Scale(1/floats.Sum(row), row)
	}
	return table
}

// Score returns f of each sample.
func Score(samples [][]float64, f func([]float64) float64) []float64 {
	scores := make([]float64, len(samples))
	for i, sample := range samples {
		scores[i] = f(sample)
	}
	return scores
}
