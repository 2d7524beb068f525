"""Wrappers that put the current risk into `info`, and never hold a step up for long."""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from brink import spaces
from brink.batch import Floats
from brink.client import Model
from brink.explanation import Explanation
from brink.problems import Problems

_RETRY_SECONDS = 1.0


class Monitor(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Adds `risk`, `risk_verdict` and `risk_explanation` to the info of each reset and step.

    Where the risk is unknown, the state unfamiliar or the server silent for `timeout` seconds, `risk` is infinity.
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
        self._asker = _Asker(model, timeout, state)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._annotate(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._annotate(observation, info)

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
        self._asker = _Asker(model, timeout, state)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return observations, self._annotate(observations, infos)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        return observations, rewards, terminated, truncated, self._annotate(observations, infos)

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

    def __init__(self, model: Model, states: Floats) -> None:
        super().__init__(name="brink-monitor", daemon=True)
        self.model, self.states, self.pid = model, states, os.getpid()
        self.outcome: list[Explanation] | Exception = TimeoutError("the server did not answer within timeout=")
        self.started, self.seconds = time.monotonic(), math.inf
        self.start()

    def run(self) -> None:
        try:
            self.outcome = list(self.model.explain_many(self.states))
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
        answers: list[Explanation | None] = [None] * len(observations)
        try:
            states = np.stack([spaces.flatten(self._derive(o) if self._derive else o) for o in observations])
            usable = np.isfinite(states).all(axis=1)
            if not usable.all():
                self._problems.report("not finite", "the risk is unavailable for an observation that is not finite")
            for i, answer in zip(np.flatnonzero(usable), self._query(states[usable]), strict=False):
                answers[i] = answer
        except Exception as error:
            self._problems.report("monitor", f"the risk is unavailable, and reads as infinity: {error}")
        return answers

    def _query(self, states: Floats) -> list[Explanation]:
        if not len(states):
            return []
        if (probe := self._probe) and probe.pid == os.getpid() and probe.seconds > self._timeout:
            if not probe.is_alive() and time.monotonic() > probe.started + _RETRY_SECONDS:
                self._probe = _Query(self._model, states)
            return []
        self._probe = query = _Query(self._model, states)
        query.join(self._timeout)
        if isinstance(outcome := query.outcome, Exception):
            raise outcome
        self._probe = None
        return outcome
