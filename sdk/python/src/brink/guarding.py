"""Lets a recorder apply a guard to the actions of some episodes."""

import random
from typing import Any

import numpy as np

from brink import names
from brink.batch import Floats
from brink.guard import Guard
from brink.recording import Recording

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
        recording.draw_guarded, recording.outlet.guarded_apart = self._draw, share < 1

    def _draw(self) -> bool:
        return _chance.random() < self._share

    def apply(self, states: Floats, proposed: Floats, chosen: Any) -> Floats:
        """Return actions, as they are logged, with those of the chosen rows guarded."""
        usable = chosen & np.isfinite(states).all(axis=1) & np.isfinite(proposed).all(axis=1)
        if (usable != chosen).any():
            self._recording.problems.report(
                "guard", "the guard leaves an action alone if it or its state is not finite"
            )
        guarded = proposed.copy()
        if usable.any():
            guarded[usable] = self._guard.apply(states[usable][:, self._order], proposed[usable])
        return guarded

    def for_env(self, logged: Floats) -> Any:
        """Return a batch of the space's actions."""
        return (logged + self._recording.layout.first_choice).astype(self._space.dtype).reshape(-1, *self._space.shape)
