"""Hands the bad lander over to the good one at the alerts that `brink evaluate --lead` has chosen.

The lead is what the fallback needs: the least at which it saves 95% of the crashes in a log.
Fresh seeds then judge the result.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import actors
import numpy as np
from binary import fit, report_of
from logs import FATAL, Array

LOGGED, FRESH = range(400), range(10_000, 10_300)
env, pilot, fallback = actors.make("lunar"), actors.actor("lunar_bad"), actors.actor("lunar_good")


def fly(seed: int, alerts: Callable[[int, Array], bool]) -> tuple[bool, bool]:
    """Return whether the episode failed, and whether it was handed over. Its noise is the same either way."""
    steps, handed_over = iter(range(10**6)), False

    def policy(state: Array) -> Array:
        nonlocal handed_over
        handed_over = handed_over or alerts(next(steps), state)
        return (fallback if handed_over else pilot)(state)

    return actors.play(env, policy, seed).end == FATAL, handed_over


def needed_lead(crashes: dict[int, int]) -> int:
    for lead in range(10, 160, 10):
        lost = [fly(seed, lambda step, _, at=steps - lead: step >= at)[0] for seed, steps in crashes.items()]  # type: ignore[misc]
        print(f"taking over {lead} steps before a crash saves {1 - np.mean(lost):.0%}", flush=True)
        if np.mean(lost) <= 0.05:
            break
    return lead


def main() -> bool:
    episodes = [actors.play(env, pilot, seed) for seed in LOGGED]
    log = actors.as_log(episodes)
    lead = needed_lead(dict([(seed, len(e.rewards)) for seed, e in enumerate(episodes) if e.end == FATAL][:60]))
    with tempfile.TemporaryDirectory() as folder:
        chosen = report_of("evaluate", log.write(Path(folder, "log.npz")), "--lead", lead)["lead"]
    fails = np.array([actors.play(env, pilot, seed).end == FATAL for seed in FRESH])
    for horizon, rate in ((20, 0.05), (chosen["horizon"], chosen["asked_false_alarm_rate"])):
        forecast = fit(log, "--horizon", horizon, "--false-alarm-rate", rate)
        failed, handed = np.array([fly(seed, lambda _, s, f=forecast: f.risk(s) > f.threshold) for seed in FRESH]).T  # type: ignore[misc]
        saved = (fails & ~failed).sum() / fails.sum()
        print(
            f"horizon {horizon}, false-alarm rate {rate}: "
            f"saves {(fails & ~failed).sum()} of {fails.sum()} ({saved:.0%}); "
            f"hands over {(handed & ~fails).sum()} of {(~fails).sum()} others, of which {(failed & ~fails).sum()} fail"
        )
    return bool(saved >= 0.8)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
