"""Finds final states that are really the start of the next episode, because a reset came before they were read.

Left in, they would put every failure on a state where episodes begin. Size alone does not show them, since a crash is
a large change too. But a crash does not lead back to the start.
"""

from collections import Counter

import numpy as np

from brink.batch import End, Floats, Segment
from brink.judge import TRUNCATED, Judge
from brink.problems import Problems

_LEAST_STEPS = 8  # that must be seen before one can stand apart
_JUMP = 2  # times the largest change that a feature has made in any other step
_HABIT = 3  # episodes

FOUND = "episodes end in a reset observation, which has taken the place of the final one"
MENDED = "The last state before it stands for the final one"
FIX = "Log the observation from before the reset, which info often holds as final_obs or terminal_observation"
_BENEATH = "Put the recorder beneath whatever resets the environment"
UNJUDGED = f"{FOUND}, and fatal= or safe= reads step.observation, so it cannot tell how they ended"


class Resets:
    """Is shown one source's segments, each episode's in order."""

    def __init__(self, width: int) -> None:
        self.mended = 0
        self._largest = np.zeros(width)
        self._steps = 0
        self._ends, self._found = Counter[End](), Counter[End]()

    def watch(self, states: Floats) -> None:
        """Take steps that do not end an episode."""
        if len(states) > 1:
            self.watch_steps(states[:-1], states[1:])

    def watch_steps(self, before: Floats, after: Floats) -> None:
        """The same for steps of any episodes. It passes over a value that is not finite."""
        with np.errstate(invalid="ignore"):
            changes = abs(np.subtract(after, before, dtype=float))
        self._largest = np.maximum(self._largest, changes.max(axis=0, initial=0, where=changes < np.inf))
        self._steps += len(before)

    def mend_recorded(self, last: Segment, start: Floats, judge: Judge, problems: Problems) -> None:
        """Mend as a recorder does, which says so, and drops a verdict that rests on the reset."""
        assert last.end is not None
        if not self.mend(last, start):
            return
        if judge.reads_observation and self.is_habit(last.end):
            last.end, last.cause = TRUNCATED
            problems.report("unjudged", f"NO FAILURE IS RECORDED: {UNJUDGED}. {_BENEATH}")
        else:
            problems.report("reset", f"{FOUND}. {MENDED}. {_BENEATH}")

    def mend(self, last: Segment, start: Floats, next_start: Floats | None = None) -> bool:
        """Take the segment that ends an episode. If its final state is a reset, repeat the one before in its place.

        A rare find is taken for chance. Once most episodes with such an end show it, so do those that hide it.
        """
        assert last.end is not None
        self.watch(last.states[:-1])
        if not last.steps or np.array_equal(last.states[-1], last.states[-2]):
            return False
        found = self._is_reset(last, start, next_start)
        self._ends[last.end] += 1
        self._found[last.end] += found
        if not (self.is_habit(last.end) or (found and 4 * self._found[last.end] >= self._ends[last.end])):
            return False
        last.states = np.concatenate([last.states[:-1], last.states[-2:-1]])
        self.mended += 1
        return True

    def is_habit(self, end: End) -> bool:
        return self._found[end] >= _HABIT and 2 * self._found[end] > self._ends[end]

    def _is_reset(self, last: Segment, start: Floats, next_start: Floats | None) -> bool:
        before, final = last.states[-2:].astype(float)
        if last.end == "fatal" and np.array_equal(final, start):
            return True  # on a grid a reset may be a short step, but no episode starts in a failure
        moves = self._largest > 0
        unit = self._largest[moves]
        if self._steps < _LEAST_STEPS or not (abs(final - before)[moves] > _JUMP * unit).any():
            return False
        if next_start is not None and np.array_equal(final, next_start):
            return True
        was, now = (np.linalg.norm((state - start)[moves] / unit) for state in (before, final))
        return bool(2 * now < was)
