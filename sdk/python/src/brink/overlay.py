"""Apply what `brink repair` wrote to an agent's own policy.

overlay = brink.Overlay.load("overlay.json")
probabilities = overlay.apply(observation, probabilities)  # discrete actions
mean = overlay.apply(observation, mean, std=0.1)  # continuous actions
"""

import base64
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brink import documents
from brink.guard import Guard
from brink.names import Names

VERSION = 2  # which follows a guard's slope; version 1 has a tilt for each node

Array = NDArray[np.float64]


class Overlay:
    """A small change to a policy in the states that its log knows. It keeps no state, so threads may share it."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        """Take the parsed JSON of an overlay file. Raises ValueError if it is anything else."""
        documents.read(document, "overlay", VERSION, self._read)
        self._document = document

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Overlay":
        """Read an overlay file."""
        return documents.load(path, cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an overlay file."""
        Path(path).write_text(json.dumps(self._document) + "\n", encoding="utf-8")

    def _read(self, document: Mapping[str, Any]) -> None:
        self.features: list[str] = list(document["features"])
        self._names = Names(self.features)
        self.discrete: bool = {"discrete": True, "continuous": False}[document["kind"]]
        self.actions: int = document["actions"]
        self._guard = Guard(base64.b64decode(document["guard"])) if document["version"] == VERSION else None
        if self._guard is None:
            self._read_nodes(document)
            return
        self._factor = float(document["factor"])
        fits = (self._guard.features, len(self._guard.low)) == (self.features, self.actions)
        if self.discrete or self._guard.discrete or not (fits and 0 < self._factor <= 1):
            raise ValueError("its guard has other features or actions, or its factor is not between 0 and 1")

    def _read_nodes(self, document: Mapping[str, Any]) -> None:
        self._exponent = float(document["exponent"])
        nodes, width = document["nodes"], len(self.features)
        self._offset, self._span = (_numbers(key, document["scale"][key], width) for key in ("offset", "span"))
        self._low, self._high = (_numbers(key, document["range"][key], width) for key in ("min", "max"))
        if not (nodes and width and self.actions >= 1 and 0 < self._exponent <= 1 and self._span.min() > 0):
            raise ValueError("it needs nodes, features and actions, an exponent up to 1, and positive spans")
        centers = np.stack([_numbers("a center", node["center"], width) for node in nodes])
        self._centers = np.ascontiguousarray(centers.astype(np.float32).T, np.float64)  # by feature
        self._reach = _numbers("squared_reach", [node["squared_reach"] for node in nodes], len(nodes))
        self._tilted = np.array([node.get("tilt") is not None for node in nodes])
        self._tilts = np.zeros((len(nodes), self.actions))
        for i in np.flatnonzero(self._tilted):
            self._tilts[i] = _numbers("a tilt", nodes[i]["tilt"], self.actions)

    def apply(self, observation: Any, probabilities: ArrayLike, std: ArrayLike | None = None) -> Array:
        """Return the probabilities to draw the action from, given the agent's own.

        For continuous actions pass the agent's mean, and as `std` the standard deviation of the noise that it adds;
        this returns the mean to add that noise to. In an unfamiliar state the result is what was passed.
        With a matrix of probabilities or means, the observation is a batch, as a vector environment gives.
        """
        own = np.array(probabilities, np.float64, ndmin=1)
        if own.ndim > 2:
            raise ValueError(f"pass one row of probabilities or means, or a matrix, and not the shape {own.shape}")
        states = self._names.rows(observation) if own.ndim == 2 else self._names.row(observation)[None]
        rows = np.atleast_2d(own)
        if states.shape != (len(rows), len(self.features)):
            raise ValueError(
                f"the overlay needs {len(rows)} observation(s) of {len(self.features)} features, "
                f"and got {len(states)} of {states.shape[1]}"
            )
        if not np.isfinite(states).all():
            raise ValueError("the observation holds NaN or infinity")
        if self._guard is not None:
            noise, pushes = self._noise(rows, std), self._guard.details(states, rows.astype(np.float32))["push"]
            shifted: Array = rows + self._factor * noise * pushes
            return shifted.reshape(own.shape)
        nodes, acts = self._find(states)
        changed = self._tilt(rows, nodes, std) if self.discrete else rows + self._tilts[nodes] * self._noise(rows, std)
        return np.where(acts[:, None], changed, rows).reshape(own.shape)

    def _find(self, states: NDArray[np.float32]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Return each state's nearest node, and whether the overlay acts there."""
        inside = ((states >= self._low) & (states <= self._high)).all(axis=1)
        scaled = ((np.clip(states, self._low, self._high) - self._offset) / self._span).astype(np.float32)
        # Summed in feature order, as Go does, so that both find the same node.
        squared = np.zeros((len(states), len(self._reach)))
        for values, centers in zip(scaled.T, self._centers, strict=True):
            squared += np.square(values[:, None] - centers)
        nodes = squared.argmin(axis=1)
        return nodes, inside & self._tilted[nodes] & (squared.min(axis=1) <= self._reach[nodes])

    def _tilt(self, rows: Array, nodes: NDArray[np.intp], std: ArrayLike | None) -> Array:
        if std is not None:
            raise ValueError("this overlay is for discrete actions, which have no std")
        if rows.shape[1] < self.actions:
            raise ValueError(f"there are {rows.shape[1]} probabilities, but the overlay has {self.actions} actions")
        if not ((rows >= 0).all() and (np.abs(rows.sum(axis=1) - 1) <= 0.05).all()):
            raise ValueError("the probabilities are negative or do not sum to 1: pass one for each action, not logits")
        with np.errstate(divide="ignore"):
            logits = self._exponent * np.log(rows)
        logits[:, : self.actions] += self._tilts[nodes]
        weights: Array = np.exp(logits - logits.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def _noise(self, rows: Array, std: ArrayLike | None) -> Array:
        if std is None:
            raise ValueError("this overlay shifts a mean in units of the agent's noise: pass its deviation as std=")
        if rows.shape[1] != self.actions:
            raise ValueError(f"the mean has {rows.shape[1]} values, but the overlay's actions have {self.actions}")
        noise = np.broadcast_to(np.asarray(std, np.float64), rows.shape)
        if not (np.isfinite(rows).all() and np.isfinite(noise).all() and (noise >= 0).all()):
            raise ValueError("the mean and std must be finite, and std not negative")
        return noise


def _numbers(name: str, values: ArrayLike, size: int) -> Array:
    array = np.array(values, np.float64)
    if array.shape != (size,) or not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise ValueError(f"{name} must be {size} finite numbers")
    return array
