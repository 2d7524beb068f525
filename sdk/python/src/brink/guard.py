"""A guard's file, which steers a policy's actions away from failure, in the process.

    guard, report = brink.Guard.load("guard.onnx").trial(make_env, policy, fatal=fell)
    action = guard.apply(observation, action)

The file's graph does the arithmetic. This module feeds it, and puts words to its outputs.
"""

import base64
import dataclasses
import functools
import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink import modelfile, trial
from brink.batch import Floats
from brink.filter import Filter
from brink.forecast import Forecast
from brink.judge import Fatal
from brink.names import Names, carries_names, nested_like, numbers
from brink.trial import Setting, Trial

_KIND, _VERSION = "guard", 1
_SETTING = ("shift", "danger", "gate")
_DETAILS = ["familiar", "next_danger", "push", "next_states", "shares", "usual_action"]
_BLOCK_ROWS = 256  # that go through the networks together, so that memory stays small
_KEPT_VARIANTS = 8

Array = NDArray[Any]


class Untried(RuntimeError):
    """A guard without a setting was asked to act."""


@dataclasses.dataclass(frozen=True)
class Change:
    """What a guard did in one state. The figures are None where the log holds nothing like it.

    The risks are those of the two actions within the forecast's horizon; a discrete model gives none. The dangers are
    the chances of a failure that the guard lowers, and look further ahead.
    """

    proposed: Floats
    action: Floats
    risk_before: float | None
    risk_after: float | None
    danger_before: float | None
    danger_after: float | None
    familiar: bool
    words: str

    @property
    def change(self) -> Floats:
        return self.action - self.proposed

    def __str__(self) -> str:
        if not (self.familiar and self.change.any()):
            return self.words
        risks = "" if self.risk_before is None else f"risk {self.risk_before:.1%} to {self.risk_after:.1%}, "
        return f"{self.words} ({risks}danger {self.danger_before:.1%} to {self.danger_after:.1%})"


class Guard:
    """What `brink guard` writes, or `model.guard()` fetches. Threads may share it, and it survives a fork or a pickle.

    `limits` keeps continuous actions within convex limits too. They are not part of the file.
    """

    def __init__(self, data: bytes, limits: Filter | None = None) -> None:
        """Open the bytes of a file. One that is damaged, of another kind or of a newer version raises ValueError."""
        self._data, self.limits = bytes(data), limits
        self._metadata = modelfile.metadata(self._data, _KIND, _VERSION)
        try:
            info, actions, self._inputs = (json.loads(self._metadata[key]) for key in ("guard", "dynamics", "inputs"))
            self.info: Mapping[str, Any] = info  # what `brink guard --json` prints
            self.id: str = info["id"]
            self.features: list[str] = info["features"]
            self.action_names: list[str] = info["action_names"]
            self.discrete: bool = info["discrete"]
            self.low, self.high = (np.array(info[bound], np.float32) for bound in ("low", "high"))
            self._clips = (
                np.where(actions["clips_low"], self.low, -np.inf),
                np.where(actions["clips_high"], self.high, np.inf),
            )
            self._choices = max(len(actions["choices"] or ()), 1)
            shift, danger, gate = map(modelfile.defaults(self._data, _SETTING).__getitem__, _SETTING)
            chosen = Setting(float(f"{shift:.7g}"), self._inputs["dangers"][danger], self._inputs["gates"][gate])
            self.setting: Setting | None = chosen if shift else None
            # The trial that chose the setting, if one did.
            self.report = Trial.parse(json.loads(self._metadata["trial"])) if "trial" in self._metadata else None
        except (LookupError, TypeError, ValueError) as error:
            raise modelfile.damaged(_KIND, "its metadata cannot be read") from error
        if limits is not None:
            if self.discrete:
                raise ValueError("limits are for continuous actions, and this guard's are discrete")
            limits.apply(self.low)  # which raises if they are for actions of another size
        half = self.high / 2 - self.low / 2
        self._gain = np.divide(1, half, np.zeros_like(half), where=half > 0)
        self._names, self._actions = Names(self.features), Names(self.action_names, plain_tuples=True)
        self._shapes = (len(self.features),), self.low.shape
        self._variants: dict[Setting, Guard] = {}

    @classmethod
    def load(cls, path: str | os.PathLike[str], limits: Filter | None = None) -> "Guard":
        return modelfile.load(path, lambda data: cls(data, limits))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file, with the setting as its inputs' defaults, and with the trial's result."""
        Path(path).write_bytes(self._data)

    def __bytes__(self) -> bytes:
        return self._data

    def __reduce__(self) -> tuple[type["Guard"], tuple[bytes, Filter | None]]:
        return type(self), (self._data, self.limits)

    def __deepcopy__(self, _: object) -> "Guard":
        return self

    def __repr__(self) -> str:
        status = "tried" if self.tried else "untried"
        return f"<Guard {self.id}: {status}, {self.setting or 'with no setting'}>"

    @property
    def tried(self) -> bool:
        return self.report is not None

    @functools.cached_property
    def forecast(self) -> Forecast:
        """The forecast that says which states are familiar, and gives the risks of `explain`."""
        return Forecast(base64.b64decode(self._metadata["forecast_file"]))

    def with_setting(self, shift: float, danger: str = "medium", gate: str = "risk") -> "Guard":
        """Return the guard with a setting that no trial vouches for."""
        return self._rewritten(Setting(shift, danger, gate), None)

    def _rewritten(self, setting: Setting, report: Trial | None) -> "Guard":
        if not 1e-6 <= setting.shift <= 1:
            raise ValueError(f"the shift must be above 0 and at most 1, not {setting.shift!r}")
        scalars: dict[str, float] = {"shift": float(setting.shift)}
        for name, value in (("danger", setting.danger), ("gate", setting.gate)):
            if value not in (known := self._inputs[f"{name}s"]):
                raise ValueError(f"the {name} must be one of {known}, not {value!r:.40}")
            scalars[name] = known.index(value)
        entry = json.dumps(dataclasses.asdict(report)) if report else None
        return Guard(modelfile.rewritten(self._data, scalars, {"trial": entry}), self.limits)

    def trial(
        self,
        make_env: Callable[[], Any],
        policy: Callable[[Any], Any],
        *,
        fatal: Fatal,
        episodes: int = 200,
        seed: int = 0,
        state: Callable[[Any], Any] | None = None,
        max_steps: int = 10_000,
        keep_return: bool = True,
    ) -> "tuple[Guard | None, Trial]":
        """Choose a setting on some seeds, and measure it on `episodes` others, each played with and without the guard.

        Return the tried guard (None unless it fails clearly less) and the report. With `keep_return`, its return must
        not be clearly lower. In all this plays about six times `episodes`. `state` is as for a recorder. An episode
        that reaches `max_steps` is truncated. A policy with a `reset` method has it called before each episode.
        """
        act = functools.cache(lambda setting: self._rewritten(setting, None).apply)
        candidates = trial.candidates(self._inputs["dangers"], self._inputs["gates"])
        with trial.Player(make_env(), policy, fatal, state, max_steps, act) as player:
            report = trial.run(player, candidates, episodes, seed, keep_return)
        return self._rewritten(report.setting, report) if report.helps else None, report

    def apply(self, observation: Any, action: Any, **setting: Any) -> Any:
        """Return the guarded action, in the form of the given one, for one observation or a batch of them.

        An untried guard raises Untried, unless it has been given a setting, here or by `with_setting`.
        """
        if setting or self.setting is None:
            return self._variant(setting).apply(observation, action)
        is_plain = type(observation) is type(action) is np.ndarray and (observation.shape, action.shape) == self._shapes
        if is_plain and self.limits is None and observation.dtype.kind == action.dtype.kind == "f":
            # This comes at every step of a control loop, so it calls NumPy as little as it can.
            row = observation.astype(np.float32, copy=False).tobytes() + action.astype(np.float32, copy=False).tobytes()
            values = memoryview(row).cast("f").tolist()
            if math.isfinite(sum(values)):
                guarded = self._single.run(row)
                return action.copy() if guarded == values[len(observation) :] else np.array(guarded, action.dtype)
        states, actions, is_one = self._rows(observation, action)
        return self._like(action, actions, self._guarded(states, actions), is_one)

    def explain(self, observation: Any, action: Any, **setting: Any) -> Any:
        """Return the Change that `apply` makes, or a list of them for a batch."""
        if setting or self.setting is None:
            return self._variant(setting).explain(observation, action)
        states, actions, is_one = self._rows(observation, action)
        guarded = self._guarded(states, actions)
        before, after = self.details(states, actions), self.details(states, guarded)
        ahead = np.concatenate(
            [before["next_states"][:, :1], after["next_states"][:, :1], before["next_states"][:, 1:]], 1
        )
        history = np.repeat(states, ahead.shape[1], axis=0)[:, None] if self.forecast.history else None
        risks = self.forecast.risk(ahead.reshape(-1, len(self.features)), history=history).reshape(ahead.shape[:2])
        own, baselines = self.forecast.risk(states), (risks[:, 2:] * before["shares"]).sum(axis=1)
        changes = []
        for i, familiar in enumerate(before["familiar"][:, 0].tolist()):
            figures: list[Any] = [_anchor(own[i], risk, baselines[i]) for risk in risks[i, :2]]
            figures += [float(outputs["next_danger"][i, 0]) for outputs in (before, after)]
            words = self._words(actions[i], guarded[i], familiar, figures[2])
            if self.forecast.info["kind"] == "chain":  # which knows nothing of a mean next state
                figures[:2] = None, None
            risk_before, risk_after, danger_before, danger_after = figures if familiar else [None] * 4
            proposed = actions[i].copy()
            changes.append(
                Change(proposed, guarded[i], risk_before, risk_after, danger_before, danger_after, familiar, words)
            )
        return changes[0] if is_one else changes

    def details(self, states: Floats, actions: Floats) -> dict[str, Array]:
        """Return the graph's further outputs for a matrix of states and one of actions. See pkg/guard/README.md."""
        return dict(zip(_DETAILS, self._run(self._whole, _DETAILS, states, actions, detail=np.array(1)), strict=True))

    def _variant(self, changes: Mapping[str, Any]) -> "Guard":
        if self.setting is None and "shift" not in changes:
            raise Untried(
                "this guard is untried, and a wrong setting does harm. Call guard.trial(make_env, policy, fatal=...), "
                "or give a setting yourself, as in guard.with_setting(shift=0.05)"
            )
        setting = dataclasses.replace(self.setting or Setting(0), **changes)
        if (variant := self._variants.get(setting)) is None:
            if len(self._variants) >= _KEPT_VARIANTS:
                self._variants.clear()
            variant = self._variants[setting] = self._rewritten(setting, None)
        return variant

    @functools.cached_property
    def _whole(self) -> Any:
        return modelfile.open_session(modelfile.narrowed(self._data, _SETTING), _KIND)

    @functools.cached_property
    def _single(self) -> modelfile.Bound:
        session = modelfile.open_session(modelfile.narrowed(self._data, [*_SETTING, "detail"]), _KIND, n=1)
        state, action = ((1, *shape) for shape in self._shapes)
        return modelfile.Bound(session, {"state": state, "action": action}, {"guarded_action": action})

    def _run(self, session: Any, outputs: list[str], states: Floats, actions: Floats, **more: Array) -> list[Array]:
        size = max(_BLOCK_ROWS // self._choices, 1)
        blocks = (slice(at, at + size) for at in range(0, len(states), size))
        results = [session.run(outputs, {"state": states[rows], "action": actions[rows]} | more) for rows in blocks]
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def _rows(self, observation: Any, action: Any) -> tuple[Floats, Floats, bool]:
        """Return both as checked matrices, and whether they were one of each."""
        states = self._names.one_or_many(observation)
        is_one, states = states.ndim == 1, np.atleast_2d(states)
        actions = self._actions.row(action) if is_one else self._actions.rows(action)
        if states.shape[1] != len(self.features):
            raise ValueError(f"a state has {states.shape[1]} values, but the guard has {len(self.features)} features")
        if (
            not len(states)
            or actions.size != len(states) * len(self.low)
            or not (is_one or len(actions) == len(states))
        ):
            raise ValueError(
                f"the guard needs an action of {len(self.low)} value(s) for each of {len(states)} state(s), "
                f"and got the shape {actions.shape}"
            )
        actions = actions.reshape(len(states), -1)
        for what, rows in (("state", states), ("action", actions)):
            if not np.isfinite(rows).all():
                raise ValueError(
                    "value {2} of {0} {1} is NaN or infinite".format(what, *np.argwhere(~np.isfinite(rows))[0])
                )
        return states, actions, is_one

    def _guarded(self, states: Floats, actions: Floats) -> Floats:
        if self.limits is not None:
            actions = np.array([self.limits.apply(action) for action in actions.clip(*self._clips).astype(np.float32)])
        if len(states) == 1:
            guarded = np.array([self._single.run(states.tobytes() + actions.tobytes())], np.float32)
        else:
            [guarded] = self._run(self._whole, ["guarded_action"], states, actions)
        if self.limits is not None:
            for i in np.flatnonzero((guarded != actions).any(axis=1)):
                guarded[i] = self._within(self.limits, actions[i], guarded[i])
        return guarded

    def _within(self, limits: Filter, start: Floats, moved: Floats) -> Any:
        """The limits draw an action towards their anchor, which may be a longer way than the shift allows, or lead
        past a bound. All points between two feasible actions are feasible.
        """
        assert self.setting is not None
        change = limits.apply(moved) - start
        held = (start + change).clip(np.minimum(start, self.low), np.maximum(start, self.high)) - start
        kept = np.divide(held, change, np.ones_like(change), where=change != 0).min()
        size = math.sqrt(np.square(change * self._gain, dtype=float).mean())
        return limits.apply(start + np.float32(min(1, kept, self.setting.shift / size if size else 1)) * change)

    def _like(self, given: Any, actions: Floats, guarded: Floats, is_one: bool) -> Any:
        """Return guarded actions in the form of the given ones. A value that is left alone keeps all its digits."""
        if carries_names(given):
            if not is_one:
                raise TypeError("pass a batch of actions as an array, in the order of action_names")
            return nested_like(given, guarded[0], self._actions)
        if hasattr(given, "new_tensor"):  # torch
            return given.new_tensor(self._like(numbers(given, np.float64), actions, guarded, is_one))
        own = np.asarray(given)
        dtype = own.dtype if self.discrete or own.dtype.kind == "f" else np.float32
        result = np.where((guarded == actions).reshape(own.shape), own, guarded.reshape(own.shape)).astype(dtype)
        return result if isinstance(given, np.ndarray) or own.ndim else result.item()

    def _words(self, proposed: Floats, action: Floats, familiar: bool, danger: float) -> str:
        """Name the values that changed most: up to three, each by at least half as much as the first."""
        if not len(changed := np.flatnonzero(action != proposed)):
            known = "the state is safe" if danger <= self._inputs["safe"] else "no action is clearly safer"
            return f"left alone: {known if familiar else 'the log holds nothing like this'}"
        if self.discrete:
            return ", ".join(f"{self.action_names[j]} {action[j]:g} in place of {proposed[j]:g}" for j in changed)
        sizes = abs(action - proposed) * self._gain
        largest = [j for j in sorted(changed, key=lambda j: -sizes[j])[:3] if 2 * sizes[j] >= sizes.max()]
        return ", ".join(f"{'more' if action[j] > proposed[j] else 'less'} {self.action_names[j]}" for j in largest)


def _anchor(own: float, ahead: float, baseline: float) -> float:
    """Return the state's own risk, plus what an action adds to the risk ahead, as `brink actions` does."""
    if max(ahead, own) < baseline:
        return float(own * ahead / baseline)
    if min(ahead, own) > baseline:
        return float(1 - (1 - own) * (1 - ahead) / (1 - baseline))
    return float(own + (ahead - baseline))
