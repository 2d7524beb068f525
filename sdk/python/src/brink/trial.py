"""Tries a guard's settings in the user's environment. One is chosen on some seeds, and measured on others."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brink.judge import Fatal, Judge
from brink.problems import log
from brink.step import Step

LEAST_EPISODES = 20
_SHIFTS = (0.03, 0.07, 0.15, 0.3, 0.6)
# Successive halving. In each round so many settings are left, and have played this share of `episodes` by its end.
_ROUNDS = ((30, 0.04), (12, 0.1), (6, 0.2), (3, 0.45))
_LEAST_ROUND = 3  # episodes
# A few episodes say little, so a setting also counts the shifts to either side of it as so many episodes of its own.
_BORROWED = 6
_Z = 1.959964  # of a 95% interval
_LEVEL = 0.025  # the chance at most that a guard which does nothing is found to help

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Setting:
    """When a guard acts, and how strongly. docs/guard.md explains each."""

    shift: float
    danger: str = "medium"
    gate: str = "risk"

    def __str__(self) -> str:
        return f"shift {self.shift:g}, danger {self.danger}, gate {self.gate}"


class Estimate(NamedTuple):
    """A mean, with its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, form: str) -> str:
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


class Paired(NamedTuple):
    """A figure without the guard and with it, on the same seeds, and the second less the first."""

    plain: Estimate
    guarded: Estimate
    change: Estimate


@dataclass(frozen=True)
class Trial:
    """What the chosen setting did on seeds that had no part in choosing it."""

    helps: bool
    reason: str
    setting: Setting
    episodes: int  # pairs
    failure_rate: Paired
    mean_return: Paired
    acted: float  # the share of the guarded steps whose action was changed
    choosing_episodes: int  # all that were played to choose the setting

    @classmethod
    def parse(cls, raw: Mapping[str, Any]) -> "Trial":
        paired = {key: Paired(*itertools.starmap(Estimate, raw[key])) for key in ("failure_rate", "mean_return")}
        return cls(**{**raw, **paired, "setting": Setting(**raw["setting"])})

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [("", "without the guard", "with it", "change")]
        rows += [("Failure rate", *(f"{figure:.1%}" for figure in self.failure_rate))]
        rows += [("Return", *(f"{figure:.4g}" for figure in self.mean_return))]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        acted = f"On {self.episodes} fresh seeds, with {self.setting}, it changed {self.acted:.0%} of the actions."
        return f"{self.reason}\n{acted}\n{table}"


class Outcome(NamedTuple):
    failed: bool
    total: float  # the return
    steps: int
    changed: int


class Player:
    """Plays one episode at a time in one environment, so a policy may have a memory. It closes the environment."""

    def __init__(
        self,
        env: Any,
        policy: Callable[[Any], Any],
        fatal: Fatal,
        state: Callable[[Any], Any] | None,
        max_steps: int,
        act: Callable[[Setting], Callable[[Any, Any], Any]],
    ) -> None:
        self._env, self._policy, self._state, self._max_steps, self._act = env, policy, state, max_steps, act
        self._judge = Judge(fatal)

    def __enter__(self) -> "Player":
        return self

    def __exit__(self, *_: object) -> None:
        self._env.close()

    def play(self, setting: Setting | None, seeds: Iterable[int]) -> list[Outcome]:
        return [self._play(self._act(setting) if setting else None, seed) for seed in seeds]

    def _play(self, guard: Callable[[Any, Any], Any] | None, seed: int) -> Outcome:
        observation, _ = self._env.reset(seed=seed)
        if callable(reset := getattr(self._policy, "reset", None)):
            reset()
        total, changed = 0.0, 0
        for length in itertools.count(1):
            action = proposed = self._policy(observation)
            if guard:
                action = guard(self._state(observation) if self._state else observation, proposed)
                changed += not np.array_equal(action, proposed)
            observation, reward, *_, terminated, truncated, info = self._env.step(action)
            total += float(reward)
            if terminated or truncated or length >= self._max_steps:
                break
        last = Step(observation, action, reward, bool(terminated), bool(truncated or not terminated), info, length)
        return Outcome(self._judge.decide(last).end == "fatal", total, length, changed)


def candidates(dangers: Sequence[str], gates: Sequence[str]) -> list[Setting]:
    """Return the settings to try, the gentlest first, so that those win a tie."""
    return list(itertools.starmap(Setting, itertools.product(_SHIFTS, dangers, gates)))


def run(player: Player, settings: Sequence[Setting], episodes: int, seed: int, keep_return: bool) -> Trial:
    if episodes < LEAST_EPISODES:
        raise ValueError(f"a trial needs at least {LEAST_EPISODES} episodes to show anything, not {episodes}")
    # The seeds are drawn, so that they are unlikely to be those of the log.
    seeds = np.random.default_rng([seed, 0x6A]).choice(2**31, 2 * episodes, replace=False).tolist()
    setting, played = _choose(player, settings, seeds[:episodes], keep_return)
    log.info("brink: measuring %s on %d fresh seeds", setting, episodes)
    plain, guarded = (np.array(player.play(own, seeds[episodes:]), float) for own in (None, setting))
    returns = Paired(_mean(plain[:, 1]), _mean(guarded[:, 1]), _mean(guarded[:, 1] - plain[:, 1]))
    saved, lost = int((plain[:, 0] > guarded[:, 0]).sum()), int((plain[:, 0] < guarded[:, 0]).sum())
    failures = Paired(_rate(plain[:, 0]), _rate(guarded[:, 0]), _difference(saved, lost, episodes))

    helps, reason = False, "No setting was found to help: the change in the failure rate cannot be told from chance."
    if failures.change.low > 0:
        reason = "No setting was found to help: even the best one fails more often."
    elif _chance_of(saved, lost) <= _LEVEL:
        helps, reason = True, "The guard helps."
        if keep_return and returns.change.high < 0:
            helps, reason = False, "The guard fails less, but its return is lower. keep_return=False accepts that."
    acted = float(guarded[:, 3].sum() / guarded[:, 2].sum())
    return Trial(helps, reason, setting, episodes, failures, returns, acted, played)


def _choose(player: Player, settings: Sequence[Setting], seeds: list[int], keep_return: bool) -> tuple[Setting, int]:
    """Return the best setting, and the number of episodes that it took. All settings of a round meet the same seeds."""
    outcomes: dict[Setting | None, list[Outcome]] = {setting: [] for setting in [None, *settings]}
    ranked, done = list(settings), 0
    for left, share in _ROUNDS:
        upto, ranked = max(math.ceil(share * len(seeds)), done + _LEAST_ROUND), ranked[:left]
        log.info("brink: trying %d settings on %d more seeds", len(ranked), upto - done)
        for setting in [None, *ranked]:
            outcomes[setting] += player.play(setting, seeds[done:upto])
        ranked.sort(key=_costs(outcomes, keep_return).__getitem__)
        done = upto
    return ranked[0], sum(map(len, outcomes.values()))


def _costs(outcomes: Mapping[Setting | None, list[Outcome]], keep_return: bool) -> dict[Setting, float]:
    """Return how each setting did against the plain policy on the same seeds. Lower is better."""
    plain = np.array(outcomes[None], float)
    played = {setting: np.array(own, float) for setting, own in outcomes.items() if setting}
    spread = float(np.concatenate([plain, *played.values()])[:, 1].std()) or 1.0
    alone = {setting: _cost(own, plain[: len(own)], spread, keep_return) for setting, own in played.items()}
    costs = {}
    for setting, own in played.items():
        at = _SHIFTS.index(setting.shift)
        near = np.mean([alone[replace(setting, shift=_SHIFTS[k])] for k in (at - 1, at + 1) if 0 <= k < len(_SHIFTS)])
        costs[setting] = float(len(own) * alone[setting] + _BORROWED * near) / (len(own) + _BORROWED)
    return costs


def _cost(own: Array, plain: Array, spread: float, keep_return: bool) -> float:
    """Failures decide. The return, in deviations, parts settings that fail alike, and counts more where it falls."""
    gain = float(own[:, 1].mean() - plain[:, 1].mean()) / spread
    return float(own[:, 0].mean() - plain[:, 0].mean()) - (0.5 if gain < 0 and keep_return else 0.05) * gain


def _chance_of(saved: int, lost: int) -> float:
    """McNemar's exact test: the chance of saving so many episodes, if saving and losing were equally likely."""
    return sum(math.comb(saved + lost, k) for k in range(lost + 1)) / (1 << saved + lost)


def _mean(values: Array) -> Estimate:
    z, freedom = _Z, len(values) - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)  # Student's quantile
    mean, margin = float(values.mean()), t * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(mean, mean - margin, mean + margin)


def _rate(failed: Array) -> Estimate:
    """Wilson's interval."""
    count, rate = len(failed), float(failed.mean())
    middle, margin = rate + _Z**2 / (2 * count), _Z * math.sqrt((rate * (1 - rate) + _Z**2 / (4 * count)) / count)
    low, high = ((middle + sign * margin) / (1 + _Z**2 / count) for sign in (-1, 1))
    return Estimate(rate, max(low, 0), min(high, 1))


def _difference(saved: int, lost: int, count: int) -> Estimate:
    """The change in a paired rate, with the interval of Bonett and Price, which holds for few discordant pairs too."""
    down, up = (saved + 1) / (count + 2), (lost + 1) / (count + 2)
    margin = _Z * math.sqrt((down + up - (up - down) ** 2) / (count + 2))
    return Estimate((lost - saved) / count, max(up - down - margin, -1), min(up - down + margin, 1))
