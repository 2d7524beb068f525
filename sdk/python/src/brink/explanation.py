"""The answers about states, from a server or from a forecast's file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from brink import chart

Verdict = Literal["low", "raised", "high", "unfamiliar", "unknown"]

# These come from a server's graph, and are None in the answer of a file.
_OF_THE_NODE = ("node", "distance", "familiar_within", "risky", "hops_to_risk", "graded_risk", "path_to_risk")
GRAPH_FIELDS = frozenset((*_OF_THE_NODE, "reachable", "generation"))


@dataclass(frozen=True, eq=False)
class Explanation:
    """How close one state is to failure, and why. `raw` is the whole answer, as JSON values."""

    verdict: Verdict
    risk: float | None  # of a failure within the horizon; None where the model cannot tell
    warning: str | None  # why the risk is missing or only a guess
    familiar: bool
    risk_by_cause: dict[str, float]  # they add up to `risk`
    doubt: float | None  # the deviation of the members' risks; None for a discrete model, or where a risky rule matches
    risk_by_horizon: dict[int, float] = field(repr=False)  # by the number of steps ahead
    novelty: float = field(repr=False)  # at most 1 for a familiar state
    forecast: str | None = field(repr=False)  # the id of the one that answered
    direction: NDArray[np.float64] | None = field(repr=False)  # a weight for each of `features`; else see `reason`
    direction_by_cause: dict[str, NDArray[np.float64] | None] = field(repr=False)  # where there are several causes
    objective: str = field(repr=False)  # what the direction raises
    reason: str | None = field(repr=False)
    features: Sequence[str] = field(repr=False)
    top_features: list[dict[str, Any]] = field(repr=False)
    groups: list[dict[str, Any]] = field(repr=False)  # the `name`, `weight` and `share` of each, weightiest first
    similar_failures: list[dict[str, Any]] = field(repr=False)
    path_to_risk: dict[str, Any] | None = field(repr=False)
    node: int | None = field(repr=False)
    distance: float | None = field(repr=False)
    familiar_within: float | None = field(repr=False)
    risky: bool | None = field(repr=False)
    hops_to_risk: int | None = field(repr=False)
    graded_risk: float | None = field(repr=False)
    reachable: int | None = field(repr=False)  # the size of the reachable set, where the direction was sought in it
    version: int = field(repr=False)
    stale: bool = field(repr=False)  # the model is behind its log, or cut off from it
    stale_reason: str | None = field(repr=False)
    generation: int | None = field(repr=False)  # within which `node` holds; None in an alert
    raw: Mapping[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, raw: Mapping[str, Any], features: Sequence[str], objective: str = "risk") -> "Explanation":
        values: dict[str, Any] = {entry.name: raw.get(entry.name) for entry in fields(cls)}
        values["risk"] = None if raw["risk"] is None else float(raw["risk"])
        values["direction"] = _array(raw["direction"])
        values["direction_by_cause"] = {name: _array(own) for name, own in raw.get("direction_by_cause", {}).items()}
        values["risk_by_horizon"] = {point["horizon"]: float(point["risk"]) for point in raw.get("risk_by_horizon", [])}
        values["risk_by_cause"] = {name: float(risk) for name, risk in raw.get("risk_by_cause", {}).items()}
        values.update({name: raw.get(name) or [] for name in ("top_features", "groups", "similar_failures")})
        values.update(features=features, objective=objective, stale=bool(raw.get("stale")), raw=raw)
        return cls(**values)

    @property
    def cautious_risk(self) -> float:
        """The risk, or infinity where it is unknown or a reassuring guess, so that no threshold reads it as safe."""
        return math.inf if self.risk is None or self.verdict == "unfamiliar" else self.risk

    def _repr_html_(self) -> str:
        return chart.explanation_html(self)


def _array(weights: Sequence[float] | None) -> NDArray[np.float64] | None:
    return None if weights is None else np.array(weights, float)


class Explanations(Sequence[Explanation]):
    """The explanations of many states, with their main fields as arrays."""

    def __init__(self, items: Sequence[Explanation], features: Sequence[str]) -> None:
        self._items = items
        self.features = features

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> Explanation: ...
    @overload
    def __getitem__(self, index: slice) -> "Explanations": ...
    def __getitem__(self, index: int | slice) -> "Explanation | Explanations":
        return Explanations(self._items[index], self.features) if isinstance(index, slice) else self._items[index]

    @property
    def risk(self) -> NDArray[np.float64]:
        """Infinity where the risk is unknown. NaN would pass a test such as `not risk > 0.5`."""
        return np.array([math.inf if item.risk is None else item.risk for item in self], float)

    @property
    def cautious_risk(self) -> NDArray[np.float64]:
        return np.array([item.cautious_risk for item in self], float)

    @property
    def verdict(self) -> NDArray[np.str_]:
        return np.array([item.verdict for item in self], str)

    @property
    def familiar(self) -> NDArray[np.bool_]:
        return np.array([item.familiar for item in self], bool)

    @property
    def novelty(self) -> NDArray[np.float64]:
        return np.array([item.novelty for item in self], float)

    @property
    def doubt(self) -> NDArray[np.float64]:
        """NaN where there is none."""
        return np.array([item.doubt for item in self], float)

    @property
    def direction(self) -> NDArray[np.float64]:
        """A row for each state, which is NaN where there is no direction."""
        rows = np.full((len(self), len(self.features)), np.nan)
        for row, item in zip(rows, self, strict=True):
            if item.direction is not None:
                row[:] = item.direction
        return rows

    def __repr__(self) -> str:
        verdicts, counts = np.unique(self.verdict, return_counts=True)
        return f"<{len(self)} explanations: {', '.join(map('{} {}'.format, counts, verdicts))}>"

    def _repr_html_(self) -> str:
        return chart.explanations_html(self)
