"""Imports a Minari dataset."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from brink import spaces
from brink.importers.episodes import Episode, segments
from brink.importers.loading import Derive, Options, States, load
from brink.importers.output import Imported
from brink.judge import Fatal, Judge, Safe
from brink.names import Names
from brink.outlet import Destination
from brink.step import Step

if TYPE_CHECKING:
    from typing_extensions import Unpack


def from_minari(
    dataset: Any,
    to: Destination,
    fatal: Fatal | None = None,
    *,
    safe: Safe | None = None,
    features: Sequence[str] | None = None,
    state: Derive | None = None,
    columns: Sequence[str] = (),
    **options: Unpack[Options],
) -> Imported:
    """Import a MinariDataset, or the local one with the given id. `columns` names entries of its infos."""
    judge = Judge(fatal, safe)
    if isinstance(dataset, str):
        import minari

        dataset = minari.load_dataset(dataset)
    states = States(lambda: spaces.feature_names(dataset.observation_space), features, state, to)
    return load(lambda: segments(_episodes(dataset, judge, columns), states), to, states, judge, options)


def _episodes(dataset: Any, judge: Judge, columns: Sequence[str]) -> Iterator[Episode]:
    action_names, first_action = (
        Names(spaces.action_names(dataset.action_space)),
        spaces.first_action(dataset.action_space),
    )
    for episode in dataset.iterate_episodes():
        if not (length := len(episode.rewards)):
            continue
        infos = episode.infos or {}
        if missing := [name for name in columns if name not in infos]:
            raise ValueError(f"episode {episode.id} has no {missing[0]!r} in its infos, only {sorted(infos)}")
        last = Step(
            observation=spaces.member(episode.observations, -1),
            action=spaces.member(episode.actions, -1),
            reward=float(episode.rewards[-1]),
            terminated=bool(episode.terminations[-1]),
            truncated=bool(episode.truncations[-1]),
            info=spaces.member(infos, -1),
            known_length=length,
        )
        # Infos may begin with that of the reset.
        logged = {name: np.asarray(infos[name])[-length:] for name in columns}
        actions = action_names.rows(episode.actions) - first_action if action_names.names else None
        end, cause = judge.decide(last)
        yield Episode(episode.observations, end, actions, episode.rewards, columns=logged, cause=cause)
