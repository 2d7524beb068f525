"""What the dashboard shows of a model's recorded episodes, as arrays and dictionaries."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink.batch import Floats

Get = Callable[..., Any]  # Model.get
_PAGE = 1000  # episodes
_PAUSE = 0.2  # seconds


@dataclass(frozen=True, eq=False)
class RecordedEpisode:
    """An episode as the server keeps it. Each array has a row for each state, and NaN where nothing was logged.

    An action and a reward are those of the step that leaves the state, so the final state has none.
    """

    record: Mapping[str, Any]  # its entry in `Model.episodes`
    features: list[str] = field(repr=False)  # logged, then derived
    steps: NDArray[np.int64] = field(repr=False)
    states: Floats = field(repr=False)
    actions: Floats = field(repr=False)
    proposed_actions: Floats = field(repr=False)  # before a guard changed them; no columns where none were logged
    rewards: Floats = field(repr=False)
    risk: Floats = field(repr=False)  # infinity where it is unknown, as in `Explanations`
    verdict: NDArray[np.str_] = field(repr=False)
    direction: Floats = field(repr=False)  # to two decimals; NaN where there is none


def episodes(get: Get, limit: int, **filters: str | None) -> list[dict[str, Any]]:
    found: dict[int, dict[str, Any]] = {}  # by ordinal, since new episodes push the old ones on to the next page
    for offset in range(0, limit, _PAGE):
        page = get("/views/episodes", offset=offset, limit=min(_PAGE, limit - offset), **filters)["episodes"]
        found |= {record["ordinal"]: record for record in page}
        if len(page) < _PAGE:
            break
    return list(found.values())


def episode(get: Get, ordinal: int) -> RecordedEpisode:
    """The server gives a long episode in windows, which it counts back from the end."""
    path = f"/views/episodes/{int(ordinal)}"
    windows = [get(path)]
    while (first := windows[0]["first_step"]) > windows[0]["episode"]["first_step"]:
        if (earlier := get(path, step=first - 1))["first_step"] >= first:
            break  # the log holds no more of it
        windows.insert(0, earlier)
    # A window may overlap the next, if the episode has grown in between.
    steps, rows = np.unique(np.concatenate([window["steps"] for window in windows]), return_index=True)

    def series(key: str) -> Floats:
        joined: Floats = np.concatenate([np.array(window[key], np.float32) for window in windows])[rows]
        return joined

    def table(key: str) -> Floats:
        width = max(len(window[key]) for window in windows)
        parts = [np.full((len(window["steps"]), width), np.nan, np.float32) for window in windows]
        for part, window in zip(parts, windows, strict=True):
            for column, values in enumerate(window[key]):
                part[:, column] = np.array(values, np.float32)
        joined: Floats = np.concatenate(parts)[rows]
        return joined

    return RecordedEpisode(
        record=windows[-1]["episode"],
        features=windows[-1]["features"],
        steps=steps,
        states=table("values"),
        actions=table("actions"),
        proposed_actions=table("proposed"),
        rewards=series("rewards"),
        risk=np.nan_to_num(series("risk"), nan=np.inf),
        verdict=np.concatenate([window["verdicts"] for window in windows])[rows],
        direction=table("direction"),
    )


def computed(get: Get, name: str, timeout: float, **query: Any) -> dict[str, Any]:
    """Return a view that the server computes in the background. It answers with nothing until it has one."""
    deadline = time.monotonic() + timeout
    while "answer" not in (dated := get(f"/views/{name}", **query)):
        if time.monotonic() > deadline:
            raise TimeoutError(f"after {timeout} s, the server is still at work: ask again")
        time.sleep(_PAUSE)
    return {**dated["answer"], "outdated": dated["outdated"]}
