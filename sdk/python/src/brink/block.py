"""Some steps of many environments, on the host: what can be logged of them, and where each value is encoded."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink import arrays, batch, gaps
from brink.batch import PROPOSED, Floats
from brink.judge import Ending
from brink.packing import Heads, Ints, Mask, Memory, Packing
from brink.problems import Problems

_LINES = 4096  # that are encoded in one call: enough to pay for it, and few enough for the cache


@dataclass(eq=False)
class Form:
    """Which columns of a row hold what. A row has a line for each environment."""

    states: slice  # that the step led to, or after an end those of the reset
    order: NDArray[np.intp] | None = None  # of a state's values, where that is not the features'
    finals: slice | None = None  # the states before a reset
    actions: slice | None = None
    rewards: slice | None = None
    probabilities: slice | None = None
    proposed: slice | None = None
    columns: dict[str, int] = field(default_factory=dict)
    # Each of these columns is a flag. The first ending that is set counts.
    endings: list[tuple[Ending, int]] = field(default_factory=list)
    starts: int | None = None  # there was no step, and the state is the first of an episode
    skips: int | None = None  # the step is left out, and only its ending counts
    runs: list[int] = field(default_factory=list)  # how many of a step's arrays make up each matrix or lone column

    def states_of(self, row: Floats, count: int, finals: bool = False) -> Floats:
        states = arrays.part(row, count, self.finals if finals and self.finals else self.states)
        return states if self.order is None else states.take(self.order, axis=1)


class Block:
    """Its masks and numbers have the shape (steps, environments). States stay in their rows until packed."""

    def __init__(self, before: Floats, rows: Sequence[Floats], form: Form) -> None:
        self._rows, self._form, self._count = rows, form, len(before)
        self.states = [before, *(form.states_of(row, self._count) for row in rows)]  # before each step, and after all
        shape = len(rows), self._count
        self.starts, skips = (
            np.zeros(shape, bool) if at is None else self._column(at) != 0 for at in (form.starts, form.skips)
        )
        self.endings: list[Ending | None] = [None, *(ending for ending, _ in form.endings)]
        self.ending = np.zeros(shape, np.uint8)  # a place among those
        for number, (_, at) in reversed(list(enumerate(form.endings, 1))):
            self.ending[(self._column(at) != 0) & ~self.starts] = number
        self._taken = ~self.starts & ~skips
        self.usable = self._taken & self._finite()

        # The optional parts are probabilities, each column, and proposed actions. Each set of them gets a number.
        self._columns = {name: self._column(at) for name, at in form.columns.items()}
        known: list[Any] = [np.isfinite(values) for values in self._columns.values()]
        if form.probabilities:
            known.insert(0, batch.are_probabilities(np.concatenate(self._part(form.probabilities))).reshape(shape))
        if form.proposed and form.actions:
            proposed, actions = np.stack(self._part(form.proposed)), np.stack(self._part(form.actions))
            self._proposed = np.where(np.isfinite(proposed), proposed, actions)
            known.append(np.isfinite(proposed).any(axis=2))
        self._sets = np.ones((1, len(known)), bool)
        self.parts: NDArray[Any] = np.zeros_like(self.ending)
        if not all(marks[self.usable].all() for marks in known):
            marks = np.stack(known, axis=2).reshape(-1, len(known))
            self._sets, inverse = np.unique(marks, axis=0, return_inverse=True)
            self.parts = inverse.reshape(shape)

    def _part(self, span: slice) -> list[Floats]:
        return [arrays.part(row, self._count, span) for row in self._rows]

    def _column(self, at: int) -> Floats:
        return np.concatenate(self._part(slice(at, at + 1))).reshape(-1, self._count)

    def _finals(self, at: int) -> Floats:
        return self._form.states_of(self._rows[at], self._count, finals=True)

    def _finite(self) -> Mask:
        form, finite = self._form, np.ones(self.ending.shape, bool)
        with np.errstate(all="ignore"):  # one quick product finds that a row holds nothing to look for
            clean = np.isfinite([np.vdot(row, row) for row in (self.states[0], *self._rows)])
        for at in np.flatnonzero(~(clean[:-1] & clean[1:])).tolist():
            finals = np.isfinite(self._finals(at)).all(axis=1) if form.finals else True
            before, after = (np.isfinite(states).all(axis=1) for states in self.states[at : at + 2])
            finite[at] = before & np.where(self.ending[at] == 0, after, finals)
            for span in filter(None, (form.actions, form.rewards)):
                finite[at] &= np.isfinite(arrays.part(self._rows[at], self._count, span)).all(axis=1)
        return finite

    def pack(self, memory: Memory, heads: Heads, begin: Ints, lanes: Ints, segments: NDArray[np.int32]) -> Packing:
        """Encode segments, which start at the steps `begin` of `lanes`. `segments` numbers each usable step's."""
        form, times = self._form, np.arange(len(self._rows))[:, None]
        known = iter(self._sets[self.parts[begin, lanes]].T)
        has_probabilities = next(known) if form.probabilities else False
        columns = {name: (values, next(known)) for name, values in self._columns.items()}
        if form.proposed:
            proposed = zip(np.moveaxis(self._proposed, 2, 0), itertools.repeat(next(known)))
            columns |= {f"{PROPOSED}{j}": column for j, column in enumerate(proposed)}
        width, action_width, choices = width_of(form.states), width_of(form.actions), width_of(form.probabilities)
        widths = width, action_width, choices * has_probabilities, width_of(form.rewards)
        packing = Packing(memory, heads, self.endings, widths, {name: has for name, (_, has) in columns.items()})
        together = max(_LINES // self._count, 1)

        def spread(offsets: Ints, steps: Sequence[Floats] | Floats, present: Any = True) -> None:
            """Put each step's matrix, a line for each environment, into the segments' matrices at some offsets."""
            size = 4 * steps[0].shape[1]
            origins, is_whole = offsets - size * begin, self.usable.all() and np.all(present)
            for span in (slice(at, at + together) for at in range(0, len(steps), together)):
                places = origins.take(segments[span]) + size * times[span]
                if not is_whole:
                    wanted = self.usable[span] & np.broadcast_to(present, begin.shape)[segments[span]]
                    places[~wanted] = packing.nowhere
                packing.put(places.ravel(), steps[span.start] if together == 1 else np.concatenate(steps[span]))

        states, *others = packing.matrices
        for at, some in _by_time(begin):
            packing.put(states[some], self.states[at].take(lanes[some], axis=0))
        spread(states + 4 * width, self.states[1:])
        ended = np.flatnonzero(heads.endings)
        lasts = (states + 4 * width * heads.steps)[ended]
        if form.finals:
            for at, some in _by_time((begin + heads.steps - 1)[ended]):
                packing.put(lasts[some], self._finals(at)[lanes[ended[some]]])
        else:  # without a final state, the one before stands for it
            packing.repeat(lasts, width)
        spans = form.actions, form.probabilities, form.rewards
        for offsets, span, present in zip(others, spans, (True, has_probabilities, True), strict=True):
            if span:
                spread(offsets, self._part(span), present)
        for name, (values, present) in columns.items():
            spread(packing.columns[name], values[..., None], present)
        return packing

    def report(self, features: Sequence[str], problems: Problems) -> None:
        form = self._form
        if len(lost := np.flatnonzero(self._taken & ~self.usable)):
            at, lane = divmod(int(lost[0]), self._count)
            state = (self._finals(at) if self.ending[at, lane] else self.states[at + 1])[lane]
            parts = (self._part(span)[at][lane] if span else state[:0] for span in (form.actions, form.rewards))
            gaps.report_steps(problems, len(lost), features, state, *parts)
        sets = self._sets if self._sets.all() else self._sets[np.unique(self.parts[self.usable])]
        known = iter(np.atleast_1d(sets.all(axis=0)))
        if form.probabilities and not next(known):
            gaps.report_probabilities(problems)
        for name, is_known in zip(form.columns, known, strict=False):
            if not is_known:
                gaps.report_column(problems, name)


def width_of(span: slice | None) -> int:
    return int(span.stop - span.start) if span else 0


def _by_time(times: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each time that occurs, and the places that hold it."""
    order = np.argsort(times, kind="stable")
    bounds = np.flatnonzero(np.diff(times[order], prepend=-1, append=-1)).tolist()
    for first, last in itertools.pairwise(bounds):
        yield int(times[order[first]]), order[first:last]
