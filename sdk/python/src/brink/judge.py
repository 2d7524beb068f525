"""Decides how an episode ended, by the user's rules."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from brink.batch import MAX_CAUSES, End, check_name
from brink.step import Step

Rule = Callable[[Step], Any]
Fatal = Rule | Mapping[str, Rule]  # one rule, or one for each cause
Safe = Rule | bool

_SUCCESS = ("is_success", "success")


class Ending(NamedTuple):
    end: End
    cause: str = ""


TRUNCATED = Ending("truncated")


class Judge:
    """An episode that is not fatal is safe if `safe` says so. By default it is safe if it terminated.

    A time limit usually cuts an episode short, and what would have followed is unseen. In a goal task the limit is
    the moment of judgement, so an episode that passes is safe. Such a task shows itself when `fatal` finds a
    success in `info`, or calls an episode fatal that only ran out of time.
    """

    def __init__(self, fatal: Fatal | None, safe: Safe | None = None) -> None:
        self._causes = _check_fatal(fatal)
        if not (safe is None or isinstance(safe, bool) or callable(safe)):
            raise TypeError(f"safe must be True, False or a function of an episode's last step, not {safe!r:.60}")
        self._safe = safe
        self.endings = [
            *(Ending("fatal", cause) for cause in self._causes),
            Ending("safe"),
            TRUNCATED,
        ]  # all it can give
        self.is_goal_task = False
        self.unseen = 0  # episodes that ran out of time, and were logged as truncated, before that was known
        self.reads_observation = False

    def decide(self, step: Step) -> Ending:
        # Any other info stays the environment's own object, whatever its class can do.
        tells_success = isinstance(step.info, Mapping) and any(key in step.info for key in _SUCCESS)
        info = _WatchedInfo(step.info if tells_success else {})
        fields: dict[str, Any] = vars(step) | {"info": info if tells_success else step.info}
        watched = _WatchedStep(**fields, judge=self)
        timed_out = step.truncated and not step.terminated
        for cause, rule in self._causes.items():
            if _truth(rule(watched), f"fatal[{cause!r}]" if cause else "fatal="):
                self.is_goal_task |= timed_out and self._safe is None
                return Ending("fatal", cause)
        if self._safe is not None:
            is_safe = self._safe if isinstance(self._safe, bool) else _truth(self._safe(watched), "safe=")
        else:
            is_safe = step.terminated or (timed_out and (self.is_goal_task or info.showed_success))
            self.unseen += timed_out and not is_safe
        return Ending("safe") if is_safe else TRUNCATED


def _check_fatal(fatal: Fatal | None) -> dict[str, Rule]:
    if callable(fatal):
        return {"": fatal}
    if not (isinstance(fatal, Mapping) and fatal and all(map(callable, fatal.values()))):
        raise TypeError(
            "Brink never guesses which episodes were failures. Pass a function of an episode's last step, such as "
            "fatal=lambda step: step.terminated and step.reward <= -100, or a dictionary of such functions by cause"
        )
    if len(fatal) > MAX_CAUSES:
        raise ValueError(f"fatal has {len(fatal)} causes, and the limit is {MAX_CAUSES}")
    return {check_name("a cause", cause): rule for cause, rule in fatal.items()}


def _truth(answer: Any, rule: str) -> bool:
    """Read a rule's answer. Python would take any text, list or object for true, and NaN too."""
    if answer is None or isinstance(answer, bool):
        return bool(answer)
    value = np.asarray(answer.tolist() if hasattr(answer, "tolist") else answer)
    is_container = isinstance(answer, list | tuple)
    if is_container or value.dtype.kind not in "biuf" or value.size != 1 or np.isnan(value).any():
        raise TypeError(
            f"{rule} returned {answer!r:.60}, and must return True or False. Compare the value, as in "
            'step.info["outcome"] == "crash". To name causes, pass fatal={"crash": crashed, "exit": left}'
        )
    return bool(value.item())


class _WatchedInfo(dict[str, Any]):
    """Notes whether a rule has looked up a success, and found one."""

    showed_success = False

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if key in _SUCCESS:
            self.showed_success = bool(np.all(value))
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


@dataclasses.dataclass(frozen=True)
class _WatchedStep(Step):
    """Notes whether a rule reads the final observation, which a source may turn out not to hold."""

    judge: Judge | None = dataclasses.field(default=None, repr=False, compare=False)

    def __getattribute__(self, name: str) -> Any:
        if name == "observation" and self.judge:
            self.judge.reads_observation = True
        return super().__getattribute__(name)
