// Package environment runs episodes in copies of an environment that another
// program holds, over the line protocol that ../README.md describes.
//
// The program never resets a copy by itself. So the observation that a step
// returns is always the state that the step led to, even at an episode's end.
package environment

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/search/child"
	"github.com/brink-rl/brink/pkg/policy/trained"
)

// The protocol that this package speaks.
const (
	Protocol = "brink-env"
	Version  = 1
)

// largest bounds observations and rewards, so that their squares and sums stay finite.
const largest = 1e30

// Copies are a running program's environments, for one goroutine at a time.
type Copies struct {
	// Environment is named after the command if the program gave no name.
	trained.Environment
	// MaxSteps is the environment's own limit on an episode, or 0 if it has none.
	MaxSteps int

	count   int
	process *child.Process
}

// Open starts argv and asks it for count copies. The caller must Close them.
func Open(ctx context.Context, argv []string, count int, options child.Options) (*Copies, error) {
	process, err := child.Start(argv, options)
	if err != nil {
		return nil, err
	}
	c := &Copies{count: count, process: process}
	var hello greeting
	request := map[string]any{"protocol": Protocol, "version": Version, "envs": count}
	if err := c.ask(ctx, "open", request, &hello, hello.check); err != nil {
		c.Close()
		return nil, err
	}
	c.Environment, c.MaxSteps = hello.Environment, hello.MaxSteps
	if c.Name == "" {
		c.Name = strings.Join(argv, " ")
	}
	return c, nil
}

// Close ends the program.
func (c *Copies) Close() { c.process.Close() }

type greeting struct {
	Protocol string `json:"protocol"`
	Version  int    `json:"version"`
	MaxSteps int    `json:"max_steps"`
	trained.Environment
}

func (g *greeting) check() error {
	switch {
	case g.Protocol != Protocol:
		return fmt.Errorf(`its "protocol" is not %q`, Protocol)
	case g.Version != Version:
		return fmt.Errorf("it speaks version %d of the protocol, and this brink speaks version %d", g.Version, Version)
	case g.MaxSteps < 0:
		return errors.New(`its "max_steps" is negative`)
	}
	return g.Check()
}

// ask sends a request, reads the answer into answer, and has check judge it.
func (c *Copies) ask(ctx context.Context, op string, request map[string]any, answer any, check func() error) error {
	request["op"] = op
	line, err := json.Marshal(request)
	if err != nil {
		return fmt.Errorf("the policy chose an action that is not finite: %w", err)
	}
	if line, err = c.process.Exchange(ctx, line); err != nil {
		return fmt.Errorf("at %q: %w", op, err)
	}
	if !json.Valid(line) {
		return fmt.Errorf("%s answered %q with %s, which is not JSON. Its numbers must be finite, and anything but answers must go to standard error", c.process.Name(), op, child.Quote(line))
	}
	if err = json.Unmarshal(line, answer); err == nil {
		err = check()
	}
	if err == nil {
		return nil
	}
	var refusal struct{ Error string }
	if json.Unmarshal(line, &refusal) == nil && refusal.Error != "" {
		return fmt.Errorf("the environment failed at %q: %s", op, console.Text(fmt.Sprintf("%.2000s", refusal.Error)))
	}
	return fmt.Errorf("%s answered %q with %s: %w. See: brink train --help", c.process.Name(), op, child.Quote(line), err)
}

// An outcome answers a reset or a step, with an entry for each copy that was
// named. Its pointers tell a null, which some encoders write for NaN, from a zero.
type outcome struct {
	Observations [][]*float64 `json:"observations"`
	Rewards      []*float64   `json:"rewards"`
	Terminated   []*bool      `json:"terminated"`
	Truncated    []*bool      `json:"truncated"`
}

// reset starts an episode in each of the given copies.
func (c *Copies) reset(ctx context.Context, copies []int, seeds []int32) (outcome, error) {
	var o outcome
	err := c.ask(ctx, "reset", map[string]any{"envs": copies, "seeds": seeds}, &o, func() error {
		return o.checkObservations(len(copies), c.Observation.Size)
	})
	return o, err
}

// step takes one action in each of the given copies.
func (c *Copies) step(ctx context.Context, copies []int, actions [][]float64) (outcome, error) {
	request := map[string]any{"envs": copies, "actions": actions}
	if c.Action.Type == trained.Discrete {
		choices := make([]int, len(actions))
		for i, action := range actions {
			choices[i] = int(action[0])
		}
		request["actions"] = choices
	}
	var o outcome
	err := c.ask(ctx, "step", request, &o, func() error {
		return cmp.Or(
			o.checkObservations(len(copies), c.Observation.Size),
			checkNumbers(`"rewards"`, o.Rewards, len(copies)),
			checkList(`"terminated"`, o.Terminated, len(copies)),
			checkList(`"truncated"`, o.Truncated, len(copies)))
	})
	return o, err
}

func (o *outcome) checkObservations(count, size int) error {
	if len(o.Observations) != count {
		return fmt.Errorf(`"observations" has %d entries, not %d`, len(o.Observations), count)
	}
	for _, observation := range o.Observations {
		if err := checkNumbers("an observation", observation, size); err != nil {
			return err
		}
	}
	return nil
}

func (o *outcome) observation(i int) []float64 {
	values := make([]float64, len(o.Observations[i]))
	for j, value := range o.Observations[i] {
		values[j] = *value
	}
	return values
}

func checkList[T any](name string, values []*T, length int) error {
	if len(values) != length {
		return fmt.Errorf("%s has %d entries, not %d", name, len(values), length)
	}
	if i := slices.Index(values, nil); i >= 0 {
		return fmt.Errorf("%s has null as entry %d", name, i)
	}
	return nil
}

func checkNumbers(name string, values []*float64, length int) error {
	if err := checkList(name, values, length); err != nil {
		return err
	}
	for i, value := range values {
		if math.Abs(*value) > largest {
			return fmt.Errorf("%s has %v as entry %d, which is beyond ±%v", name, *value, i, largest)
		}
	}
	return nil
}
