// Command traffic is the part of the benchmark that must be faster than Python:
// it drives the server at BRINK_URL, and prints what it measured as JSON.
//
//	traffic send LOG MODEL PRODUCERS STEPS EPSILON   load a log, in batches of STEPS
//	traffic live LOG MODEL QUERIES                   time queries while the log arrives at a steady rate
//	traffic alerts LOG MODEL                         time alerts while the log is monitored at that rate
//	traffic explain LOG QUERIES                      time explanations in this process
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
)

type figures map[string]float64

func main() {
	measured, err := run(context.Background(), os.Args[1:])
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(measured)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "traffic:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) (figures, error) {
	usage := errors.New("see `go doc ./experiments/bench/traffic` for the arguments")
	if len(args) < 3 {
		return nil, usage
	}
	log, err := logfile.Open(ctx, args[1:2], logfile.Options{})
	if err != nil {
		return nil, err
	}
	defer log.Close()
	server, err := client.New(client.FromEnvironment())
	if err != nil {
		return nil, err
	}
	if args[0] == "send" && len(args) == 6 {
		producers, badProducers := strconv.Atoi(args[3])
		steps, badSteps := strconv.Atoi(args[4])
		epsilon, badEpsilon := strconv.ParseFloat(args[5], 64)
		if err := errors.Join(badProducers, badSteps, badEpsilon); err != nil {
			return nil, err
		}
		return send(ctx, server.Model(args[2]), log, producers, steps, epsilon)
	}
	if args[0] == "alerts" {
		return alerts(ctx, server.Model(args[2]), log)
	}
	states, err := readStates(ctx, args[len(args)-1], log.Features())
	switch {
	case err != nil:
		return nil, err
	case args[0] == "live":
		return live(ctx, server.Model(args[2]), log, states)
	case args[0] == "explain":
		return explain(ctx, log, states)
	}
	return nil, usage
}

func readStates(ctx context.Context, path string, features []string) (episode.Rows, error) {
	states := episode.Rows{Width: len(features)}
	log, err := logfile.Open(ctx, []string{path}, logfile.Options{Require: features})
	if err != nil {
		return states, err
	}
	defer log.Close()
	err = log.Source()(func(_ uint64, batch *episode.Batch) error {
		for _, segment := range batch.Segments {
			states.Values = append(states.Values, segment.States.Values...)
		}
		return nil
	})
	return states, err
}
