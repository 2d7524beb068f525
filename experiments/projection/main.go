// Projection times the interpolation projection, with its backward pass, for
// experiments/projection_layers.py. It reads a problem as JSON, and writes the
// projected points and the CPU seconds that each took.
package main

import (
	"encoding/json"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/brink-rl/brink/pkg/policy/interpolate"
)

type problem struct {
	Ball       *interpolate.Ball
	HalfSpaces []interpolate.HalfSpace
	Anchor     []float64
	Points     [][]float64
	Gradients  [][]float64 // of the loss, at each projected point
}

func (p problem) constraint() (all interpolate.Max) {
	if p.Ball != nil {
		all = append(all, *p.Ball)
	}
	for _, halfSpace := range p.HalfSpaces {
		all = append(all, halfSpace)
	}
	return all
}

// cpuTime counts every thread, and so the garbage collector too.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var p problem
	if err := json.NewDecoder(os.Stdin).Decode(&p); err != nil {
		return err
	}
	projection, err := interpolate.New(p.constraint(), p.Anchor)
	if err != nil {
		return err
	}
	projected, gradients := make([][]float64, len(p.Points)), make([][]float64, len(p.Points))
	start, count := cpuTime(), 0
	for ; cpuTime()-start < time.Second/2; count += len(p.Points) {
		for i, point := range p.Points {
			result, err := projection.Project(point)
			if err != nil {
				return err
			}
			projected[i], gradients[i] = result.Point, result.Backward(nil, p.Gradients[i])
		}
	}
	seconds := (cpuTime() - start).Seconds() / float64(count)
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"seconds": seconds, "points": projected, "gradients": gradients})
}
