"""A small world with two continuous actions, in which a deterministic policy fails and a guard can help."""

import gymnasium
import numpy as np

import brink

FEATURES = ["x", "y", "vx", "vy"]


class Puck(gymnasium.Env):
    """Slides on a table in a gusty wind, and falls off its edge. The second force has three times the range."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float32)
    action_space = gymnasium.spaces.Box(np.float32([-1, -3]), np.float32([1, 3]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = np.float32([*self.np_random.uniform(-0.4, 0.4, 2), 0, 0]), 0
        return self.state.copy(), {}

    def step(self, action):
        self.state[2:] = (
            0.8 * self.state[2:] + np.asarray(action) * [0.02, 0.02 / 3] + self.np_random.normal(0, 0.004, 2)
        )
        self.state[:2] += self.state[2:]
        self.steps += 1
        fell = bool(abs(self.state[:2]).max() > 1)
        return self.state.copy(), 1.0, fell, not fell and self.steps == 60, {}


def policy(observation):
    return np.float32([0.2, 0.6]) * observation[..., :2]


def fell(step):
    return step.terminated


def record(to, episodes=400, noise=0.4, env=Puck, **options):
    """Record the policy with noise on its actions, and return where to."""
    random, space = np.random.default_rng(0), Puck.action_space
    with brink.gym.Recorder(env(), to=to, fatal=fell, features=FEATURES, **options) as recorder:
        for seed in range(episodes):
            (observation, _), over = recorder.reset(seed=seed), False
            while not over:
                action = random.normal(policy(observation), noise * space.high).astype(np.float32)
                observation, _, terminated, truncated, _ = recorder.step(action.clip(space.low, space.high))
                over = terminated or truncated
    return to
