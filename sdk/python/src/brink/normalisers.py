"""Finds Gymnasium's running normalisers beneath a recorder or a monitor.

Their statistics move as training goes on, so one state would be read as different numbers at different times, and a
rule such as `reward <= -100` would stop matching without a sign.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium
from gymnasium import wrappers

from brink.problems import log

_OBSERVATION = wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation
_REWARD = wrappers.NormalizeReward, wrappers.vector.NormalizeReward


def check(env: Any, wrapper: str = "Recorder") -> None:
    """Refuse observations whose scale moves, and warn a recorder of scaled rewards, which its rule need not read."""
    running = scaled = False
    for layer in _layers(env):
        running |= isinstance(layer, _OBSERVATION) and layer.update_running_mean
        scaled |= isinstance(layer, _REWARD)
        if call := _workers(layer):
            # Asking a worker for an attribute that it lacks would end the worker.
            observations, rewards = call("has_wrapper_attr", "obs_rms"), call("has_wrapper_attr", "return_rms")
            scaled |= any(rewards)
            if any(observations):
                # Both normalisers have this switch, and a worker shows only the outermost.
                is_visible = all(call("has_wrapper_attr", "update_running_mean")) and not any(rewards)
                running |= not is_visible or any(call("get_wrapper_attr", "update_running_mean"))
    if running:
        raise ValueError(
            f"NormalizeObservation lies beneath the {wrapper.lower()}, so its states would drift with the statistics. "
            f"Put a brink.gym.{wrapper} beneath it, or freeze it first with update_running_mean = False. "
            "In another process it is seen to be frozen only where there is no NormalizeReward"
        )
    if scaled and wrapper == "Recorder":
        log.warning("brink: NormalizeReward lies beneath the recorder, so fatal= and the log get scaled rewards")


def _layers(env: Any) -> Iterator[Any]:
    """Yield the wrappers in this process, down through a vector environment to each of its members."""
    yield env
    if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        yield from _layers(env.env)
    elif isinstance(members := getattr(env, "envs", None), list):
        for member in members:
            yield from _layers(member)


def _workers(env: Any) -> Callable[[str, str], Sequence[Any]] | None:
    """Return what calls a method in each worker, for an AsyncVectorEnv or Stable-Baselines3's SubprocVecEnv."""
    if isinstance(env, gymnasium.vector.AsyncVectorEnv):
        return env.call
    return getattr(env, "env_method", None) if "remotes" in vars(env) else None
