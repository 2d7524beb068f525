"""Lets a recorder apply a guard to the actions of some episodes."""

import random
from typing import Any

import numpy as np

from brink import names
from brink.guard import Guard
from brink.recording import Lane, Recording, unpack

_chance = random.SystemRandom()  # which no seed and no fork makes equal in two workers


class Guarding:
    def __init__(self, guard: Guard, share: float, recording: Recording, action_space: Any) -> None:
        if not isinstance(guard, Guard):
            raise TypeError(f"guard must be a brink.Guard, not {guard!r:.60}")
        if not 0 < share <= 1:
            raise ValueError(f"guard_share must be above 0 and at most 1, not {share!r}")
        layout = recording.layout
        if action_space.shape is None or layout.action_width != len(guard.low):
            raise ValueError(
                f"the guard's actions are {len(guard.low)} number(s), and the environment's are {action_space}"
            )
        guard.apply(np.zeros(len(guard.features)), guard.low)  # which raises Untried now, and not at a step
        self._order = np.array(names.order(guard.features, layout.features))
        self._guard, self._share, self._recording, self._space = guard, share, recording, action_space
        recording.guard_episodes(self._draw, apart=share < 1)

    def _draw(self) -> bool:
        return _chance.random() < self._share

    def apply(self, lanes: list[Lane], actions: list[bytes]) -> dict[int, Any]:
        """Return the guarded actions that differ from the packed ones, by the place of their lane."""
        places = [i for i, lane in enumerate(lanes) if lane.guarded and lane.state is not None]
        if not places:
            return {}
        first = self._recording.layout.first_choice
        states = unpack(b"".join(lanes[i].state or b"" for i in places)).reshape(len(places), -1)[:, self._order]
        proposed = unpack(b"".join(actions[i] for i in places)).reshape(len(places), -1) - np.float32(first)
        usable = np.isfinite(states).all(axis=1) & np.isfinite(proposed).all(axis=1)
        if not usable.all():
            self._recording.problems.report(
                "guard", "the guard leaves an action alone where it or its state is not finite"
            )
            if not usable.any():
                return {}
        guarded = self._guard.apply(states[usable], proposed[usable])
        rows = zip(np.array(places)[usable].tolist(), proposed[usable], guarded, strict=True)
        shape, dtype = self._space.shape, self._space.dtype
        return {i: (new + first).astype(dtype).reshape(shape)[()] for i, old, new in rows if (new != old).any()}
