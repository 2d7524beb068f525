"""Imports a Stable-Baselines3 replay buffer."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink import spaces
from brink.importers.output import Imported, write
from brink.importers.rows import Block, Cutter, check_limit
from brink.recording import Destination
from brink.step import Fatal, check_fatal


def from_replay_buffer(
    buffer: Any,
    to: Destination,
    fatal: Fatal | None = None,
    *,
    features: Sequence[str] | None = None,
    max_episode_steps: float | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Imported:
    """Import a ReplayBuffer or DictReplayBuffer, such as `model.replay_buffer`, oldest step first.

    A buffer that does not handle timeouts needs `max_episode_steps`. With `optimize_memory_usage`, each reset has
    overwritten a final observation, so episodes end a step early.
    """
    rule = check_fatal(fatal)
    if not hasattr(buffer, "handle_timeout_termination"):
        raise TypeError(f"pass a replay buffer such as model.replay_buffer, not a {type(buffer).__name__}")
    names = spaces.name_features(buffer.observation_space, features)
    unflagged = "the buffer was made with handle_timeout_termination=False"
    cutter = Cutter(rule, None if buffer.handle_timeout_termination else check_limit(max_episode_steps, unflagged))
    # The ring's oldest slot is at pos, unless that slot's observation is already the newest step's successor.
    first = buffer.pos + buffer.optimize_memory_usage if buffer.full else 0
    last = buffer.pos + buffer.full * buffer.buffer_size + buffer.optimize_memory_usage
    slots = np.arange(first, last) % buffer.buffer_size
    segments = itertools.chain.from_iterable(
        cutter.cut(functools.partial(_block, buffer, env, slots), len(slots), whole=not buffer.full)
        for env in range(buffer.n_envs)
    )
    imported = write(segments, to, names, settings)
    cutter.report()
    return imported


def _block(buffer: Any, env: int, slots: NDArray[np.intp], start: int, stop: int) -> Block:
    at = slots[start:stop], env

    def take(arrays: Any) -> Any:
        return {key: array[at] for key, array in arrays.items()} if isinstance(arrays, Mapping) else arrays[at]

    done, timeouts = buffer.dones[at] > 0, buffer.timeouts[at] > 0
    if buffer.optimize_memory_usage and stop == len(slots):
        done[-1] = timeouts[-1] = False  # this slot only holds the newest step's successor
    actions = buffer.actions[at]
    if hasattr(buffer.action_space, "low"):  # a Box, whose actions are stored scaled to between -1 and 1
        low, high = buffer.action_space.low.ravel(), buffer.action_space.high.ravel()
        actions = low + (actions + 1) / 2 * (high - low)
    following = None if buffer.optimize_memory_usage else take(buffer.next_observations)
    return Block(take(buffer.observations), following, actions, buffer.rewards[at], done & ~timeouts, done & timeouts)
