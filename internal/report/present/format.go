package present

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// Count returns a number with its noun, as in "1 edge" and "1,024 edges".
func Count[T int | int64](n T, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return humanize.Comma(int64(n)) + " " + many
}

// Risk returns a probability as a percentage that never rounds to certainty.
func Risk(risk *float64) string {
	switch {
	case risk == nil:
		return "unknown"
	case *risk < 0.001:
		return "<0.1%"
	case *risk > 0.999 && *risk < 1:
		return ">99.9%"
	}
	return fmt.Sprintf("%.1f%%", 100**risk)
}

func finePercent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// numbers returns one value as it is, and several in brackets.
func numbers[T float32 | float64](values []T) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = number(float64(value))
	}
	if len(texts) == 1 {
		return texts[0]
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

func number(value float64) string {
	if value = cmp.Or(value, 0); math.Abs(value) >= 999.5 { // where three digits would need an exponent
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

// named returns a state's first values with their names.
func named(features []string, state []float32) string {
	const listed = 8
	var pairs []string
	for i, value := range state[:min(listed, len(state))] {
		pairs = append(pairs, features[i]+"="+number(float64(value)))
	}
	if len(state) > listed {
		pairs = append(pairs, "...")
	}
	return strings.Join(pairs, " ")
}

// leading returns the first few features of a direction, with their weights.
func leading(features []api.Feature) string {
	const listed = 3
	var texts []string
	for _, f := range features[:min(listed, len(features))] {
		texts = append(texts, fmt.Sprintf("%s %+.2f", f.Name, f.Weight))
	}
	return strings.Join(texts, ", ")
}

// causeInBrackets returns nothing for a failure that was given no cause.
func causeInBrackets(cause string) string {
	if cause == "" || cause == spec.UnnamedCause {
		return ""
	}
	return " (" + cause + ")"
}
