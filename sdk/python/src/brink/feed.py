"""The steps of many environments on their way from the training loop, a row for each step, to encoded segments.

Nothing here loops over environments, but for those with a value that is not finite.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brink import arrays, batch, gaps
from brink.batch import PROPOSED, End, Floats, Piece, Segment, Segments
from brink.judge import TRUNCATED, Ending
from brink.problems import Problems
from brink.session import Closing

BLOCK_BYTES = 64 << 20  # of the rows that are cut together
_FEW = 8  # environments
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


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


class Row(NamedTuple):
    values: Any  # a matrix, which may lie on a device
    form: Form
    agents: Any  # the number of the agent of each state's episode, or one for all
    only: Any = None  # for a row of nothing but first states: true, or which environments it is for


class Feed:
    """The training thread appends to `rows`; one other thread at a time calls `cut`."""

    closing = None

    def __init__(self, count: int, features: Sequence[str], agents: list[str], problems: Problems) -> None:
        self.rows: deque[Row] = deque()
        self._features, self._agents, self._problems = features, agents, problems
        self._numbered = 0  # episodes
        # For each environment: its last state, that state's agent, and its episode's number, steps and agent so far.
        self._state = np.full((count, len(features)), np.nan, np.float32)
        self._next_agent, self._episode, self._length, self._agent = np.zeros((4, count), np.int64)
        self._open = np.zeros(count, bool)  # whether the next step would continue that episode
        self._stopped: dict[int, Segment] = {}  # what ends an episode that a gap has stopped, by environment
        self._buffer = np.empty(0, np.float32)

    def cut(self, closing: Closing | None) -> Iterator[Piece]:
        left = len(self.rows)
        while left:
            first = self.rows[0]
            width = first.values.shape[1]
            most = min(left, batch.BATCH_BYTES // (4 * width), BLOCK_BYTES // (4 * width * len(self._open)))
            rows = [self.rows.popleft()]
            while len(rows) < most and first.only is None and self.rows[0].form is first.form:
                rows.append(self.rows.popleft())
            left -= len(rows)
            table = self._table(rows)
            yield from self._steps(table, rows) if first.only is None else self._start(table[1], first)
        if closing:
            yield from self._truncate(np.ones_like(self._open))

    def _table(self, rows: list[Row]) -> Floats:
        """Return the rows on the host, as (1 + steps, environments, columns), after a row with the states before."""
        form, shape = rows[0].form, (1 + len(rows), *rows[0].values.shape)
        if self._buffer.size < math.prod(shape):
            self._buffer = np.empty(math.prod(shape), np.float32)
        table = self._buffer[: math.prod(shape)].reshape(shape)
        arrays.stack([row.values for row in rows], table[1:])
        for part in filter(None, (form.states, form.finals)) if form.order is not None else ():
            table[1:, :, part] = table[1:, :, part][..., form.order]
        table[0, :, form.states] = self._state
        return table

    def _start(self, values: Floats, row: Row) -> Iterator[Piece]:
        chosen = np.broadcast_to(arrays.on_host(row.only).astype(bool).ravel(), self._open.shape)
        yield from self._truncate(chosen)
        self._state[chosen] = values[chosen, row.form.states]
        self._next_agent = np.where(chosen, row.agents, self._next_agent)

    def _truncate(self, chosen: Mask) -> Iterator[Piece]:
        lanes = np.flatnonzero(chosen & self._open)
        keys = np.stack([self._agent[lanes], _digits(self._episode[lanes])])
        for some in (lanes[part] for alike in _alike(keys) for part in _parts(alike, self._state[0].nbytes)):
            matrices, agent = [self._state[some, None], None, None, None], self._agents[self._agent[some[0]]]
            yield Segments.of(self._episode[some], self._length[some], agent, matrices, {}, "truncated", "")
        self._open &= ~chosen
        for lane in [lane for lane in self._stopped if chosen[lane]]:
            yield self._stopped.pop(lane)

    def _closer(self, episode: int, step: int, state: Floats, agent: int) -> Segment:
        return Segment(str(episode), int(step), state[None].copy(), end="truncated", agent=self._agents[agent])

    def _steps(self, table: Floats, rows: list[Row]) -> Iterator[Piece]:
        """Cut a block. Its masks and numbers have the shape (steps, environments)."""
        form, block = rows[0].form, _Block(table, rows[0].form)
        goes_on = block.usable & (block.ending == 0)
        was_open = np.concatenate([self._open[None], goes_on[:-1]])
        opens, times = block.usable & ~was_open, np.arange(len(rows))[:, None]
        numbers = self._numbered - 1 + np.cumsum(opens).reshape(opens.shape)
        self._numbered = int(numbers[-1, -1]) + 1
        episodes = np.maximum.accumulate(np.where(opens, numbers, self._episode), axis=0)
        origins = np.maximum.accumulate(np.where(opens, times, -self._length), axis=0)  # when each episode began
        labels = np.stack(np.broadcast_arrays(self._next_agent, *(row.agents for row in rows)))

        def agents(at: Any, lanes: Any) -> Any:
            return np.where(origins[at, lanes] < 0, self._agent[lanes], labels[origins[at, lanes].clip(0), lanes])

        # A segment is a run of one episode's steps that have the same optional parts.
        splits = block.usable & ~opens
        splits[1:] &= block.parts[1:] != block.parts[:-1]
        firsts = opens | splits
        lasts = block.usable & ~np.concatenate([block.usable[1:] & ~firsts[1:], np.zeros_like(opens[:1])])
        (lanes, begin), end = np.nonzero(firsts.T), np.nonzero(lasts.T)[1]
        names, places = episodes[begin, lanes], np.arange(len(lanes))
        is_first = np.concatenate([[True], names[1:] != names[:-1]])[: len(lanes)]
        ranks = places - np.maximum.accumulate(np.where(is_first, places, 0))  # an episode's segments keep their order
        digits = _digits(names)
        keys = np.stack(
            [ranks, agents(begin, lanes), end + 1 - begin, block.ending[end, lanes], block.parts[end, lanes], digits]
        )
        # Encoding like segments together costs their order, so a few environments do without.
        in_order = np.argsort(names, kind="stable")[:, None] if len(self._open) <= _FEW else None
        for alike in _alike(keys) if in_order is None else in_order:
            _, agent, length, ending, parts, _ = keys[:, alike[0]].tolist()
            for some in _parts(alike, 4 * (length + 1) * table.shape[2]):
                first_steps = begin[some] - origins[begin[some], lanes[some]]
                fields = block.gather(begin[some], lanes[some], length, ending, parts)
                yield Segments.of(names[some], first_steps, self._agents[agent], **fields)

        irregular = (~block.usable & (was_open | ~block.starts)).any(axis=0)
        for lane in sorted({*np.flatnonzero(irregular).tolist(), *self._stopped}):
            for at in range(len(rows)):
                state = table[at, lane, form.states]
                if was_open[at, lane] and not block.usable[at, lane]:
                    self._stopped[lane] = self._closer(
                        episodes[at, lane], at - origins[at, lane], state, agents(at, lane)
                    )
                yield from self._after_gap(block, at, lane, labels[at, lane])
        block.report(self._features, self._problems)

        everyone = np.arange(len(self._open))
        self._agent, self._next_agent = agents(-1, everyone), labels[-1]
        self._open, self._episode, self._length = goes_on[-1], episodes[-1], len(rows) - origins[-1]
        self._state[:] = table[-1, :, form.states]

    def _after_gap(self, block: "_Block", at: int, lane: int, agent: int) -> Iterator[Segment]:
        """End an episode whose last steps were unusable. Its verdict goes on the last state that is known."""
        ending, state = block.endings[block.ending[at, lane]], block.table[at, lane, block.form.states]
        if block.usable[at, lane] or block.starts[at, lane]:
            ending = TRUNCATED
        if ending is None:
            return
        closer = self._stopped.pop(lane, None)
        if closer is None and ending.end == "fatal" and np.isfinite(state).all():  # a failure counts with no step to it
            closer, self._numbered = self._closer(self._numbered, 0, state, agent), self._numbered + 1
        if closer is not None:
            closer.end, closer.cause = ending
            yield closer


def _digits(numbers: Ints) -> Ints:
    return np.searchsorted(10 ** np.arange(1, 19), numbers, side="right") + 1


def _alike(keys: Ints) -> list[Ints]:
    """Return the places of each set of equal columns, in the order of the first key."""
    order = np.lexsort(keys[::-1])
    return np.split(order, np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1) if len(order) else []


def _parts(places: Ints, each_bytes: int) -> list[Ints]:
    size = max(batch.BATCH_BYTES // (each_bytes + 64), 1)
    return [places[at : at + size] for at in range(0, len(places), size)]


class _Block:
    """What can be logged of each step of a table, as masks and numbers of the shape (steps, environments)."""

    def __init__(self, table: Floats, form: Form) -> None:
        self.table, self.form = table, form
        steps = table[1:]
        self.starts, skips = (
            np.zeros(steps.shape[:2], bool) if at is None else steps[..., at] != 0 for at in (form.starts, form.skips)
        )
        self.endings: list[Ending | None] = [None, *(ending for ending, _ in form.endings)]
        self.ending = np.zeros(steps.shape[:2], np.int64)  # a place among those
        for number, (_, at) in reversed(list(enumerate(form.endings, 1))):
            self.ending[(steps[..., at] != 0) & ~self.starts] = number
        self._taken = ~self.starts & ~skips
        self.usable = self._taken & self._finite()
        # The optional parts are probabilities, each column, and proposed actions. Each set of them gets a number.
        known: list[Any] = [np.isfinite(steps[..., at]) for at in form.columns.values()]
        if form.probabilities:
            rows = steps[..., form.probabilities]
            known.insert(0, batch.are_probabilities(rows.reshape(-1, rows.shape[2])).reshape(rows.shape[:2]))
        if form.proposed:
            known.append(np.isfinite(steps[..., form.proposed]).any(axis=2))
        self.sets, self.parts = np.ones((1, len(known)), bool), np.zeros_like(self.ending)
        if not all(marks[self.usable].all() for marks in known):
            self.sets, inverse = np.unique(np.stack(known, axis=2).reshape(-1, len(known)), axis=0, return_inverse=True)
            self.parts = inverse.reshape(self.parts.shape)

    def _finite(self) -> Mask:
        table, form = self.table, self.form
        with np.errstate(all="ignore"):  # one quick product finds that there is nothing to look for
            if np.isfinite(table[0, :, form.states]).all() and np.isfinite(table[1:].ravel() @ table[1:].ravel()):
                return np.ones(self.ending.shape, bool)
        states: Any = np.isfinite(table[..., form.states]).all(axis=2)
        finals = np.isfinite(table[1:, :, form.finals]).all(axis=2) if form.finals else True
        finite: Mask = states[:-1] & np.where(self.ending == 0, states[1:], finals)
        for part in filter(None, (form.actions, form.rewards)):
            finite &= np.isfinite(table[1:, :, part]).all(axis=2)
        return finite

    def gather(self, begin: Ints, lanes: Ints, length: int, ending: int, parts: int) -> dict[str, Any]:
        """Return the fields of segments that are alike, each array with a leading axis for them."""
        table, form = self.table, self.form
        rows = (begin + np.arange(length + 1)[:, None]) * table.shape[1] + lanes
        taken = table.reshape(-1, table.shape[2]).take(rows, axis=0).swapaxes(0, 1)
        if ending:  # without a final state, the one before stands for it
            taken[:, -1, form.states] = taken[:, -1, form.finals] if form.finals else taken[:, -2, form.states]
        steps, known = taken[:, 1:], iter(self.sets[parts])
        probabilities = form.probabilities if form.probabilities and next(known) else None
        columns = {name: steps[..., at] for name, at in itertools.compress(form.columns.items(), known)}
        if form.proposed and form.actions and self.sets[parts, -1]:
            proposed = np.where(
                np.isfinite(steps[..., form.proposed]), steps[..., form.proposed], steps[..., form.actions]
            )
            columns |= {f"{PROPOSED}{j}": proposed[..., j] for j in range(proposed.shape[2])}
        end: tuple[End | None, str] = self.endings[ending] or (None, "")
        optional = [part and steps[..., part] for part in (form.actions, probabilities, form.rewards)]
        return {"matrices": [taken[..., form.states], *optional], "columns": columns, "end": end[0], "cause": end[1]}

    def report(self, features: Sequence[str], problems: Problems) -> None:
        form = self.form
        if len(lost := np.argwhere(self._taken & ~self.usable)):
            at, lane = lost[0]
            row = self.table[at + 1, lane]
            state = form.finals if form.finals and self.ending[at, lane] else form.states
            parts = (row[part] if part else row[:0] for part in (state, form.actions, form.rewards))
            gaps.report_steps(problems, len(lost), features, *parts)
        known = iter(np.atleast_1d(self.sets[np.unique(self.parts[self.usable])].all(axis=0)))
        if form.probabilities and not next(known):
            gaps.report_probabilities(problems)
        for name, is_known in zip(form.columns, known, strict=False):
            if not is_known:
                gaps.report_column(problems, name)
