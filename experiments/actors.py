"""The recorded actors, and their episodes in the real simulators."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from logs import FATAL, SAFE, TRUNCATED, Array, Log
from scipy.stats import binomtest

SUITE = Path(__file__).with_name("suite")
ENVIRONMENTS = {"lunar": "LunarLanderContinuous-v3", "bipedal": "BipedalWalker-v3"}
NOISE = 0.1  # the deviation of the noise on the logged agents' actions
FATAL_REWARD = -100
X, X_VELOCITY = 0, 2  # among the lander's features

Policy = Callable[[Array], Array]
Environment = gymnasium.Env[Any, Any]


def make(task: str) -> Environment:
    return gymnasium.make(ENVIRONMENTS[task])


def actor(name: str) -> Policy:
    """The action, without noise, of an actor such as lunar_bad or bipedal_good, for one state or for rows of them."""
    with np.load(SUITE / f"{name}.npz") as file:
        w = dict(file)

    def act(states: Array) -> Array:
        hidden = np.maximum(np.maximum(states @ w["w0"] + w["b0"], 0) @ w["w1"] + w["b1"], 0)
        action: Array = np.tanh(hidden @ w["w2"] + w["b2"])
        return action

    return act


def checkpoint(robot: str, number: int) -> tuple[Policy, Array]:
    """The mean action of one of a MuJoCo robot's ten PPO checkpoints, and the deviation of its noise."""
    with np.load(SUITE / f"{robot}.npz") as file:
        w = {key: values[number] for key, values in file.items() if key != "task"}

    def act(states: Array) -> Array:
        x = np.minimum(np.maximum((states - w["mean"]) / w["deviation"], -10), 10)
        action: Array = np.tanh(np.tanh(x @ w["w0"] + w["b0"]) @ w["w1"] + w["b1"]) @ w["w2"] + w["b2"]
        return action

    return act, w["std"]


@dataclass
class Episode:
    states: list[Array]
    actions: list[Array]
    rewards: list[float]
    end: int = TRUNCATED


def fly(env: Environment, policy: Policy, state: Array, random: np.random.Generator, steps: int = 10_000) -> Episode:
    """Go on from the environment's current state to the episode's end, or for so many steps."""
    episode = Episode([state], [], [])
    for _ in range(steps):
        action = policy(episode.states[-1])
        action = np.clip(action + NOISE * random.standard_normal(len(action)), -1, 1).astype(np.float32)
        state, reward, terminated, truncated, _ = env.step(action)
        episode.states.append(state)
        episode.actions.append(action)
        episode.rewards.append(float(reward))
        if terminated:
            episode.end = FATAL if float(reward) <= FATAL_REWARD else SAFE
        if terminated or truncated:
            break
    return episode


def play(env: Environment, policy: Policy, seed: int) -> Episode:
    """One whole episode. The seed fixes the terrain and the noise."""
    return fly(env, policy, env.reset(seed=seed)[0], np.random.default_rng(seed))


def summary(failed: Array, returns: Array) -> str:
    low, high = binomtest(int(failed.sum()), len(failed)).proportion_ci(method="wilson")
    margin = 1.96 * returns.std(ddof=1) / np.sqrt(len(returns))
    return f"fails {failed.mean():.1%} ({low:.1%} to {high:.1%}), returns {returns.mean():.0f} ± {margin:.0f}"


def sideways(directions: Array) -> Array:
    """Whether x or its velocity is the top feature of each of the lander's directions."""
    on_top: Array = np.isin(abs(directions).argmax(axis=1), (X, X_VELOCITY)) & directions.any(axis=1)
    return on_top


def as_log(episodes: Iterable[Episode]) -> Log:
    listed = list(episodes)
    return Log(
        np.concatenate([episode.states for episode in listed], dtype=np.float32),
        np.array([len(episode.rewards) for episode in listed]),
        np.array([episode.end for episode in listed], np.uint8),
        {
            "actions": np.concatenate([episode.actions for episode in listed], dtype=np.float32),
            "rewards": np.concatenate([episode.rewards for episode in listed], dtype=np.float32),
        },
    )
