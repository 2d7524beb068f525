"""Imports a Stable-Baselines3 replay buffer."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from brink import spaces
from brink.importers.loading import Derive, Options, States, load
from brink.importers.output import Imported
from brink.importers.rows import Block, Cutter, check_limit
from brink.judge import Fatal, Judge, Safe
from brink.outlet import Destination

if TYPE_CHECKING:
    from typing_extensions import Unpack


def from_replay_buffer(
    buffer: Any,
    to: Destination,
    fatal: Fatal | None = None,
    *,
    safe: Safe | None = None,
    features: Sequence[str] | None = None,
    state: Derive | None = None,
    max_episode_steps: float | None = None,
    **options: Unpack[Options],
) -> Imported:
    """Import a ReplayBuffer or DictReplayBuffer, such as `model.replay_buffer`, oldest step first.

    A buffer that does not handle timeouts needs `max_episode_steps`. With `optimize_memory_usage`, each reset has
    overwritten a final observation, so the state before stands for it.
    """
    judge = Judge(fatal, safe)
    if not hasattr(buffer, "handle_timeout_termination"):
        raise TypeError(f"pass a replay buffer such as model.replay_buffer, not a {type(buffer).__name__}")
    states = States(lambda: spaces.feature_names(buffer.observation_space), features, state, to)
    unflagged = "the buffer was made with handle_timeout_termination=False"
    limit = None if buffer.handle_timeout_termination else check_limit(max_episode_steps, unflagged)
    cutter = Cutter(judge, states, limit)
    # The ring's oldest slot is at pos, unless that slot's observation is already the newest step's successor.
    first = buffer.pos + buffer.optimize_memory_usage if buffer.full else 0
    last = buffer.pos + buffer.full * buffer.buffer_size
    slots = np.arange(first, last) % buffer.buffer_size
    tables = [(functools.partial(_block, buffer, env, slots), len(slots)) for env in range(buffer.n_envs)]
    return load(lambda: cutter.cut(tables, whole=not buffer.full), to, states, judge, options)


def _block(buffer: Any, env: int, slots: NDArray[np.intp], start: int, stop: int) -> Block:
    at = slots[start:stop], env

    def take(arrays: Any) -> Any:
        return {key: array[at] for key, array in arrays.items()} if isinstance(arrays, Mapping) else arrays[at]

    done, timeouts = buffer.dones[at] > 0, buffer.timeouts[at] > 0
    actions = buffer.actions[at]
    if hasattr(buffer.action_space, "low"):  # a Box, whose actions are stored scaled to between -1 and 1
        low, high = buffer.action_space.low.ravel(), buffer.action_space.high.ravel()
        actions = low + (actions + 1) / 2 * (high - low)
    if buffer.optimize_memory_usage:
        successors = np.where(done, at[0], (at[0] + 1) % buffer.buffer_size)
        following = buffer.observations[successors, env]
    else:
        following = take(buffer.next_observations)
    flags = done & ~timeouts, done & timeouts
    lacks_finals = buffer.optimize_memory_usage
    return Block(take(buffer.observations), following, actions, buffer.rewards[at], *flags, lacks_finals=lacks_finals)
