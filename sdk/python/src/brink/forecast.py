"""A forecast's file, which gives risks and explanations with no server.

The file's graph does the arithmetic. This module feeds it, and puts names to its outputs.
"""

import functools
import json
import math
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink import modelfile
from brink.batch import Floats
from brink.explanation import Explanation, Explanations, Verdict
from brink.names import Names

_KIND, _VERSION = "forecast", 1
_BLOCK_STATES, _BLOCK_VALUES = 128, 1 << 22  # that go through the graph together, so that memory stays small
_FLOAT32 = np.dtype(np.float32)
_LISTED_FEATURES = 5  # actionable ones, and as many others

# The outputs that have rows at each value of the input "detail".
_RISKS = ["risk", "novelty"]
_CURVES = [*_RISKS, "risk_by_horizon"]
_EVIDENCE = ["direction", "direction_by_cause", "features", "similar", "similar_distance"]
_OUTPUTS = [_RISKS, _CURVES, [*_CURVES, "risk_by_cause", "doubt", "matches_rule", *_EVIDENCE]]

Outputs = dict[str, NDArray[Any]]


class Forecast:
    """What `brink fit` writes, or `model.forecast()` fetches. Threads may share it, and it survives a fork or a pickle.

    A forecast with `history` also sees the states before the one that it is asked about. Pass those as `history=`,
    oldest first, or pass an episode's states with `consecutive=True`. Otherwise it takes a state to have stood still.
    """

    def __init__(self, data: bytes) -> None:
        """Open the bytes of a file. One that is damaged, of another kind or of a newer version raises ValueError."""
        self._data = bytes(data)
        self._metadata = modelfile.metadata(self._data, _KIND, _VERSION)
        try:
            info, settings, outputs = (json.loads(self._metadata[key]) for key in ("forecast", "settings", "outputs"))
            self.info: Mapping[str, Any] = info  # what `brink fit --json` prints
            self.settings: Mapping[str, Any] = settings
            self.id: str = info["id"]
            self.features: list[str] = settings["features"]  # as they are logged; a direction adds the derived ones
            self.causes: list[str] = info["causes"]
            self.horizon: int = info["horizon"]
            self.horizons: list[int] = info["horizons"]
            self.history: int = info["history"]
            self.threshold: float = info["alerting"]["threshold"]  # for the settings' false-alarm rate
            self.scores: Mapping[str, float] | None = info["scores"]  # on held-out episodes
            self._high, self._raised, self._cause_columns = outputs["high"], outputs["raised"], outputs["causes"]
            self._doubted, self._named_groups = outputs["doubted"], outputs["groups"] or []
        except (KeyError, TypeError, ValueError) as error:
            raise modelfile.damaged(_KIND, "its metadata cannot be read") from error
        self._names = Names(self.features)
        self._shape = (len(self.features),)
        self._session = modelfile.open_session(self._data, _KIND)
        narrowed = modelfile.narrowed(self._data, constants=["detail"], required=["history"])
        inputs = {"state": (1, *self._shape)} | ({"history": (1, self.history, *self._shape)} if self.history else {})
        single = modelfile.open_session(narrowed, _KIND, n=1, n_or_1=1, steps=self.history)
        self._single = modelfile.Bound(single, inputs, dict.fromkeys(_RISKS, (1,)))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Forecast":
        return modelfile.load(path, cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self._data)

    def __bytes__(self) -> bytes:
        return self._data

    def __reduce__(self) -> tuple[type["Forecast"], tuple[bytes]]:
        return type(self), (self._data,)

    def __deepcopy__(self, _: object) -> "Forecast":
        return self

    def __repr__(self) -> str:
        return f"<Forecast {self.id}: {len(self.features)} features, horizon {self.horizon}>"

    def risk(self, states: Any, horizon: int | None = None, *, history: Any = None, consecutive: bool = False) -> Any:
        """Return the chance of a failure within `horizon` steps: a float for one observation, an array for a batch.

        The default is the model's horizon. Between two of `horizons`, risk is interpolated linearly.
        """
        is_vector = type(states) is np.ndarray and states.ndim == 1 and states.dtype.kind == "f"
        rows = np.asarray(states, _FLOAT32) if is_vector else self._names.one_or_many(states)
        horizon = self.horizon if horizon is None else operator.index(horizon)
        is_plain = rows.shape == self._shape and horizon == self.horizon and history is None
        if is_plain and not math.isnan(risk := self._single.run(rows.tobytes() * (1 + self.history))[0]):
            return risk
        if not 1 <= horizon <= self.horizons[-1]:
            raise ValueError(
                f"the horizon must be between 1 and {self.horizons[-1]}, not {horizon}; "
                "fit with a longer horizon to see further"
            )
        blocks = self._evaluate(rows, history, consecutive, detail=int(horizon != self.horizon))
        risks = np.concatenate([np.empty(0), *(self._risks_within(outputs, horizon) for outputs in blocks)])
        return float(risks[0]) if rows.ndim == 1 else risks

    def explain(self, states: Any, *, history: Any = None, consecutive: bool = False) -> Any:
        """Return the Explanation of one observation, or the Explanations of a batch of them."""
        rows = self._names.one_or_many(states)
        items = [
            Explanation.parse(
                self._answer({name: values[i] for name, values in outputs.items()}), self.info["features"]
            )
            for outputs in self._evaluate(rows, history, consecutive, detail=2)
            for i in range(len(outputs["risk"]))
        ]
        return items[0] if rows.ndim == 1 else Explanations(items, self.info["features"])

    def score(self, state: bytes, past: bytes) -> tuple[float, Verdict]:
        """Return a state's risk and verdict, in the quickest way. The risk is NaN unless all is finite.

        The state is what `pack` returns, and its past is exactly `history` of those, joined.
        """
        risk, novelty = self._single.run(state + past)
        if risk < self._doubted and novelty <= 1:  # as at most steps
            return risk, "low"
        return risk, self._verdict(risk, novelty, lambda: self._doubt(state, past))

    def score_many(self, states: Sequence[bytes], pasts: Sequence[bytes]) -> list[tuple[float, Verdict]]:
        risks, novelties = self._session.run(_RISKS, self._feed(states, pasts))
        return [
            (risk, self._verdict(risk, novelty, functools.partial(self._doubt, state, past)))
            for risk, novelty, state, past in zip(risks.tolist(), novelties.tolist(), states, pasts, strict=True)
        ]

    def _feed(self, states: Sequence[bytes], pasts: Sequence[bytes]) -> Outputs:
        feed = {"state": self.unpack(b"".join(states))}
        if self.history:
            feed["history"] = self.unpack(b"".join(pasts)).reshape(len(states), self.history, -1)
        return feed

    def _doubt(self, state: bytes, past: bytes) -> float:
        [doubts] = self._session.run(["doubt"], self._feed([state], [past]) | {"detail": np.array(1, np.int64)})
        return float(doubts[0])

    def pack(self, observation: Any) -> bytes:
        """Return one observation's float32 values, in the order of `features`."""
        if type(observation) is np.ndarray and observation.dtype is _FLOAT32 and observation.shape == self._shape:
            return observation.tobytes()
        row = self._names.row(observation)
        self._check_width(row)
        return row.tobytes()

    def unpack(self, states: bytes) -> Floats:
        """Return packed states as a matrix."""
        return np.frombuffer(states, np.float32).reshape(-1, len(self.features))

    def _check_width(self, rows: Floats) -> None:
        if rows.shape[-1] != len(self.features):
            raise ValueError(f"a state has {rows.shape[-1]} values, but the forecast has {len(self.features)} features")

    def _evaluate(self, rows: Floats, history: Any, consecutive: bool, detail: int) -> Iterator[Outputs]:
        """Yield the graph's outputs for one state or a matrix of them, a block at a time."""
        if rows.ndim == 2 and not len(rows):
            return
        self._check_width(rows)
        pasts = self._pasts(history, rows.ndim == 1 or consecutive, len(rows)) if history is not None else None
        rows, first = np.atleast_2d(rows), 0
        if consecutive and pasts is not None:
            rows, first = np.concatenate([pasts[0], rows]), pasts.shape[1]
        size = max(1, min(_BLOCK_STATES, _BLOCK_VALUES // (rows.shape[1] * (self.history + 1))))
        for at in range(first, len(rows), size):
            feed: Outputs = {"state": rows[at : at + size], "detail": np.array(detail, np.int64)}
            if self.history and consecutive:
                steps = np.arange(at, at + len(feed["state"]))[:, None] + np.arange(-self.history, 0)
                feed["history"] = rows[np.maximum(steps, 0)]
            elif self.history and pasts is not None:
                feed["history"] = pasts[at : at + size]
            outputs = dict(zip(_OUTPUTS[detail], self._session.run(_OUTPUTS[detail], feed), strict=True))
            if len(faults := np.flatnonzero(np.isnan(outputs["risk"]))):
                raise self._not_finite(rows[at + faults[0]], at - first + faults[0])
            yield outputs

    def _pasts(self, history: Any, of_one: bool, count: int) -> Floats:
        """Return the last states of one history, or of one for each state, as (histories, steps, features)."""
        empty = np.empty((0, len(self.features)), np.float32)
        pasts = [self._names.rows(own) if len(own) else empty for own in ([history] if of_one else history)]
        if not of_one and (len(pasts) != count or len({len(past) for past in pasts}) > 1):
            raise ValueError(f"history needs as many earlier states for each of the {count} states of the batch")
        self._check_width(stacked := np.stack(pasts))
        return stacked[:, max(stacked.shape[1] - self.history, 0) :]

    def _not_finite(self, row: Floats, index: int) -> ValueError:
        if len(faults := np.flatnonzero(~np.isfinite(row))):
            return ValueError(f"value {faults[0]} of state {index} ({self.features[faults[0]]!r}) is NaN or infinite")
        parts = ["a derived feature"] * bool(self.settings.get("derived")) + ["the history"] * bool(self.history)
        return ValueError(f"{' or '.join(parts)} of state {index} is NaN or infinite")

    def _risks_within(self, outputs: Outputs, horizon: int) -> NDArray[np.float64]:
        if horizon == self.horizon:
            return outputs["risk"].astype(float)
        curves = outputs["risk_by_horizon"].astype(float)
        after = int(np.searchsorted(self.horizons, horizon))
        if self.horizons[after] == horizon:  # which holds for the first, at 1 step
            return curves[:, after]
        short = (self.horizons[after] - horizon) / (self.horizons[after] - self.horizons[after - 1])
        risks: NDArray[np.float64] = curves[:, after] - short * (curves[:, after] - curves[:, after - 1])
        return risks

    def _verdict(self, risk: float, novelty: float, doubt: Callable[[], float]) -> Verdict:
        """The doubt costs another run of the graph, so it is asked for only where it decides."""
        if risk >= self._high:
            return "high"
        if novelty > 1:
            return "unfamiliar"
        if risk >= self._raised or (risk >= self._doubted and risk + 2 * doubt() >= self._raised):
            return "raised"
        return "low"

    def _answer(self, outputs: Outputs) -> dict[str, Any]:
        """Return one state's outputs in the form of the server's answer."""
        risk, novelty, doubt = (float(outputs[name]) for name in ("risk", "novelty", "doubt"))
        by_cause = zip(self._cause_columns, outputs["risk_by_cause"].tolist(), strict=True)
        curve = zip(self.horizons, outputs["risk_by_horizon"].tolist(), strict=True)
        similar = zip(outputs["similar"].tolist(), outputs["similar_distance"].tolist(), strict=True)
        answer = {
            "risk": risk,
            "verdict": self._verdict(risk, novelty, lambda: doubt),
            "risk_by_horizon": [{"horizon": horizon, "risk": value} for horizon, value in curve],
            "risk_by_cause": {cause: value for cause, value in by_cause if value or cause in self.causes},
            "doubt": None if math.isnan(doubt) else doubt,
            "novelty": novelty,
            "familiar": novelty <= 1,
            "similar_failures": [self._examples[i] | {"distance": far} for i, far in similar if far < math.inf],
            "forecast": self.id,
            "version": self.info["position"],
        }
        if novelty > 1 and not outputs["matches_rule"]:
            answer["warning"] = "the log holds nothing like this state, so its risk is a guess"
        return answer | self._about_direction(outputs)

    def _about_direction(self, outputs: Outputs) -> dict[str, Any]:
        direction, features = outputs["direction"], self.info["features"]
        if math.isnan(direction[0]):
            depth = self.settings["depth"]
            return {"direction": None, "reason": f"no logged failure is within {depth} step{'s' * (depth > 1)}"}
        parts: dict[str, Any] = {"direction": None}
        if len(self.causes) > 1:
            each = zip(self.causes, outputs["direction_by_cause"], strict=True)
            parts["direction_by_cause"] = {cause: own.tolist() if own.any() else None for cause, own in each}
        if not direction.any():
            return parts | {"reason": "no small change of one feature lowers the risk"}
        order = np.argsort(-abs(direction), kind="stable")[: np.count_nonzero(direction)]
        parts["direction"] = direction.tolist()
        parts["top_features"] = [
            {
                "name": features[j],
                "weight": float(direction[j]),
                "value": float(outputs["features"][j]),
                "actionable": actionable,
                "change_to_halve_risk": None,
            }
            for actionable in (True, False)
            for j in order[self._actionable[order] == actionable][:_LISTED_FEATURES]
        ]
        if self._groups:
            squares = np.square(direction, dtype=float)
            sums = sorted(((name, float(squares[own].sum())) for name, own in self._groups), key=lambda pair: -pair[1])
            whole = float(squares.sum())
            parts["groups"] = [{"name": name, "weight": math.sqrt(own), "share": own / whole} for name, own in sums]
        return parts

    @functools.cached_property
    def _examples(self) -> list[dict[str, Any]]:
        return list(json.loads(self._metadata["examples"]))

    @functools.cached_property
    def _actionable(self) -> NDArray[np.bool_]:
        return self._marks(self.settings.get("actionable", []))

    @functools.cached_property
    def _groups(self) -> list[tuple[str, NDArray[np.bool_]]]:
        return [(group["name"], self._marks(group["features"])) for group in self._named_groups]

    def _marks(self, names: Sequence[str]) -> NDArray[np.bool_]:
        chosen = set(names)
        return np.array([name in chosen for name in self.info["features"]])
