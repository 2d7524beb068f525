"""Choosing a guard's setting with no simulator: a clone of the policy is rolled out in the transition network."""

import actors
import numpy as np
from logs import Array, Log

import brink
from brink import trial
from guards.agents import Agent
from guards.trials import EPISODES

ROLLOUTS = 200


def imagined_failures(untried: brink.Guard, setting: trial.Setting | None, starts: Array, steps: int) -> float:
    """The share of the rollouts that reach a state whose risk within one step is over a half."""
    guard = untried.with_setting(setting.shift, setting.danger, setting.gate) if setting else None
    states, failed = starts, 0
    for _ in range(steps):
        actions = untried.details(states, np.zeros((len(states), len(untried.low)), np.float32))["usual_action"]
        actions = guard.apply(states, actions) if guard else actions
        states = untried.details(states, actions)["next_states"][:, 0].clip(-1e6, 1e6)
        fell = untried.forecast.risk(states, horizon=1) > 0.5
        states, failed = states[~fell], failed + int(fell.sum())
        if not len(states):
            break
    return failed / len(starts)


def chosen(agent: Agent) -> bool:
    """Take the setting that the rollouts clearly favour, if any, and try it. Return whether it did no harm."""
    untried, log = agent.guard(), Log.read(agent.log())
    starts = np.resize(np.array([states[0] for states in log.episodes()]), (ROLLOUTS, log.observations.shape[1]))
    steps = int(np.median(log.episode_lengths))
    settings = trial.candidates(["short", "medium", "long"], ["risk", "slope"])
    plain, *rates = (imagined_failures(untried, setting, starts, steps) for setting in [None, *settings])
    best, rate = settings[int(np.argmin(rates))], min(rates)
    print(f"{agent.name}: imagined failures {plain:.2f}, and {rate:.2f} with {best}")
    if plain - rate <= 2 * np.sqrt((plain * (1 - plain) + rate * (1 - rate)) / ROLLOUTS):
        print("  no setting is chosen", flush=True)
        return True
    before = agent.outcomes(EPISODES)
    after = agent.outcomes(EPISODES, untried.with_setting(best.shift, best.danger, best.gate).apply)
    print(f"  without it: {actors.summary(*before)}\n  with it: {actors.summary(*after)}", flush=True)
    return bool(after[0].mean() <= before[0].mean() and after[1].mean() >= before[1].mean())
