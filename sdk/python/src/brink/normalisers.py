"""Finds Gymnasium's running normalisers beneath a recorder.

Their statistics move as training goes on, so one state would be logged as different numbers at different times, and a
rule such as `reward <= -100` would stop matching without a sign.
"""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers

from brink.problems import log

_OBSERVATION = wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation
_REWARD = wrappers.NormalizeReward, wrappers.vector.NormalizeReward


def check(env: Any) -> None:
    """Refuse observations whose scale moves, and warn of scaled rewards, which a fatal rule need not look at."""
    layers = list(_layers(env))
    if any(isinstance(layer, _OBSERVATION) and layer.update_running_mean for layer in layers):
        raise ValueError(
            "NormalizeObservation lies beneath the recorder, so the logged states would drift with its statistics. "
            "Put a brink.gym.Recorder beneath it, or freeze it first with update_running_mean = False"
        )
    if any(isinstance(layer, _REWARD) for layer in layers):
        log.warning("brink: NormalizeReward lies beneath the recorder, so fatal= and the log get scaled rewards")


def _layers(env: Any) -> Iterator[Any]:
    """Yield the wrappers in this process, down through a vector environment to its first member."""
    while True:
        yield env
        if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
            env = env.env
        elif isinstance(members := getattr(env, "envs", None), list) and members:
            env = members[0]
        else:
            return
