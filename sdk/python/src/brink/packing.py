"""Encodes thousands of segments of any lengths at once, as `batch.encode` would each, with no loop over them."""

import struct
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brink import batch
from brink.batch import Segments
from brink.judge import Ending

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Heads(NamedTuple):
    """Each field has an entry for each segment."""

    episodes: Ints
    first_steps: Ints
    steps: Ints
    agents: Ints
    endings: Ints


class Memory:
    """Lends one buffer again and again, since a new page costs more than filling it does."""

    def __init__(self) -> None:
        self._bytes = np.empty(0, np.uint8)
        self._lent: weakref.ref[Any] | None = None

    def lend(self, size: int) -> NDArray[np.uint8]:
        """Return bytes that stay the caller's for as long as it holds the array, or a memoryview of it."""
        if len(self._bytes) < size or (self._lent and self._lent() is not None):
            self._bytes = np.empty(size + size // 4, np.uint8)
        lent = self._bytes[:size]
        self._lent = weakref.ref(lent)
        return lent


class Packing:
    """Writes all but the segments' values, and leaves room for those at `matrices` and `columns`, as offsets in bytes.

    `widths` are those of the states, actions, probabilities and rewards, and 0 where a segment has none.
    `columns` marks the segments that have each column. A row that belongs to no segment may be put at `nowhere`.
    """

    def __init__(
        self,
        memory: Memory,
        heads: Heads,
        endings: Sequence[Ending | None],
        widths: Sequence[Ints | int],
        columns: Mapping[str, Mask],
    ) -> None:
        self._heads, self._endings = heads, endings
        self._sizes = np.zeros_like(heads.steps)
        self._fields: list[tuple[Any, Ints, NDArray[Any]]] = []  # which segments have it, where in them, and what

        digits = np.searchsorted(10 ** np.arange(1, 19), heads.episodes, side="right") + 1
        self._add(digits.astype("<u2"))
        for count in range(digits.min(), digits.max() + 1):
            numerals = heads.episodes[digits == count, None] // 10 ** np.arange(count)[::-1] % 10 + ord("0")
            self._add(numerals.astype(np.uint8), digits == count)
        self._add(heads.first_steps.astype("<u8"))
        for number, ending in enumerate(endings):
            end, cause = ending or (None, "")
            self._add(batch.encode_ending(end, cause, cut=False), heads.endings == number)
        self._add(heads.steps.astype("<u4"))
        matrices, named = [], {}
        for width, rows in zip(widths, [heads.steps + 1, *3 * [heads.steps]], strict=True):
            self._add(struct.pack("<H", width) if isinstance(width, int) else width.astype("<u2"))
            matrices.append(self._leave(4 * width * rows))
        self._add(sum(columns.values(), np.zeros_like(heads.steps)).astype("<u2"))
        for name, present in columns.items():
            self._add(batch.encode_text(name), present)
            named[name] = self._leave(4 * heads.steps * present)

        self._bounds = np.concatenate([[0], np.cumsum(self._sizes)])
        starts, self.nowhere = self._bounds[:-1], int(self._bounds[-1])
        self._bytes = memory.lend(self.nowhere + 4 * batch.MAX_WIDTH)
        self._views: dict[int, NDArray[np.void]] = {}
        for chosen, within, values in self._fields:
            self._put(starts[chosen] + within, values)
        self.matrices = [starts + within for within in matrices]
        self.columns = {name: starts + within for name, within in named.items()}

    def _add(self, values: bytes | NDArray[Any], chosen: Mask | slice = slice(None)) -> None:
        """Append a field to some segments: the same bytes to each, or a row of values."""
        rows = np.frombuffer(values, np.uint8)[None] if isinstance(values, bytes) else values
        rows = rows[:, None] if rows.ndim == 1 else rows
        self._fields.append((chosen, self._sizes[chosen].copy(), rows))
        self._sizes[chosen] += rows.shape[1] * rows.itemsize

    def _leave(self, sizes: Ints) -> Ints:
        within, self._sizes = self._sizes, self._sizes + sizes
        return within

    def put(self, offsets: Ints, rows: batch.Floats) -> None:
        """Write each row of a matrix at its offset."""
        self._put(offsets, rows.astype("<f4", copy=False))

    def _put(self, offsets: Ints, rows: NDArray[Any]) -> None:
        rows = rows if rows.strides[1] == rows.itemsize else rows.copy()
        view = self._view(rows.shape[1] * rows.itemsize)
        view[offsets] = rows.view(view.dtype)[:, 0]

    def repeat(self, offsets: Ints, width: int) -> None:
        """Write at each offset the row that comes before it."""
        view = self._view(4 * width)
        view[offsets] = view[offsets - 4 * width]

    def _view(self, size: int) -> NDArray[np.void]:
        """Return an array whose entry i is the `size` bytes from offset i on, so that NumPy moves each in one copy."""
        if size not in self._views:
            self._views[size] = np.ndarray(len(self._bytes) - size + 1, f"V{size}", self._bytes, strides=(1,))
        return self._views[size]

    def pieces(self, agents: Sequence[str]) -> Iterator[Segments]:
        """Yield the segments in their order, in pieces of one agent that fit a batch."""
        heads, bounds, first = self._heads, self._bounds, 0
        changes = [*np.flatnonzero(np.diff(heads.agents)) + 1, len(heads.agents)]
        for change in changes:
            while first < change:
                fitting = np.searchsorted(bounds, bounds[first] + batch.BULK_BYTES, side="right") - 1
                last = int(min(change, first + batch.MAX_SEGMENTS, max(fitting, first + 1)))
                ends = Counter[tuple[batch.End, str]]()
                for ending, count in zip(self._endings, np.bincount(heads.endings[first:last]).tolist(), strict=False):
                    if ending and count:
                        ends[ending] += count
                data, steps = self._bytes.data[bounds[first] : bounds[last]], int(heads.steps[first:last].sum())
                yield Segments(data, last - first, steps, agents[heads.agents[first]], ends)
                first = last
