"""What every importer does between reading its source and writing: it names the features and mends resets."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from brink import delivery, resets, spaces
from brink.batch import Floats, Segment
from brink.client import Model
from brink.importers.output import Imported, write
from brink.judge import Judge
from brink.names import Names
from brink.outlet import Destination
from brink.problems import log

Derive = Callable[[Any], Any]


class Options(TypedDict, total=False):
    """The options of all importers that say how to write. docs/python.md describes them."""

    settings: Mapping[str, Any] | None
    replace: bool
    as_new: bool


class States:
    """Reads a source's observations as states. Those that carry names take the order of a model that exists."""

    def __init__(
        self, own: Callable[[], list[str]], features: Sequence[str] | None, derive: Derive | None, to: Destination
    ) -> None:
        """`own` returns the source's names for the values of an observation."""
        found = [] if derive else own()
        self.features = spaces.derived_features(features) if derive else spaces.choose_features(found, features)
        if spaces.are_keys(found) and isinstance(to, Model):
            self.features = delivery.in_order_of(to, self.features)
        self._names, self._derive = Names(self.features), derive

    def read(self, observations: Any) -> Floats:
        if self._derive is None:
            return self._names.rows(observations)
        members = (spaces.member(observations, i) for i in range(spaces.count(observations)))
        return np.stack([self._names.row(self._derive(member)) for member in members])


class _GoalTask(Exception):
    """The task has turned out to have a goal, so episodes that were read as truncated are safe."""


def load(
    read: Callable[[], Iterable[Segment]], to: Destination, states: States, judge: Judge | None, options: Options
) -> Imported:
    """Write what `read` yields. With a judge, it may be called a second time."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"this importer has no option {min(unknown)!r}")
    arguments: dict[str, Any] = {"settings": None, **options}
    try:
        return write(_mended(read(), len(states.features), judge), to, states.features, **arguments)
    except _GoalTask:
        assert judge is not None
        judge.unseen = 0
        return write(_mended(read(), len(states.features), judge), to, states.features, **arguments)


def _mended(segments: Iterable[Segment], width: int, judge: Judge | None) -> Iterator[Segment]:
    finder, start = resets.Resets(width), None
    for segment, following in itertools.pairwise(itertools.chain(segments, [None])):
        assert segment is not None
        if judge and judge.is_goal_task and judge.unseen:
            raise _GoalTask
        if segment.states.shape[1] != width or not np.isfinite(segment.states).all():
            yield segment  # for the writer to name the fault
            continue
        if start is None or not segment.first_step:
            start = segment.states[0]
        if segment.end is None or segment.cut:
            finder.watch(segment.states)
        else:
            finder.mend(segment, start, following.states[0] if following else None)
            if judge and judge.reads_observation and finder.is_habit(segment.end):
                raise ValueError(
                    f"episode {segment.episode}: {resets.UNJUDGED}. {resets.FIX}. Or judge by the flags and the reward"
                )
        yield segment
    if finder.mended:
        log.warning("brink: %d %s. %s. %s", finder.mended, resets.FOUND, resets.MENDED, resets.FIX)
