"""Importing data again counts each step once, however the data has grown or slid."""

import types

import gymnasium
import numpy as np
import pytest

import brink
from brink import batch
from brink.importers import Episode, from_episodes, from_replay_buffer


class Ring:
    """Fills arrays as a Stable-Baselines3 replay buffer does."""

    def __init__(self, name, size, n_envs):
        self.envs = [gymnasium.make(name) for _ in range(n_envs)]
        self.now = [env.reset(seed=seed)[0] for seed, env in enumerate(self.envs)]
        self.random, self.steps, self.failures = np.random.default_rng(0), 0, 0
        space = self.envs[0].observation_space
        rows = (size, n_envs)
        self.buffer = types.SimpleNamespace(
            observation_space=space,
            action_space=self.envs[0].action_space,
            handle_timeout_termination=True,
            optimize_memory_usage=False,
            buffer_size=size,
            n_envs=n_envs,
            pos=0,
            full=False,
            actions=np.zeros((*rows, 1)),
            **{
                name: np.zeros(rows + (space.shape or (1,)), space.dtype)
                for name in ("observations", "next_observations")
            },
            **{name: np.zeros(rows, np.float32) for name in ("rewards", "dones", "timeouts")},
        )

    def run(self, steps):
        b = self.buffer
        for _ in range(steps):
            for i, env in enumerate(self.envs):
                action, at = self.random.integers(env.action_space.n), (b.pos, i)
                following, b.rewards[at], terminated, truncated, _ = env.step(action)
                b.observations[at], b.next_observations[at], b.actions[at] = self.now[i], following, action
                b.dones[at], b.timeouts[at] = terminated or truncated, truncated and not terminated
                self.now[i] = env.reset()[0] if terminated or truncated else following
                self.steps, self.failures = self.steps + 1, self.failures + terminated
            b.pos, b.full = (b.pos + 1) % b.buffer_size, b.full or b.pos + 1 == b.buffer_size
        return b


def fell(step):
    return step.terminated


@pytest.mark.parametrize(
    ("name", "size", "n_envs", "rounds"),
    [
        ("CartPole-v1", 5000, 1, (600, 200, 0, 1)),
        ("CartPole-v1", 700, 1, (600, 200, 0, 333, 690)),
        ("CartPole-v1", 300, 3, (200, 200, 250)),
        ("FrozenLake-v1", 700, 2, (600, 200, 333)),
    ],
)
def test_a_replay_buffer_adds_only_its_new_steps(server, model_name, name, size, n_envs, rounds):
    model, ring = brink.Client(server.url).model(model_name), Ring(name, size, n_envs)
    for steps in rounds:
        from_replay_buffer(ring.run(steps), model, fell)
        status = model.wait()
        assert (status.transitions, status.fatal_episodes) == (ring.steps, ring.failures)
        assert status["fragments"] == status["gaps"] == 0


@pytest.mark.parametrize("size", [5000, 700], ids=["growing", "wrapped"])
def test_a_corrected_rule_is_refused_and_then_replaces(server, model_name, size):
    model, ring = brink.Client(server.url).model(model_name), Ring("CartPole-v1", size, 1)
    from_replay_buffer(ring.run(600), model, fell)
    before, buffer = model.wait(), ring.run(200)

    def fell_left(step):
        return step.terminated and step.observation[2] < 0

    with pytest.raises(brink.Conflict, match="replace=True"):
        from_replay_buffer(buffer, model, fell_left)
    assert model.status().position == before.position
    imported, status = from_replay_buffer(buffer, model, fell_left, replace=True), model.wait()
    assert (status.transitions, status.fatal_episodes) == (min(size, 800), imported.fatal_episodes)


def test_data_that_the_first_release_imported_is_recognised_and_goes_on(server, model_name):
    model, digest = brink.Client(server.url).model(model_name), 0xB86FE1C2F9485449
    paths = [np.arange(4, dtype=np.float32)[:, None] + i / 8 for i in range(3)]
    segments = [batch.Segment(str(i), 0, path, end="fatal") for i, path in enumerate(paths[:2])]
    model.create(["x"])
    model.ingest(batch.encode(segments, f"load-{digest:016x}", 1, bookmark=batch.Bookmark(0, digest, True)))
    for count in (2, 3, 3):
        from_episodes([Episode(path, "fatal") for path in paths[:count]], model, features=["x"])
        assert model.wait().episodes == count
