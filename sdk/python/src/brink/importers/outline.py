"""The hashes by which a server knows imported data: its outline and bookmarks (see pkg/episode/README.md)."""

import base64
import functools
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink.batch import Floats, Segment

Hashes = NDArray[np.uint64]

_SKETCH_SIZE = 1024
_END_CODES = {None: 0, "truncated": 1, "fatal": 2, "safe": 3}
_LONG_TAIL, _SHORT_TAIL = 32, 2  # events
_HALF = np.uint64(32)


def _mix(x: Hashes) -> Hashes:
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def _placed(hashes: Hashes, places: Any) -> Hashes:
    return _mix(hashes + _mix(np.asarray(places, np.uint64) + np.uint64(1)))


@functools.cache
def _weights(width: int) -> Hashes:
    return _mix(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)


def _hash_rows(rows: Floats | None, count: int) -> Hashes:
    if rows is None or not rows.size:
        return np.zeros(count, np.uint64)
    bits = np.ascontiguousarray(rows, np.float32).reshape(count, -1).view(np.uint32)
    return _mix(bits.astype(np.uint64) @ _weights(bits.shape[1]))


class Outline:
    """Describes one environment's episodes. Its events are their steps and the ends that are no cut, in order."""

    def __init__(self, segments: Iterable[Segment]) -> None:
        self._fractions = False
        marks, transitions, events, count = [], [], [], 0
        labels = dict[int, np.uint64]()  # the hashes of the ends, by event
        states, steps = list[Hashes](), list[Hashes]()
        for segment in segments:
            self._fractions = self._fractions or bool((segment.states != np.trunc(segment.states)).any())
            own = _hash_rows(segment.states, len(segment.states))
            actions, rewards = (_hash_rows(rows, segment.steps) for rows in (segment.actions, segment.rewards))
            states.append(own)
            steps.append(_mix(_mix(_mix(own[:-1]) + actions) + rewards))
            if segment.end is None:
                continue
            path, taken = np.concatenate(states), np.concatenate(steps)
            path = path[np.append(True, path[1:] != path[:-1])]
            end = _mix(path[-1:] + np.uint64(_END_CODES[segment.end]))
            content = np.append(_placed(taken, np.arange(len(taken))), end)
            marks.append([path[0], _placed(path, np.arange(len(path))).sum(), content.sum()])
            transitions.append(_mix(_mix(path[:-1]) + path[1:]))
            events.append(taken if segment.cut else np.append(taken, np.uint64(0)))
            count += len(events[-1])
            if not segment.cut:
                labels[count - 1] = (end + np.uint64(zlib.crc32(segment.cause.encode())))[0]
            states, steps = [], []

        self._marks, self._transitions = np.array(marks, "<u8"), np.concatenate(transitions)
        self._events = np.concatenate(events)
        self._ends = np.array(list(labels), np.intp)
        labelled = self._events.copy()
        labelled[self._ends] = np.array(list(labels.values()), np.uint64)
        # Element k is the digest of the first k events.
        self.digests: Hashes = np.append(np.uint64(0), _placed(labelled, np.arange(len(labelled))).cumsum())

    def __len__(self) -> int:
        return len(self._events)

    @functools.cached_property
    def tails(self) -> Hashes:
        """Element k stands for the events just before k: many of them in its upper half, and two in its lower."""
        sums = [np.zeros(len(self) + 1, np.uint64)]
        for back in range(1, _LONG_TAIL + 1):
            total = sums[-1].copy()
            total[back:] += _placed(self._events[: max(len(self) + 1 - back, 0)], [back])
            sums = [*sums[: _SHORT_TAIL + 1], total]
        tails: Hashes = sums[-1] >> _HALF << _HALF | sums[_SHORT_TAIL] >> _HALF
        return tails

    def find_tail(self, tail: int) -> int:
        """Return how many events there are up to the last place that has the tail, or 0."""
        found = self.tails == np.uint64(tail)
        if self._fractions and not found.any():  # less than a long tail may be left of what the model holds
            found = self.tails[:_LONG_TAIL] << _HALF == np.uint64(tail << 32 & (1 << 64) - 1)
        return int(np.flatnonzero(found).max(initial=0))

    def episodes_within(self, events: int) -> int:
        """Return how many episodes end within the first events."""
        return int(np.searchsorted(self._ends, events))

    def to_json(self) -> dict[str, Any]:
        hashes, counts = np.unique(self._transitions & ~np.uint64(1), return_counts=True)
        sketch = (hashes | (counts > 1))[:_SKETCH_SIZE].astype("<u8")
        episodes, transitions = (base64.b64encode(array.tobytes()).decode() for array in (self._marks, sketch))
        return {"episodes": episodes, "transitions": transitions, "fractions": self._fractions}
