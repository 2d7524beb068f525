// Command timing fits a forecast to one log and answers for the states of another.
// It prints the CPU seconds of the fit, and of one risk and one explanation in a batch, as JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"math"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: timing TRAIN FRESH HORIZON")
	}
	ctx := context.Background()
	settings, episodes := read(ctx, os.Args[1])
	_, fresh := read(ctx, os.Args[2])
	settings.Horizon = must(strconv.Atoi(os.Args[3]))
	var states forecast.States
	for _, e := range fresh {
		states.Width, states.Values = e.States.Width, append(states.Values, e.States.Values...)
	}

	var f *forecast.Forecast
	count := float64(states.Len())
	seconds := map[string]float64{}
	seconds["fit"] = cpuSeconds(func() { f = must(forecast.Fit(ctx, settings, episodes, forecast.Options{})) })
	seconds["risk"] = cpuSeconds(func() { must(f.Risks(ctx, states)) }) / count
	seconds["explanation"] = cpuSeconds(func() { must(f.Explain(ctx, states, forecast.ExplainOptions{Changes: math.MaxInt})) }) / count
	must(0, json.NewEncoder(os.Stdout).Encode(seconds))
}

func read(ctx context.Context, path string) (spec.Settings, []*dataset.Episode) {
	file := must(logfile.Open(ctx, []string{path}, logfile.Options{}))
	defer file.Close()
	settings := spec.Settings{Features: file.Features()}
	return settings, must(dataset.ReadAll(ctx, must(spec.Compile(settings)), file.Source(), dataset.Options{StatesOnly: true}))
}

func cpuSeconds(do func()) float64 {
	used := func() time.Duration {
		var usage syscall.Rusage
		must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	do()
	return (used() - before).Seconds()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
