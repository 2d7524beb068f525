"""Wrappers that put the current risk into `info`. They evaluate a forecast in the process, so no step waits."""

import contextlib
import copy
import itertools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from brink import normalisers, spaces
from brink.client import Model
from brink.errors import BrinkError
from brink.explanation import GRAPH_FIELDS, Explanation, Verdict
from brink.forecast import Forecast
from brink.latest import Latest
from brink.names import OtherNames
from brink.problems import Problems

_LONGEST_HISTORY = 256  # that a model may have

Entries = dict[str, Any]


class Monitor(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Adds `risk`, `risk_verdict` and `risk_explanation` to the info of each reset and step.

    `model` is a Forecast, or a model whose latest forecast is fetched in the background. The first reset waits
    `timeout` seconds for that. Until one has come, and for an unfamiliar or unusable state, `risk` is infinity.
    An observation whose names are not the forecast's raises OtherNames.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        model: Forecast | Model,
        *,
        timeout: float = 0.25,
        state: Callable[[Any], Any] | None = None,
    ) -> None:
        arguments: dict[str, Any] = {"model": model, "timeout": timeout, "state": state}
        gymnasium.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gymnasium.Wrapper.__init__(self, env)
        normalisers.check(env, "Monitor")
        self._scorer = _Scorer(model, timeout, state, 1)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._scorer.begin(0)
        return observation, info | self._scorer.score(observation)

    def step(self, action: Any) -> Any:
        results = self.env.step(action)  # Safety-Gymnasium's include a cost
        info = results[-1] | self._scorer.score(results[0])
        if results[-3] or results[-2]:  # an Autoreset beneath starts the next episode with a step
            self._scorer.begin(0)
        return *results[:-1], info


class VectorMonitor(VectorWrapper):
    """A `Monitor` for a vector environment, which evaluates all of its observations together."""

    def __init__(
        self,
        env: "VectorEnv[Any, Any, Any]",
        model: Forecast | Model,
        *,
        timeout: float = 0.25,
        state: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(env)
        normalisers.check(env, "Monitor")
        self._scorer = _Scorer(model, timeout, state, self.num_envs)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        chosen = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))  # the reset removes it
        observations, infos = self.env.reset(seed=seed, options=options)
        self._begin(chosen)
        for lane in np.flatnonzero(~chosen):
            self._scorer.repeat(int(lane))
        return observations, self._annotate(observations, infos)

    def step(self, actions: Any) -> Any:
        observations, *results, infos = self.env.step(actions)
        ended = np.logical_or(results[-2].tolist(), results[-1].tolist())
        if self._mode == AutoresetMode.SAME_STEP:
            self._begin(ended)
        infos = self._annotate(observations, infos)
        if self._mode == AutoresetMode.NEXT_STEP:
            self._begin(ended)
        return observations, *results, infos

    def _begin(self, lanes: Any) -> None:
        for lane in np.flatnonzero(lanes):
            self._scorer.begin(int(lane))

    def _annotate(self, observations: Any, infos: Any) -> Any:
        entries = self._scorer.score_many([spaces.member(observations, i) for i in range(self.num_envs)])
        if isinstance(infos, list):  # as DictInfoToList makes them
            return [info | entry for info, entry in zip(infos, entries, strict=True)]
        infos = dict(infos)
        for key in entries[0]:
            infos[key] = np.fromiter((entry[key] for entry in entries), float if key == "risk" else object)
            infos[f"_{key}"] = np.ones(self.num_envs, bool)
        return infos


def _without_risk(verdict: str) -> Entries:
    return {"risk": math.inf, "risk_verdict": verdict, "risk_explanation": None}


class _Scorer:
    """Turns the observations of some environments, its lanes, into their entries of `info`.

    It keeps as much of each lane's episode as any forecast could ask for, since the next may have another history.
    """

    def __init__(self, source: Forecast | Model, timeout: float, derive: Callable[[Any], Any] | None, lanes: int):
        if not isinstance(source, Forecast | Model):
            raise TypeError(f"model must be a brink.Forecast or a brink.Client().model(NAME), not {source!r}")
        self._latest = Latest(source, timeout) if isinstance(source, Model) else None
        self._server = (source, timeout) if isinstance(source, Model) else None
        self._forecast = source if isinstance(source, Forecast) else None
        self._derive, self._problems = derive, Problems()
        # States are packed by the forecast. While there is none, and so no order of names, they are plain copies.
        self._episodes = [deque[Any](maxlen=_LONGEST_HISTORY + 1) for _ in range(lanes)]

    def begin(self, lane: int) -> None:
        """Let the lane's next state be the first of an episode."""
        self._episodes[lane].clear()

    def repeat(self, lane: int) -> None:
        """Let the lane's next state take the place of its last."""
        if self._episodes[lane]:
            self._episodes[lane].pop()

    def score(self, observation: Any) -> Entries:
        """The same as `score_many` for one lane, without the cost of the lists."""
        try:
            if self._latest:
                self._adopt(self._latest.get())
            if self._derive:
                observation = self._derive(observation)
            if (forecast := self._forecast) is None:
                return self._unknown(0, observation)
            state = forecast.pack(observation)
            past = self._past(0, state, forecast.history) if forecast.history else b""
            return self._entries(0, state, past, forecast.score(state, past))
        except Exception as error:
            return self._unavailable(0, error)

    def score_many(self, observations: list[Any]) -> list[Entries]:
        lanes = range(len(observations))
        try:
            if self._latest:
                self._adopt(self._latest.get())
            if self._derive:
                observations = list(map(self._derive, observations))
            if (forecast := self._forecast) is None:
                return list(map(self._unknown, lanes, observations))
            states = list(map(forecast.pack, observations))
            pasts = [self._past(lane, states[lane], forecast.history) if forecast.history else b"" for lane in lanes]
            return list(map(self._entries, lanes, states, pasts, forecast.score_many(states, pasts)))
        except Exception as error:
            return [self._unavailable(lane, error) for lane in lanes]

    def _past(self, lane: int, state: bytes, history: int) -> bytes:
        """Before its first state, an episode is taken to have stood still."""
        known: list[bytes] = list(itertools.islice(reversed(self._episodes[lane]), history))[::-1] or [state]
        return known[0] * (history - len(known)) + b"".join(known)

    def _entries(self, lane: int, state: bytes, past: bytes, score: tuple[float, Verdict]) -> Entries:
        risk, verdict = score
        if math.isnan(risk):
            return self._unavailable(lane, FloatingPointError("an observation or a derived feature is not finite"))
        self._episodes[lane].append(state)
        answer = _Deferred(risk, verdict, (self._forecast, self._server, state, past))
        return {
            "risk": math.inf if verdict == "unfamiliar" else risk,
            "risk_verdict": verdict,
            "risk_explanation": answer,
        }

    def _unknown(self, lane: int, observation: Any) -> Entries:
        self._episodes[lane].append(copy.deepcopy(observation))
        return _without_risk("unknown")

    def _adopt(self, forecast: Forecast | None) -> None:
        old, self._forecast = self._forecast, forecast
        if forecast is old or (old and forecast and old.features == forecast.features):
            return
        kept = [list(episode) for episode in self._episodes]
        for episode in self._episodes:
            episode.clear()
        if forecast and not old:
            for episode, observations in zip(self._episodes, kept, strict=True):
                episode.extend(map(forecast.pack, observations))

    def _unavailable(self, lane: int, error: Exception) -> Entries:
        if isinstance(error, OtherNames):
            raise error
        self._problems.report(type(error).__name__, f"the risk is unavailable, and reads as infinity: {error}")
        self.begin(lane)  # as a recorder splits an episode at a state that it cannot log
        return _without_risk("unavailable")


_FIELDS = tuple(field.name for field in fields(Explanation))


class _Deferred(Explanation):
    """An explanation that is worked out when a field other than the risk and the verdict is first read.

    Where there is a model, the graph's fields are asked of its server then, and are None if it does not answer.
    """

    _subject: tuple[Forecast, tuple[Model, float] | None, bytes, bytes]  # the last are the state and its past

    def __init__(self, risk: float, verdict: Verdict, subject: tuple[Any, ...]) -> None:
        known = self.__dict__  # which a frozen dataclass leaves open
        known["risk"], known["verdict"], known["_subject"] = risk, verdict, subject

    def __getattr__(self, name: str) -> Any:
        if name not in _FIELDS:
            raise AttributeError(f"an Explanation has no attribute {name!r}")
        known = vars(self)
        known.update((self._from_graph() if name in GRAPH_FIELDS else self._from_forecast()) | known)
        return known[name]

    def _from_forecast(self) -> dict[str, Any]:
        forecast, _, state, past = self._subject
        whole = forecast.explain(forecast.unpack(state)[0], history=forecast.unpack(past))
        return {name: value for name, value in vars(whole).items() if name not in GRAPH_FIELDS}

    def _from_graph(self) -> dict[str, Any]:
        forecast, server, state, _ = self._subject
        raw = {}
        if server:
            model, timeout = server
            with contextlib.suppress(BrinkError):
                answer = model.request("POST", "/explain", {"states": forecast.unpack(state)}, timeout)
                raw = answer["explanations"][0] | {"generation": answer["generation"]}
        return {name: raw.get(name) for name in GRAPH_FIELDS}

    def __repr__(self) -> str:
        return super().__repr__().replace(type(self).__qualname__, "Explanation", 1)

    def __deepcopy__(self, _: object) -> "_Deferred":
        return self  # it never changes, and vector environments copy each info

    def __reduce__(self) -> tuple[type[Explanation], tuple[Any, ...]]:
        """Become a plain Explanation, without asking the server and without the forecast's file."""
        return Explanation, tuple(
            vars(self).get(name) if name in GRAPH_FIELDS else getattr(self, name) for name in _FIELDS
        )
