"""Keep continuous actions within convex limits, by moving them towards a safe anchor. It needs only NumPy.

safe = brink.Filter(anchor=[0, 0], low=-1, high=1, linear=[([1, 1], 1.2)])
env.step(safe.apply(action))
"""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink.names import Names, carries_names, names_in, nested_like

VERSION = 1

Array = NDArray[np.float64]
Limit = Callable[[Array], Any]


class Filter:
    """Limits on an action, and an anchor that is strictly within them all. Threads may share it.

    `low` and `high` bound each value. Each of `linear` is (weights, at_most), and each of `balls` (center, radius).
    Each of `convex` is a convex function of the flattened action that is at most 0 where the action is feasible.
    Where the anchor carries names, so may the limits and the actions, and they are matched to it by name.
    """

    def __init__(
        self,
        anchor: Any,
        *,
        low: Any = -np.inf,
        high: Any = np.inf,
        linear: Iterable[tuple[Any, float]] = (),
        balls: Iterable[tuple[Any, float]] = (),
        convex: Iterable[Limit] = (),
    ) -> None:
        self._names = Names(names_in(anchor, batch=False), np.float64)
        self._anchor: Array = self._names.row(anchor).copy()
        if not (self._anchor.size and np.isfinite(self._anchor).all()):
            raise ValueError("the anchor must be a safe action, of finite numbers")
        self._low, self._high = (
            self._vector(name, np.full(self._anchor.size, bound) if _is_number(bound) else bound)
            for name, bound in (("low", low), ("high", high))
        )
        self._linear = [(self._vector(f"linear[{i}]", w), float(at_most)) for i, (w, at_most) in enumerate(linear)]
        self._balls = [(self._vector(f"balls[{i}]", center), float(radius)) for i, (center, radius) in enumerate(balls)]
        self._convex = list(convex)

        counts = {"low": self._anchor.size, "high": self._anchor.size, "linear": len(self._linear)}
        counts |= {"balls": len(self._balls), "convex": len(self._convex)}
        names = [f"{name}[{i}]" for name, count in counts.items() for i in range(count)]
        room = -self._excess(self._anchor)
        if len(tight := np.flatnonzero(~(room > 0))):
            raise ValueError(
                f"the anchor is not strictly within {names[tight[0]]}: choose a safe action with room on every side"
            )
        self._binds = np.isfinite(room)
        self._room = room[self._binds]
        if not self._binds.any():
            raise ValueError("there are no limits: give low, high, linear, balls or convex")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Filter":
        """Read the file of limits that `brink filter` takes."""
        try:
            limits = dict(json.loads(Path(path).read_bytes()))
            if (version := limits.pop("version", VERSION)) != VERSION:
                raise ValueError(f"it has format version {version!r}, and this package reads version {VERSION}")
            for name, none in (("low", -np.inf), ("high", np.inf)):
                if bounds := limits.pop(name, None):
                    limits[name] = [none if bound is None else bound for bound in bounds]
            limits["linear"] = [(limit["weights"], limit["at_most"]) for limit in limits.get("linear") or []]
            limits["balls"] = [(limit["center"], limit["radius"]) for limit in limits.get("balls") or []]
            return cls(**limits)
        except KeyError as error:
            raise ValueError(f"{os.fspath(path)}: a limit has no {error}") from error
        except (TypeError, ValueError) as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from error

    def apply(self, action: Any) -> Any:
        """Return the action if it is feasible, and otherwise a feasible point on the way from it to the anchor.

        The result has the action's shape. A float32 action gives one that is still feasible as float32.
        An action that carries names gives a dictionary.
        """
        if carries_names(action):
            return nested_like(action, self.apply(self._vector("the action", action)), self._names)
        given = np.asarray(action)
        dtype = np.float32 if given.dtype == np.float32 else np.float64
        point = self._vector("the action", given)
        if not (np.isfinite(point).all() and np.isfinite(worst := self._worst(point))):
            raise ValueError("the action, or a limit's value there, is NaN or infinite")
        if worst <= 0:
            return given.astype(dtype)
        # Rounding can leave the exact point just outside, so retreat a little, and further if that is not enough.
        for retreat in 16.0 ** np.arange(-12, 1):
            exact: Array = self._anchor + (1 - retreat) / (1 + worst) * (point - self._anchor)
            moved: NDArray[np.floating[Any]] = exact.astype(dtype)
            if self._worst(moved.astype(np.float64)) <= 0:
                return moved.reshape(given.shape)
        raise ValueError("the anchor has too little room to stay feasible in the action's precision")

    def _vector(self, name: str, values: Any) -> Array:
        vector: Array = self._names.row(values).copy()
        if vector.size != self._anchor.size:
            raise ValueError(f"{name} has {vector.size} values, and the anchor {self._anchor.size}")
        return vector

    def _excess(self, point: Array) -> Array:
        others: list[Any] = [weights @ point - at_most for weights, at_most in self._linear]
        others += [np.linalg.norm(point - center) - radius for center, radius in self._balls]
        others += [float(limit(point.copy())) for limit in self._convex]
        return np.concatenate([self._low - point, point - self._high, others])

    def _worst(self, point: Array) -> float:
        """The most by which a limit is broken, in units of its room at the anchor."""
        return float((self._excess(point)[self._binds] / self._room).max())


def _is_number(bound: Any) -> bool:
    return not carries_names(bound) and np.ndim(bound) == 0
