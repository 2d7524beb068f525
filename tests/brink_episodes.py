"""What the tests of the Python package compare recordings with: the episodes of plain environments."""

import gymnasium
import numpy as np

TRUNCATED, FATAL, SAFE = 0, 1, 2
# Time limits at which random actions both fail and run out of time.
LIMITS = {"CartPole-v1": 20, "LunarLander-v3": 85, "LunarLanderContinuous-v3": 100}


def make(name="CartPole-v1"):
    return gymnasium.make(name, max_episode_steps=LIMITS[name])


def crashed(step):
    return step.terminated


class Witness(gymnasium.Wrapper):
    """Notes the episodes of the one environment that it wraps, in the simplest way."""

    def __init__(self, env):
        super().__init__(env)
        self.seen = []

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        self.seen.append({"states": [observation.copy()], "actions": [], "rewards": [], "end": TRUNCATED})
        return observation, info

    def step(self, action):
        observation, reward, terminated, _, _ = result = self.env.step(action)
        episode = self.seen[-1]
        episode["states"].append(observation.copy())
        episode["actions"].append(np.array(action).ravel())
        episode["rewards"].append(reward)
        episode["end"] = FATAL if terminated else TRUNCATED
        return result

    @property
    def episodes(self):
        return [episode for episode in self.seen if episode["rewards"]]


def witnessed(name="CartPole-v1"):
    return Witness(make(name))


def play(env, steps, seed=0):
    """Take seeded random actions."""
    env.action_space.seed(seed)
    env.reset(seed=seed)
    for _ in range(steps):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset()


def read(path):
    """Return the episodes of an .npz log."""
    with np.load(path) as file:
        log = dict(file)
    stops = np.cumsum(log["episode_lengths"])
    assert len(log["observations"]) == stops[-1] + len(stops)
    per_step = [name for name in log if name.startswith(("action", "rewards", "column_"))]
    return [
        {"states": log["observations"][stop - length + i : stop + i + 1], "end": end}
        | {name: log[name][stop - length : stop] for name in per_step}
        for i, (stop, length, end) in enumerate(zip(stops, log["episode_lengths"], log["episode_ends"], strict=True))
    ]


def assert_same(logged, expected, action_tolerance=0):
    """Assert that two lists hold the same episodes, in any order and to the last bit of a float32."""

    def ordered(episodes):
        return sorted(
            episodes, key=lambda episode: [np.float32(episode[name]).tobytes() for name in ("states", "rewards")]
        )

    assert len(logged) == len(expected)
    for ours, theirs in zip(ordered(logged), ordered(expected), strict=True):
        assert ours["end"] == theirs["end"]
        np.testing.assert_array_equal(ours["states"], np.float32(theirs["states"]))
        np.testing.assert_array_equal(ours["rewards"], np.float32(theirs["rewards"]))
        actions = np.float32(theirs["actions"]).reshape(ours["actions"].shape)
        np.testing.assert_allclose(ours["actions"], actions, rtol=0, atol=action_tolerance)


def assert_both_ends(episodes):
    """Guard against a comparison that never meets a failure, or never a time limit."""
    assert any(episode["end"] == FATAL for episode in episodes)
    assert any(episode["end"] == TRUNCATED and len(episode["rewards"]) in LIMITS.values() for episode in episodes)


class Counter(gymnasium.Env):
    """Observes (step, episode + 0.5) in a buffer that it reuses, and fails after six steps."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, spoiled=()):
        self.buffer = np.zeros(2, np.float32)
        self.episode = -1
        self.spoiled = spoiled  # the steps that lead to NaN

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.episode = 0, self.episode + 1
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), 1.0, self.steps == 6, False, {"cost": self.steps} if self.steps != 2 else {}

    def observe(self):
        self.buffer[:] = np.nan if self.steps in self.spoiled else self.steps, self.episode + 0.5
        return self.buffer
