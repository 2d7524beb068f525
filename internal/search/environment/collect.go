package environment

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// An Actor returns its choice, which is kept in the episode, and the action to take.
type Actor func(observation []float64, step int) (choice, action []float64)

// A Quota says how much experience to collect. New episodes start until both
// Steps and Episodes are reached, and each runs to its end.
type Quota struct {
	Steps, Episodes int
	// MaxSteps cuts an episode short, as a time limit does. It is positive.
	MaxSteps int
}

// Collect returns whole episodes, in the order in which they started. Each is
// reset with a seed from rng, so nothing carries over from one call to the next.
func (c *Copies) Collect(ctx context.Context, actor Actor, quota Quota, rng *rand.Rand) ([]rollout.Episode, error) {
	run := collection{Copies: c, quota: quota, current: slices.Repeat([]int{idle}, c.count)}
	for {
		if err := run.start(ctx, rng); err != nil {
			return nil, err
		}
		if busy, err := run.advance(ctx, actor); err != nil || !busy {
			return run.episodes, err
		}
	}
}

const idle = -1

type collection struct {
	*Copies
	quota    Quota
	episodes []rollout.Episode
	current  []int // the index of each copy's episode, or idle
	steps    int
}

// start resets the idle copies, as far as the quota needs them.
func (c *collection) start(ctx context.Context, rng *rand.Rand) error {
	var copies []int
	var seeds []int32
	for env, episode := range c.current {
		if episode == idle && (c.steps < c.quota.Steps || len(c.episodes)+len(copies) < c.quota.Episodes) {
			copies, seeds = append(copies, env), append(seeds, rng.Int32())
		}
	}
	if len(copies) == 0 {
		return nil
	}
	o, err := c.reset(ctx, copies, seeds)
	if err != nil {
		return err
	}
	for i, env := range copies {
		c.current[env] = len(c.episodes)
		c.episodes = append(c.episodes, rollout.Episode{States: [][]float64{o.observation(i)}})
	}
	return nil
}

// advance takes a step in every episode under way, and reports whether there was any.
func (c *collection) advance(ctx context.Context, actor Actor) (bool, error) {
	var copies []int
	var actions [][]float64
	for env, episode := range c.current {
		if episode != idle {
			e := &c.episodes[episode]
			choice, action := actor(e.States[len(e.Actions)], len(e.Actions))
			e.Actions = append(e.Actions, choice)
			copies, actions = append(copies, env), append(actions, action)
		}
	}
	if len(copies) == 0 {
		return false, nil
	}
	o, err := c.step(ctx, copies, actions)
	if err != nil {
		return false, err
	}
	c.steps += len(copies)
	for i, env := range copies {
		e := &c.episodes[c.current[env]]
		e.States, e.Rewards = append(e.States, o.observation(i)), append(e.Rewards, *o.Rewards[i])
		e.Terminated = *o.Terminated[i]
		if e.Terminated || *o.Truncated[i] || len(e.Rewards) >= c.quota.MaxSteps {
			c.current[env] = idle
		}
	}
	return true, nil
}
