"""The real binary, as the experiments run it."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from logs import TRUNCATED, Array, Log

import brink

BRINK = os.environ.get("BRINK_BIN", "brink")

Report = dict[str, Any]


def report_of(command: str, *arguments: object) -> Report:
    """Run `brink COMMAND --json ARGUMENTS`, and return what it printed."""
    return dict(json.loads(subprocess.check_output([BRINK, command, "--json", *map(str, arguments)])))


def steps(folder: Path) -> Iterator[Report]:
    """The explanations that `brink analyze --out FOLDER` wrote."""
    with (folder / "steps.jsonl").open() as lines:
        yield from map(json.loads, lines)


def explain(log: Log, states: Array, *flags: str) -> list[Report]:
    """Build a model from a log, and explain each state."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # One episode visits them all, and repeats the last so that even a single state makes a step.
        asked = Log(np.vstack([states, states[-1:]]), np.array([len(states)]), np.array([TRUNCATED]))
        learned = log.states_only().write(folder / "learned.npz")
        report_of("analyze", learned, "--episodes", asked.write(folder / "asked.npz"), "--out", folder, *flags)
        return list(steps(folder))[:-1]


def fit(log: Log, *flags: object) -> brink.Forecast:
    """The forecast that `brink fit` writes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        report_of("fit", log.states_only().write(folder / "log.npz"), "--out", folder / "forecast.onnx", *flags)
        return brink.Forecast.load(folder / "forecast.onnx")


def forecast_directions(forecast: brink.Forecast, states: Array) -> Array:
    """A forecast's direction at each state. It is zero where there is none."""
    return np.array(
        [np.zeros(states.shape[1]) if e.direction is None else e.direction for e in forecast.explain(states)]
    )


def directions(log: Log, states: Array, *flags: str) -> Array:
    """The direction of risk at each state. It is zero where there is none."""
    return np.array([e["direction"] or np.zeros(states.shape[1]) for e in explain(log, states, *flags)])
