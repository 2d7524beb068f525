"""Cuts a table with a row for each transition into episodes, a block at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink import names, spaces
from brink.batch import Floats, Segment
from brink.importers.loading import States
from brink.judge import TRUNCATED, Ending, Judge
from brink.names import Names
from brink.problems import log
from brink.step import Step, UnknownLength

BLOCK_ROWS = 1 << 15


@dataclass
class Block:
    """Consecutive rows. Observations and actions are batches in the source's own structure."""

    observations: Any
    next_observations: Any  # None where the source has only the next row, and so no final observations
    actions: Any
    rewards: Floats
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    infos: Mapping[str, Any] = field(default_factory=dict)
    lacks_finals: bool = False  # whether the next observation of an episode's last row only repeats its own


Table = tuple[Callable[[int, int], Block], int]  # what reads one environment's rows, and how many there are


@dataclass
class Cutter:
    """`limit` is a time limit that the flags do not show: an episode that reaches it is truncated."""

    judge: Judge
    states: States
    limit: float | None = None
    columns: tuple[str, ...] = ()
    _episodes: int = 0
    _gaps: int = 0
    _early: int = 0
    _unjudged: int = 0

    def cut(self, tables: Iterable[Table], whole: bool = True) -> Iterator[Segment]:
        """Yield the segments of each table. `whole` says that a table's first row starts an episode."""
        self._episodes = self._gaps = self._early = self._unjudged = 0
        for lane, (read, rows) in enumerate(tables):
            for number, segment in enumerate(self._cut(read, rows, whole)):
                segment.lane, segment.headless = lane, not whole and number == 0
                yield segment
        self._report()

    def _cut(self, read: Callable[[int, int], Block], rows: int, whole: bool) -> Iterator[Segment]:
        length = 0  # of the open episode, in rows
        for offset in range(0, rows, BLOCK_ROWS):
            count = min(BLOCK_ROWS, rows - offset)
            block = read(offset, min(offset + count + 1, rows))  # with a row to look ahead to
            states = self.states.read(block.observations)
            actions = Names(names.names_in(block.actions)).rows(block.actions)
            has_next = block.next_observations is not None
            following = self.states.read(block.next_observations) if has_next else states[1:]
            flagged = (block.terminated | block.truncated)[:count]
            # A NaN counts as no gap, so that the check of the values can name it.
            joined = (following[: len(states) - 1] == states[1:]) | np.isnan(states[1:])
            stops = flagged | ~np.append(joined.all(axis=1), False)[:count]
            for start, stop, ends in self._spans(stops, length, whole):
                first_step, length = length, length + stop - start
                last = stop - 1
                # Without next observations, an episode's last state stands for the one that its last row led to.
                final = states[last] if ends and not has_next else following[last]
                path = np.concatenate([states[start : start + 1], following[start:last], final[None]])
                logged = {name: np.asarray(block.infos[name][start:stop], np.float32).ravel() for name in self.columns}
                steps = actions[start:stop], None, block.rewards[start:stop]
                segment = Segment(str(self._episodes), first_step, path, *steps, logged)
                if ends:
                    segment.end, segment.cause = self._judge(block, last, length if whole else None)
                    unflagged = not flagged[last] and length != self.limit
                    segment.cut = unflagged and offset + stop == rows
                    self._gaps += unflagged and not segment.cut
                yield segment
                if ends:
                    self._episodes, length, whole = self._episodes + 1, 0, True

    def _report(self) -> None:
        if self._gaps:
            log.warning("brink: episodes were cut at %d unflagged rows that do not lead to the next row", self._gaps)
        if self._early:
            report_early_judgement(self.judge)
        if self._unjudged:
            log.warning("brink: %d episodes are logged as truncated, since their start is overwritten", self._unjudged)

    def _spans(self, stops: NDArray[np.bool_], length: int, whole: bool) -> Iterator[tuple[int, int, bool]]:
        """Yield the start and stop of each episode's rows in a block, and whether the episode ends there."""
        start = 0
        for stop in np.union1d(np.flatnonzero(stops) + 1, [len(stops)]).tolist():
            while whole and self.limit is not None and length + stop - start > self.limit:
                reached = start + int(self.limit) - length
                yield start, reached, True
                start, length = reached, 0
            yield start, stop, bool(stops[stop - 1]) or (whole and length + stop - start == self.limit)
            start, length, whole = stop, 0, True

    def _judge(self, block: Block, row: int, length: int | None) -> Ending:
        terminated, truncated = bool(block.terminated[row]), bool(block.truncated[row])
        if self.limit is not None and length is not None and length >= self.limit:
            terminated, truncated = False, True
        elif not (terminated or truncated):
            return TRUNCATED  # the data stops, and the episode did not
        elif self.limit is not None and length is None and self.limit < np.inf:
            self._unjudged += 1
            return TRUNCATED
        self._early += block.next_observations is None or block.lacks_finals
        last = block.observations if block.next_observations is None else block.next_observations
        observation, action, info = (spaces.member(rows, row) for rows in (last, block.actions, block.infos))
        try:
            step = Step(observation, action, float(block.rewards[row]), terminated, truncated, info, length)
            return self.judge.decide(step)
        except UnknownLength:
            self._unjudged += 1
            return TRUNCATED


def report_early_judgement(judge: Judge) -> None:
    if judge.reads_observation:
        log.warning("brink: the source lacks final observations, so step.observation was a state early")


def check_limit(max_episode_steps: float | None, why: str) -> float:
    if max_episode_steps is None or not max_episode_steps >= 1:
        raise ValueError(
            f"{why}, so time limits cannot be told from failures. "
            "Pass the environment's max_episode_steps=, or math.inf if it has none"
        )
    return max_episode_steps
