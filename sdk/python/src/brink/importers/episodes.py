"""Imports episodes that the user holds as arrays."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from brink import batch, spaces
from brink.batch import End, Segment
from brink.importers.output import Imported, write
from brink.recording import Destination


@dataclass
class Episode:
    """n + 1 observations, the final one included, and for each of the n steps whatever else was logged."""

    observations: Any
    end: End
    actions: Any = None
    rewards: Any = None
    probabilities: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)


def from_episodes(
    episodes: Iterable[Episode],
    to: Destination,
    *,
    features: Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Imported:
    segments = itertools.starmap(_segment, enumerate(episodes))
    if (first := next(segments, None)) is None:
        raise ValueError("there are no episodes to import")
    width = first.states.shape[1]
    names = spaces.check_features(spaces.numbered(width) if features is None else features, width)
    return write(itertools.chain([first], segments), to, names, settings)


def _segment(number: int, episode: Episode) -> Segment:
    if episode.end not in get_args(End):
        raise ValueError(f"episode {number}: end must be one of {get_args(End)}, not {episode.end!r}")
    states = spaces.flatten_many(episode.observations)
    if not len(states):
        raise ValueError(f"episode {number} has no observations")
    actions, probabilities = (
        None if rows is None else spaces.flatten_many(rows) for rows in (episode.actions, episode.probabilities)
    )
    if probabilities is not None and not batch.are_probabilities(probabilities).all():
        raise ValueError(f"episode {number}: probabilities are negative or do not sum to 1. Pass no logits")
    rewards = None if episode.rewards is None else np.asarray(episode.rewards, np.float32).ravel()
    columns = {
        name: np.asarray(episode.columns[name], np.float32).ravel() for name in batch.check_columns(episode.columns)
    }
    return Segment(str(number), 0, states, actions, probabilities, rewards, columns, episode.end)
