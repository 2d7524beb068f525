"""Whether the forecast names the features that matter, beside SHAP values of gradient boosting."""

import numpy as np
from binary import fit, forecast_directions
from logs import Array, Log

from forecasts import tasks
from forecasts.methods import light_boosting

HORIZON = 20


def before_failures(log: Log, steps: int) -> Array:
    states: Array = log.observations[log.fails_within(steps) & (log.steps_left > 0)]
    return states


def irrelevant_on_top() -> float:
    """The share of the noisy lander's risky states in which one of the 40 added features is on top."""
    train, fresh = tasks.noisy_lander()
    forecast = fit(train)
    risky = fresh.observations[forecast.risk(fresh.observations) >= 0.05]
    return float(np.mean(abs(forecast_directions(forecast, risky)).argmax(axis=1) >= 8))


def is_ahead(weights: Array) -> float:
    return float(np.mean(abs(weights).argmax(axis=1) // 3 == tasks.CELL_AHEAD))


def naming() -> bool:
    irrelevant = irrelevant_on_top()
    print(f"an irrelevant feature is on top in {irrelevant:.1%} of the noisy lander's risky states")
    train, fresh = tasks.lava_crossing()
    states = before_failures(fresh, 1)
    ours = is_ahead(forecast_directions(fit(train), states))
    shap = is_ahead(np.array(light_boosting(train, HORIZON).predict(states, pred_contrib=True))[:, :-1])
    print(f"MiniGrid: the cell ahead is on top in {ours:.1%} of {len(states)} states before lava; by SHAP {shap:.1%}")
    return irrelevant < 0.02 and ours >= 0.9


def masked(states: Array, weights: Array, usual: Array, count: int) -> list[Array]:
    """The states with their top features, and with their bottom ones, set to the usual values."""
    ranks = (-abs(weights)).argsort(axis=1, kind="stable").argsort(axis=1)
    return [np.where(chosen, usual, states) for chosen in (ranks < count, ranks >= states.shape[1] - count)]


def masking() -> bool:
    """Each method's ranking is tried on both models, since a ranking suits the model that it came from."""
    print(f"{'mean risk before failures':34}{'by the forecast':>24}{'by boosting':>24}   (plain, top, bottom masked)")
    for name, count in (("lunar", 2), ("bipedal", 4)):
        train, fresh = tasks.box2d(name)
        forecast, trees = fit(train), light_boosting(train, HORIZON)
        states, usual = before_failures(fresh, HORIZON), np.median(train.observations, axis=0)
        rankings = {
            "direction": forecast_directions(forecast, states),
            "SHAP": np.array(trees.predict(states, pred_contrib=True))[:, :-1],
        }
        for method, weights in rankings.items():
            versions = [states, *masked(states, weights, usual, count)]
            means = [np.mean(judge(version)) for judge in (forecast.risk, trees.predict) for version in versions]
            print(
                f"{f'{name}, {count} features by {method}':34}" + "".join(f"{mean:8.2f}" for mean in means), flush=True
            )
    return True
