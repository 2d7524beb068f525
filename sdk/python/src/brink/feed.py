"""The steps of many environments on their way from the training loop, a row for each step, to encoded segments.

Nothing here loops over environments, but for those with a value that is not finite.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from brink import arrays, batch
from brink.batch import Floats, Piece, Segment
from brink.block import Block, Form
from brink.judge import TRUNCATED
from brink.packing import Heads, Ints, Mask, Memory, Packing
from brink.problems import Problems
from brink.session import Closing

BLOCK_BYTES = 64 << 20  # of the rows that are cut together
_FEW = 8  # environments, whose episodes keep their order across agents too


class Row(NamedTuple):
    values: Any  # from arrays.join
    form: Form
    agents: Any  # the number of the agent of each state's episode, or one for all
    only: Any = None  # for a row of nothing but first states: true, or which environments it is for


class Feed:
    """The training thread appends to `rows` and takes from `spare`; one other thread at a time calls `cut`."""

    closing = None

    def __init__(self, count: int, features: Sequence[str], agents: list[str], problems: Problems) -> None:
        self.rows: deque[Row] = deque()
        self.spare: deque[Floats] = deque()  # the values of rows that have been cut, to be filled again
        self._features, self._agents, self._problems = features, agents, problems
        self._numbered = 0  # episodes
        # For each environment: its last state, that state's agent, and its episode's number, steps and agent so far.
        self._state = np.full((count, len(features)), np.nan, np.float32)
        self._next_agent, self._episode, self._length, self._agent = np.zeros((4, count), np.int64)
        self._open = np.zeros(count, bool)  # whether the next step would continue that episode
        self._stopped: dict[int, Segment] = {}  # what ends an episode that a gap has stopped, by environment
        self._copies, self._encodings = Memory(), Memory()

    def cut(self, closing: Closing | None) -> Iterator[Piece]:
        left = len(self.rows)
        while left:
            first = self.rows[0]
            size = 4 * math.prod(first.values.shape)
            most = min(left, batch.BATCH_BYTES * len(self._open) // size, BLOCK_BYTES // size)
            rows = [self.rows.popleft()]
            while len(rows) < most and first.only is None and self.rows[0].form is first.form:
                rows.append(self.rows.popleft())
            left -= len(rows)
            values = [row.values for row in rows]
            if not isinstance(first.values, np.ndarray):
                table = self._copies.lend(size * len(rows)).view(np.float32)
                values = list(arrays.stack(values, table.reshape(len(rows), *first.values.shape)))
            pieces = self._steps(values, rows) if first.only is None else self._start(values[0], first)
            if isinstance(first.values, np.ndarray) and first.only is None:
                self.spare += values[: max(BLOCK_BYTES // size - len(self.spare), 0)]
            yield from pieces
        if closing:
            yield from self._truncate(np.ones_like(self._open))

    def _start(self, values: Floats, row: Row) -> list[Piece]:
        chosen = np.broadcast_to(arrays.on_host(row.only).astype(bool).ravel(), self._open.shape)
        pieces = self._truncate(chosen)
        self._state[chosen] = row.form.states_of(values, len(chosen))[chosen]
        self._next_agent = np.where(chosen, row.agents, self._next_agent)
        return pieces

    def _truncate(self, chosen: Mask) -> list[Piece]:
        pieces: list[Piece] = []
        if len(lanes := np.flatnonzero(chosen & self._open)):
            lanes, zeros = lanes[np.argsort(self._agent[lanes], kind="stable")], np.zeros_like(lanes)
            heads = Heads(self._episode[lanes], self._length[lanes], zeros, self._agent[lanes], zeros)
            packing = Packing(Memory(), heads, [TRUNCATED], (len(self._features), 0, 0, 0), {})
            packing.put(packing.matrices[0], self._state[lanes])
            pieces += packing.pieces(self._agents)
        self._open &= ~chosen
        return pieces + [self._stopped.pop(lane) for lane in list(self._stopped) if chosen[lane]]

    def _closer(self, episode: int, step: int, state: Floats, agent: int) -> Segment:
        return Segment(str(episode), int(step), state[None].copy(), end="truncated", agent=self._agents[agent])

    def _steps(self, values: list[Floats], rows: list[Row]) -> list[Piece]:
        """Cut a block. Its masks have the shape (steps, environments)."""
        block = Block(self._state, values, rows[0].form)
        goes_on = block.usable & (block.ending == 0)
        was_open = np.concatenate([self._open[None], goes_on[:-1]])
        labels = np.reshape(np.broadcast_arrays(*(row.agents for row in rows)), (len(rows), -1))
        labels = np.broadcast_to(labels, was_open.shape)  # the agent of the state that each step leads to

        def agent_before(at: Any, lanes: Any) -> Any:
            return np.where(at == 0, self._next_agent[lanes], labels[at - 1, lanes])

        # A segment is a run of one episode's steps that have the same optional parts.
        firsts = block.usable.copy()
        firsts[1:] &= ~was_open[1:] | (block.parts[1:] != block.parts[:-1])
        lasts = block.usable.copy()
        lasts[:-1] &= ~block.usable[1:] | firsts[1:]
        (lanes, begin), end = np.divmod(np.flatnonzero(firsts.T), len(rows)), np.flatnonzero(lasts.T) % len(rows)
        heads = self._heads(block, lanes, begin, end, ~was_open[begin, lanes], agent_before(begin, lanes))

        # Batches name one agent. Within each, episodes come in the order in which they began.
        order = np.lexsort((heads.episodes, heads.agents) if len(self._open) > _FEW else (heads.episodes,))
        pieces: list[Piece] = []
        if len(order):
            # Lane after lane, a segment's number holds until the next begins. The first also takes what is before it.
            spans = np.diff((lanes * len(rows) + begin)[1:], prepend=0, append=firsts.size)
            segments = np.repeat(np.argsort(order).astype(np.int32), spans).reshape(-1, len(rows)).T
            heads, begin, lanes = Heads(*(field[order] for field in heads)), begin[order], lanes[order]
            pieces += block.pack(self._encodings, heads, begin, lanes, segments).pieces(self._agents)

        def open_before(at: int, lanes: Any) -> tuple[Any, Any, Any]:
            """Return the number, the steps and the agent of the episodes that are open before a step."""
            if at == 0 or not len(order):
                return self._episode[lanes], self._length[lanes], self._agent[lanes]
            segment = segments[at - 1, lanes]
            return heads.episodes[segment], heads.first_steps[segment] + at - begin[segment], heads.agents[segment]

        irregular = (~block.usable & (was_open | ~block.starts)).any(axis=0)
        for lane in sorted({*np.flatnonzero(irregular).tolist(), *self._stopped}):
            for at in range(len(rows)):
                if was_open[at, lane] and not block.usable[at, lane]:
                    episode, length, agent = open_before(at, lane)
                    self._stopped[lane] = self._closer(episode, length, block.states[at][lane], agent)
                pieces += self._after_gap(block, at, lane, agent_before(at, lane))
        block.report(self._features, self._problems)

        self._episode, self._length, self._agent = open_before(len(rows), slice(None))
        self._open, self._next_agent = goes_on[-1], labels[-1]
        self._state[:] = block.states[-1]
        return pieces

    def _heads(self, block: Block, lanes: Ints, begin: Ints, end: Ints, opens: Mask, agents: Ints) -> Heads:
        """Describe segments that come lane after lane. Those that `opens` marks begin an episode, of their agent."""
        episodes, fresh = self._episode[lanes], np.flatnonzero(opens)
        episodes[fresh[np.argsort(begin[fresh], kind="stable")]] = self._numbered + np.arange(len(fresh))
        self._numbered += len(fresh)
        origins = np.where(opens, begin, -self._length[lanes])  # when each episode began
        agents = np.where(opens, agents, self._agent[lanes])
        first = np.maximum.accumulate(np.where(opens | (begin == 0), np.arange(len(lanes)), 0))  # of its episode here
        endings = block.ending[end, lanes].astype(np.int64)
        return Heads(episodes[first], begin - origins[first], end + 1 - begin, agents[first], endings)

    def _after_gap(self, block: Block, at: int, lane: int, agent: int) -> Iterator[Segment]:
        """End an episode whose last steps were unusable. Its verdict goes on the last state that is known."""
        ending, state = block.endings[block.ending[at, lane]], block.states[at][lane]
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
