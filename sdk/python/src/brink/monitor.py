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
        return observation, info | self._scorer.score([observation])[0]

    def step(self, action: Any) -> Any:
        observation, *results, info = self.env.step(action)  # Safety-Gymnasium's results include a cost
        info = info | self._scorer.score([observation])[0]
        if results[-2] or results[-1]:  # an Autoreset beneath starts the next episode with a step
            self._scorer.begin(0)
        return observation, *results, info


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
        entries = self._scorer.score([spaces.member(observations, i) for i in range(self.num_envs)])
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

    def score(self, observations: list[Any]) -> list[Entries]:
        try:
            if self._latest and (latest := self._latest.get()) is not self._forecast:
                self._adopt(latest)
            if self._derive:
                observations = list(map(self._derive, observations))
            if (forecast := self._forecast) is None:
                for episode, observation in zip(self._episodes, observations, strict=True):
                    episode.append(copy.deepcopy(observation))
                return [_without_risk("unknown") for _ in observations]
            states = list(map(forecast.pack, observations))
            pasts = self._pasts(states, forecast.history) if forecast.history else [b""] * len(states)
            scores = forecast.score(states, pasts)
        except OtherNames:
            raise
        except Exception as error:
            self._problems.report("monitor", f"the risk is unavailable, and reads as infinity: {error}")
            return [self._unavailable(lane) for lane in range(len(observations))]

        entries = []
        for lane, (risk, verdict) in enumerate(scores):
            if math.isnan(risk):
                self._problems.report("not finite", "the risk is unavailable for an observation that is not finite")
                entries.append(self._unavailable(lane))
                continue
            self._episodes[lane].append(states[lane])
            answer = _Deferred(risk, verdict, (forecast, self._server, states[lane], pasts[lane]))
            entries.append({"risk": answer.cautious_risk, "risk_verdict": verdict, "risk_explanation": answer})
        return entries

    def _pasts(self, states: list[bytes], history: int) -> list[bytes]:
        """Before its first state, an episode is taken to have stood still."""
        pasts = []
        for episode, state in zip(self._episodes, states, strict=True):
            known = list(itertools.islice(reversed(episode), history))[::-1] or [state]
            pasts.append(known[0] * (history - len(known)) + b"".join(known))
        return pasts

    def _adopt(self, forecast: Forecast | None) -> None:
        old, self._forecast = self._forecast, forecast
        if old and forecast and old.features == forecast.features:
            return
        kept = [list(episode) for episode in self._episodes]
        for episode in self._episodes:
            episode.clear()
        if forecast and not old:
            for episode, observations in zip(self._episodes, kept, strict=True):
                episode.extend(map(forecast.pack, observations))

    def _unavailable(self, lane: int) -> Entries:
        self.begin(lane)  # as a recorder splits an episode at a state that it cannot log
        return _without_risk("unavailable")


_FIELDS = tuple(field.name for field in fields(Explanation))


class _Deferred(Explanation):
    """An explanation that is worked out when a field other than the risk and the verdict is first read.

    Where there is a model, the graph's fields are asked of its server then, and are None if it does not answer.
    """

    _subject: tuple[Forecast, tuple[Model, float] | None, bytes, bytes]  # the last are the state and its past

    def __init__(self, risk: float, verdict: Verdict, subject: tuple[Any, ...]) -> None:
        vars(self).update(risk=risk, verdict=verdict, _subject=subject)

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
