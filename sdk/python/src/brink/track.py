"""One episode on its way from the training loop, as packed rows, to checked segments."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from brink import gaps, resets
from brink.batch import PROPOSED, Floats, Segment, are_probabilities
from brink.judge import TRUNCATED, Ending, Judge
from brink.problems import Problems
from brink.session import Closing


@dataclass(frozen=True)
class Layout:
    """A step's row of float32: the next state, the action, the reward and the columns.

    Probabilities may follow, and then the action that the policy proposed. A row's length says which do.
    """

    features: list[str]
    action_width: int  # 0 where actions are not logged
    columns: list[str]
    choices: int = 0  # of a discrete action
    first_choice: int = 0  # logged actions count from it, so that they index the probabilities

    @property
    def reward_at(self) -> int:
        return len(self.features) + self.action_width

    @property
    def width(self) -> int:
        """Of a row with neither."""
        return self.reward_at + 1 + len(self.columns)


@dataclass
class Source:
    """What the tracks of one recording share."""

    layout: Layout
    judge: Judge
    problems: Problems

    def __post_init__(self) -> None:
        self.numbers = itertools.count()  # of episodes
        self.resets = resets.Resets(len(self.layout.features))


class Track:
    """The training thread appends to `rows` and at last sets `closing`; one other thread calls `cut`.

    Each list operation used here is atomic, so recording a step takes no lock.
    """

    def __init__(self, state: Floats, source: Source, agent: str) -> None:
        self._agent = agent
        self.rows: list[bytes] = []
        self.closing: Closing | None = None
        self._source, self._layout, self._problems = source, source.layout, source.problems
        self._start = state
        self._state = state  # where the first uncut row starts from
        # The unbroken piece of the episode that was logged last. After a gap, the next piece is an episode of its own.
        self._piece: Segment | None = None
        self._broken = True

    def cut(self, closing: Closing | None) -> list[Segment]:
        """Take the rows so far. Read `closing` before the call, so that no row can come after it."""
        rows = self.rows[:]
        del self.rows[: len(rows)]
        if closing and closing.row:
            rows.append(closing.row)
        segments: list[Segment] = []
        for _, alike in itertools.groupby(rows, len):
            same = list(alike)
            segments += self._segments(np.frombuffer(b"".join(same), np.float32).reshape(len(same), -1))
        last = segments[-1] if closing and closing.row and not self._broken else None
        for segment in segments:
            if segment is not last:
                self._source.resets.watch(segment.states)
        if closing and self._piece is not None:
            # If the last steps were unusable, this puts the verdict on the last state that is known.
            segments += self._finish(closing.ending, segments)
        elif closing and closing.ending.end == "fatal" and np.isfinite(self._state).all():
            end, cause = closing.ending
            segments.append(Segment(str(next(self._source.numbers)), 0, self._state[None], end=end, cause=cause))
        if last:
            self._source.resets.mend_recorded(last, self._start, self._source.judge, self._problems)
        for segment in segments:
            segment.agent = self._agent
        return segments

    def _finish(self, ending: Ending, unsent: list[Segment]) -> list[Segment]:
        """End the last piece in place if it is still at hand, and otherwise by a segment without steps."""
        assert self._piece is not None
        if unsent and unsent[-1] is self._piece:
            self._piece.end, self._piece.cause = ending
            return []
        rest = self._piece.part(self._piece.steps, self._piece.steps)
        return [Segment(rest.episode, rest.first_step, rest.states, end=ending.end, cause=ending.cause)]

    def _segments(self, table: Floats) -> list[Segment]:
        layout = self._layout
        proposed = table[:, :0]
        if table.shape[1] - layout.width not in (0, layout.choices):
            table, proposed = np.hsplit(table, [-layout.action_width])
            taken = table[:, len(layout.features) : layout.reward_at]
            proposed = np.where(np.isfinite(proposed), proposed, taken) - np.float32(layout.first_choice)
        states = np.concatenate([self._state[None], table[:, : len(layout.features)]])
        segments: list[Segment] = []
        for start, stop, known in self._runs(table, states):
            if not known[0]:
                parts = np.split(table[start, : layout.reward_at + 1], [len(layout.features), layout.reward_at])
                gaps.report_steps(self._problems, stop - start, layout.features, *parts)
                self._broken = True
                continue
            if self._broken:
                segments += self._finish(TRUNCATED, segments) if self._piece else []
            before = None if self._broken else self._piece
            rows = table[start:stop]
            actions = rows[:, len(layout.features) : layout.reward_at]
            self._piece = Segment(
                episode=before.episode if before else str(next(self._source.numbers)),
                first_step=before.first_step + before.steps if before else 0,
                states=states[start : stop + 1],
                actions=actions - np.float32(layout.first_choice) if layout.action_width else None,
                probabilities=rows[:, layout.width :] if known[1] else None,
                rewards=rows[:, layout.reward_at],
                columns={
                    name: rows[:, layout.reward_at + 1 + i] for i, name in enumerate(layout.columns) if known[2 + i]
                }
                | {f"{PROPOSED}{j}": values for j, values in enumerate(proposed[start:stop].T)},
            )
            self._broken = False
            segments.append(self._piece)
        self._state = states[-1]
        return segments

    def _runs(self, table: Floats, states: Floats) -> Iterator[tuple[int, int, list[bool]]]:
        """Yield the runs of rows that agree in what is usable: the step itself, its probabilities and each column."""
        layout, finite = self._layout, np.isfinite(table)
        has_probabilities = table.shape[1] > layout.width
        if not has_probabilities and finite.all() and np.isfinite(self._state).all():
            yield 0, len(table), [True, False] + [True] * len(layout.columns)
            return
        step = finite[:, : layout.reward_at + 1].all(axis=1) & np.isfinite(states[:-1]).all(axis=1)
        proper = are_probabilities(table[:, layout.width :])
        columns = finite[:, layout.reward_at + 1 : layout.width]
        if has_probabilities and not proper[step].all():
            gaps.report_probabilities(self._problems)
        for name in itertools.compress(layout.columns, np.atleast_1d(~columns[step].all(axis=0))):
            gaps.report_column(self._problems, name)
        known = np.column_stack([step, proper, columns])
        changes = np.flatnonzero((known[1:] != known[:-1]).any(axis=1)) + 1
        for start, stop in itertools.pairwise([0, *changes.tolist(), len(table)]):
            yield start, stop, known[start].tolist()
