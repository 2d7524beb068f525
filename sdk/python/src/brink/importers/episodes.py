"""Imports episodes that the user holds as arrays."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from brink import batch, names
from brink.batch import End, Floats, Segment
from brink.importers.loading import Derive, Options, States, load
from brink.importers.output import Imported
from brink.names import Names
from brink.outlet import Destination

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass
class Episode:
    """n + 1 observations, the final one included, and for each of the n steps whatever else was logged."""

    observations: Any
    end: End
    actions: Any = None
    rewards: Any = None
    probabilities: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    cause: str = ""  # of a fatal end


def from_episodes(
    episodes: Iterable[Episode],
    to: Destination,
    *,
    features: Sequence[str] | None = None,
    state: Derive | None = None,
    **options: Unpack[Options],
) -> Imported:
    """Import episodes. Observations and actions that carry names are matched to those of the first episode."""
    rest = iter(episodes)
    if (first := next(rest, None)) is None:
        raise ValueError("there are no episodes to import")
    states = States(lambda: names.names_in(first.observations), features, state, to)
    return load(lambda: segments(itertools.chain([first], rest), states), to, states, None, options)


def segments(episodes: Iterable[Episode], states: States) -> Iterator[Segment]:
    first_names: dict[str, Names] = {}

    def rows(what: str, values: Any) -> Floats | None:
        if values is None:
            return None
        if what not in first_names:
            first_names[what] = Names(names.names_in(values))
        return first_names[what].rows(values)

    for number, episode in enumerate(episodes):
        try:
            actions, probabilities = rows("actions", episode.actions), rows("probabilities", episode.probabilities)
            yield _segment(number, episode, states.read(episode.observations), actions, probabilities)
        except names.OtherNames as error:
            raise names.OtherNames(f"episode {number}: {error}") from None


def _segment(number: int, episode: Episode, states: Floats, actions: Floats | None, chances: Floats | None) -> Segment:
    if episode.end not in get_args(End):
        raise ValueError(f"episode {number}: end must be one of {get_args(End)}, not {episode.end!r}")
    if episode.cause and episode.end != "fatal":
        raise ValueError(f"episode {number} has a cause, but is {episode.end}: only a fatal end has one")
    if not len(states):
        raise ValueError(f"episode {number} has no observations")
    if chances is not None and not batch.are_probabilities(chances).all():
        raise ValueError(f"episode {number}: probabilities are negative or do not sum to 1. Pass no logits")
    rewards = None if episode.rewards is None else np.asarray(episode.rewards, np.float32).ravel()
    columns = {
        name: np.asarray(episode.columns[name], np.float32).ravel() for name in batch.check_columns(episode.columns)
    }
    cause = batch.check_name(f"the cause of episode {number}", episode.cause) if episode.cause else ""
    return Segment(str(number), 0, states, actions, chances, rewards, columns, episode.end, cause)
