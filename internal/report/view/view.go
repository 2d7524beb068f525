// Package view computes what the dashboard, the report and the pictures show:
// an episode step by step, the modes of failure, the map, agents side by side,
// and how far to trust the model. It is the same for a live model and for files.
package view

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// A Subject is a model with its recorded episodes.
type Subject struct {
	Schema *spec.Schema
	// Episodes lists, by ordinal, those that Holding can find.
	Episodes []ledger.Episode
	// Holding returns a part of the log that holds all of the given episodes.
	Holding func([]ledger.Episode) episode.Source
	// Read lends out the model. A live one takes no update meanwhile, so each
	// use is short, and may see a later version than the one before.
	Read func(use func(*engine.Explainer) error) error
}

// Episode returns the episode with the given ordinal, and false if it is not recorded.
func (s Subject) Episode(ordinal int64) (ledger.Episode, bool) {
	i, found := slices.BinarySearchFunc(s.Episodes, ordinal, func(e ledger.Episode, ordinal int64) int { return cmp.Compare(e.Ordinal, ordinal) })
	if !found {
		return ledger.Episode{}, false
	}
	return s.Episodes[i], true
}

// A Ref names a step of an episode.
type Ref struct {
	Ordinal int64  `json:"ordinal"`
	Name    string `json:"episode"`
	Agent   string `json:"agent"`
	Step    int64  `json:"step"`
}

// A Series is a column of numbers in which NaN, or null in JSON, stands for none.
type Series []float32

var none = float32(math.NaN())

func blank(n int) Series { return slices.Repeat(Series{none}, n) }

func (s Series) MarshalJSON() ([]byte, error) {
	text := append(make([]byte, 0, 6*len(s)+2), '[')
	for i, value := range s {
		if i > 0 {
			text = append(text, ',')
		}
		if v := float64(value); math.IsNaN(v) || math.IsInf(v, 0) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, v, 'g', -1, 32)
		}
	}
	return append(text, ']'), nil
}

// round rounds to decimal places, which makes the text of a number short.
func round(value float64, places int) float32 {
	power := math.Pow10(places)
	return float32(math.Round(value*power)/power + 0) // the sum turns -0 into 0
}

// placesFor returns the decimal places that tell apart a few hundred values within a span.
func placesFor(span float64) int { return max(0, int(math.Ceil(math.Log10(200/span)))) }

// significant rounds to three significant digits.
func significant(value float64) float32 {
	if value == 0 {
		return 0
	}
	return round(value, 2-int(math.Floor(math.Log10(math.Abs(value)))))
}

func riskOf(e api.Explanation) float64 {
	if e.Risk == nil {
		return math.NaN()
	}
	return *e.Risk
}

func hopsOf(e api.Explanation) float64 {
	if e.HopsToRisk == nil {
		return math.NaN()
	}
	return float64(*e.HopsToRisk)
}

// spread returns at most n of the items, evenly spaced, in order.
func spread[T any](items []T, n int) []T {
	if len(items) <= n {
		return items
	}
	some := make([]T, n)
	for i := range some {
		some[i] = items[(2*i+1)*len(items)/(2*n)]
	}
	return some
}

func where(episodes []ledger.Episode, keep func(ledger.Episode) bool) []ledger.Episode {
	return slices.DeleteFunc(slices.Clone(episodes), func(e ledger.Episode) bool { return !keep(e) })
}

func hasEnded(e ledger.Episode) bool { return e.End != episode.Open }
func isFatal(e ledger.Episode) bool  { return e.End == episode.Fatal }

// A Dated answer is one that takes long to compute, and so may be of an earlier version of the model.
type Dated struct {
	Answer   any       `json:"answer"`
	Computed time.Time `json:"computed,omitzero"`
	Version  uint64    `json:"version,omitempty"` // the last stream position that was read
	Outdated bool      `json:"outdated"`
}

// shortRisk rounds a probability to few digits, so that a page shows the same percentage as for the exact one.
func shortRisk(risk float64) float32 {
	switch {
	case math.IsNaN(risk) || risk == 0 || risk == 1:
		return float32(risk)
	case risk < 0.001: // shown as <0.1%
		return max(float32(math.Floor(risk*1e4)/1e4), 1e-5)
	case risk > 0.999: // shown as >99.9%
		return min(float32(math.Ceil(risk*1e4)/1e4), 1-1e-5)
	}
	// The middle of its ten-thousandth lies on the same side of every boundary that a page rounds at.
	return float32((math.Floor(risk*1e4) + 0.5) / 1e4)
}
