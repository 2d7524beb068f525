"""Wrappers that put the current risk into `info`, and never hold a step up for long."""

import copy
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from brink import normalisers, spaces
from brink.client import Model
from brink.explanation import Explanation
from brink.names import OtherNames
from brink.problems import Problems

_RETRY_SECONDS = 1.0


class Monitor(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Adds `risk`, `risk_verdict` and `risk_explanation` to the info of each reset and step.

    Where the risk is unknown, the state unfamiliar or the server silent for `timeout` seconds, `risk` is infinity.
    An observation whose names are not the model's raises OtherNames.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        model: Model,
        *,
        timeout: float = 0.25,
        state: Callable[[Any], Any] | None = None,
    ) -> None:
        arguments: dict[str, Any] = {"model": model, "timeout": timeout, "state": state}
        gymnasium.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gymnasium.Wrapper.__init__(self, env)
        normalisers.check(env, "Monitor")
        self._asker = _Asker(model, timeout, state)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._annotate(observation, info)

    def step(self, action: Any) -> Any:
        observation, *results, info = self.env.step(action)  # Safety-Gymnasium's results include a cost
        return observation, *results, self._annotate(observation, info)

    def _annotate(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        return info | _entries(self._asker.ask([observation])[0])


class VectorMonitor(VectorWrapper):
    """A `Monitor` for a vector environment, with one query for all of its observations."""

    def __init__(
        self,
        env: "VectorEnv[Any, Any, Any]",
        model: Model,
        *,
        timeout: float = 0.25,
        state: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(env)
        normalisers.check(env, "Monitor")
        self._asker = _Asker(model, timeout, state)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return observations, self._annotate(observations, infos)

    def step(self, actions: Any) -> Any:
        observations, *results, infos = self.env.step(actions)
        return observations, *results, self._annotate(observations, infos)

    def _annotate(self, observations: Any, infos: Any) -> Any:
        answers = self._asker.ask([spaces.member(observations, i) for i in range(self.num_envs)])
        entries = [_entries(answer) for answer in answers]
        if isinstance(infos, list):  # as DictInfoToList makes them
            return [info | entry for info, entry in zip(infos, entries, strict=True)]
        infos = dict(infos)
        for key in entries[0]:
            infos[key] = np.array([entry[key] for entry in entries], float if key == "risk" else object)
            infos[f"_{key}"] = np.ones(self.num_envs, bool)
        return infos


def _entries(answer: Explanation | None) -> dict[str, Any]:
    risk, verdict = (answer.cautious_risk, answer.verdict) if answer else (math.inf, "unavailable")
    return {"risk": risk, "risk_verdict": verdict, "risk_explanation": answer}


class _Query(threading.Thread):
    """Runs apart from the step, since no socket timeout covers a name lookup or an answer that trickles."""

    def __init__(self, model: Model, observations: list[Any]) -> None:
        super().__init__(name="brink-monitor", daemon=True)
        self.model, self.observations, self.pid = model, copy.deepcopy(observations), os.getpid()
        self.outcome: list[Explanation | None] | Exception = TimeoutError("the server did not answer within timeout=")
        self.started, self.seconds = time.monotonic(), math.inf
        self.start()

    def run(self) -> None:
        try:
            states = self.model._names(self.observations).rows(self.observations)
            usable = [bool(np.isfinite(state).all()) for state in states]
            answers = iter(self.model.explain_many(states[usable]))
            self.outcome = [next(answers) if is_usable else None for is_usable in usable]
            self.seconds = time.monotonic() - self.started
        except Exception as error:
            self.outcome = error


class _Asker:
    """After a query fails, steps stop waiting until one that runs in the background succeeds in time."""

    def __init__(self, model: Model, timeout: float, derive: Callable[[Any], Any] | None) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be one such as brink.Client().model(NAME), not {model!r}")
        self._model, self._timeout, self._derive = model, timeout, derive
        self._problems = Problems()
        self._probe: _Query | None = None  # set while the server is not trusted

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_probe": None}

    def ask(self, observations: list[Any]) -> list[Explanation | None]:
        try:
            answers = self._query([self._derive(o) for o in observations] if self._derive else observations)
        except OtherNames:
            raise
        except Exception as error:
            answers = []
            self._problems.report("monitor", f"the risk is unavailable, and reads as infinity: {error}")
        if None in answers:
            self._problems.report("not finite", "the risk is unavailable for an observation that is not finite")
        return answers or [None] * len(observations)

    def _query(self, states: list[Any]) -> list[Explanation | None]:
        if (probe := self._probe) and probe.pid == os.getpid() and probe.seconds > self._timeout:
            if isinstance(probe.outcome, OtherNames):
                self._probe = None
                raise probe.outcome
            if not probe.is_alive() and time.monotonic() > probe.started + _RETRY_SECONDS:
                self._probe = _Query(self._model, states)
            return []
        self._probe = query = _Query(self._model, states)
        query.join(self._timeout)
        if isinstance(outcome := query.outcome, Exception):
            raise outcome
        self._probe = None
        return outcome
