"""Stochastic agents in Gymnasium's CartPole-v1: their logs, and how often they fail with and without an overlay."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from logs import FATAL, TRUNCATED, Array, Log
from scipy.special import expit, rel_entr

import brink

Agent = Callable[[Array], Array]  # from a batch of observations to each action's probability
FEATURES = ["position", "velocity", "angle", "angular_velocity"]


def logistic(*weights: float) -> Agent:
    def probabilities(observations: Array) -> Array:
        right = expit(observations @ np.array(weights))
        return np.stack([1 - right, right], axis=1)

    return probabilities


AGENTS = {
    "wobbly": logistic(0, 0, 12, 2.5),  # mostly drops the pole
    "drifting": logistic(-0.3, 0, 30, 4),  # mostly runs off the track
    "centring": logistic(0.3, 0.5, 10, 1.6),  # watches the cart too, but is noisier
}


@dataclass
class Run:
    log: Log
    kl: float  # the mean over all steps of KL(acting || the agent's own)

    @property
    def failed(self) -> Array:
        failed: Array = self.log.episode_ends == FATAL
        return failed


def run(agent: Agent, episodes: int, seed: int, overlay: brink.Overlay | None = None) -> Run:
    """Run each episode in a simulator of its own, all in step."""
    envs: Any = gymnasium.make_vec("CartPole-v1", episodes, vectorization_mode="vector_entry_point")
    rng, live = np.random.default_rng([seed, 1]), np.ones(episodes, bool)
    lengths, ends, kl = np.zeros(episodes, int), np.full(episodes, TRUNCATED, np.uint8), 0.0
    states, actions, chances = [envs.reset(seed=seed)[0]], [], []
    while live.any():
        own = agent(states[-1])
        chances.append(own.copy())
        if overlay:
            chances[-1][live] = overlay.apply(states[-1][live], own[live])
        kl += rel_entr(chances[-1], own).sum()
        actions.append((rng.random(episodes) < chances[-1][:, 1]).astype(int))
        observations, _, terminated, truncated, _ = envs.step(actions[-1])
        states.append(observations)
        lengths += live
        ends[live & terminated] = FATAL
        live &= ~(terminated | truncated)

    def by_episode(steps: list[Array], extra: int = 0) -> Array:
        rows: Array = np.stack(steps, axis=1)[np.arange(len(steps)) < lengths[:, None] + extra]
        return rows

    optional = {"actions": by_episode(actions)[:, None], "action_probabilities": by_episode(chances)}
    optional |= {"rewards": np.ones(lengths.sum()), "feature_names": np.array(FEATURES)}
    return Run(Log(by_episode(states, 1), lengths, ends, optional), kl / lengths.sum())


def can_survive(state: Array, steps: int, seed: int = 0) -> bool:
    """Whether a search finds actions that keep the pole up for so many steps. It may miss a narrow way out."""
    width, rng = 256, np.random.default_rng(seed)
    envs: Any = gymnasium.make_vec("CartPole-v1", 2 * width, vectorization_mode="vector_entry_point")
    alive = state[None]
    for _ in range(steps):
        envs.reset(seed=seed)
        envs.state = np.tile(np.resize(rng.permutation(alive), (width, 4)), (2, 1)).T.astype(np.float64)
        observations, _, terminated, _, _ = envs.step(np.repeat([0, 1], width))
        if not len(alive := np.unique(observations[~terminated], axis=0)):
            return False
    return True


def record(agent: Agent, steps: int, seed: int, probabilities: bool = True) -> Log:
    """Return a log of as many whole episodes as fit in the given steps."""
    episodes = 2 * steps // int(run(agent, 50, seed).log.episode_lengths.mean()) + 20
    log = run(agent, episodes, seed).log
    if not probabilities:
        del log.optional["action_probabilities"]
    return log.select(np.cumsum(log.episode_lengths) <= steps)


def leaning(observation: Array) -> int:
    """A deterministic policy that balances the pole, and mostly lets the cart run off the track."""
    return int(observation @ np.array([-3, 0, 30, 4]) > 0)


def exploring(policy: Callable[[Array], int], rate: float) -> Agent:
    """The policy, with so many of its actions replaced by a random one."""

    def probabilities(observations: Array) -> Array:
        chances: Array = (1 - rate) * np.eye(2)[[policy(observation) for observation in observations]] + rate / 2
        return chances

    return probabilities
