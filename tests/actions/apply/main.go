// Apply applies the overlay or the guard that it is given to each line of its input, for comparing Go with Python.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/filter"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/guard"
	"github.com/brink-rl/brink/pkg/overlay"
)

type line struct {
	Observation, Action []float32
	Own, Std            []float64
	Limits              *filter.Limits
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	apply := applyOverlay
	if strings.HasSuffix(os.Args[1], ".onnx") {
		apply = applyGuard
	}
	do := apply(os.Args[1])
	for lines := json.NewDecoder(os.Stdin); lines.More(); {
		var l line
		must(0, lines.Decode(&l))
		must(0, json.NewEncoder(os.Stdout).Encode(do(l)))
	}
}

func applyOverlay(path string) func(line) any {
	o := must(overlay.Load(path))
	return func(l line) any {
		if l.Std == nil {
			return must(o.Apply(l.Observation, l.Own))
		}
		return must(o.Shift(l.Observation, l.Own, l.Std))
	}
}

func applyGuard(path string) func(line) any {
	loaded := must(guard.Load(path))
	row := func(values []float32) episode.Rows { return episode.Rows{Width: len(values), Values: values} }
	return func(l line) any {
		g := loaded
		if l.Limits != nil {
			g = must(g.Within(must(filter.New(*l.Limits))))
		}
		return must(g.Explain(context.Background(), forecast.States{Rows: row(l.Observation)}, row(l.Action)))[0]
	}
}
