"""The forecast on the full-size logs. Each test prints the figures that pkg/forecast/README.md gives."""

import actors
import numpy as np
import pytest
from binary import explain, fit, forecast_directions, steps
from brink_fixtures import run, run_json
from forecasts import accuracy, features, tasks
from logs import FATAL, Log, data_sets
from sepsis import LIVE, Sepsis

import brink

DATA = data_sets()
AGENTS = ("bad", "better", "good")


@pytest.mark.parametrize(("task", "least"), [("lunar", 0.91), ("bipedal", 0.975)])
def test_it_warns_on_held_out_agents_and_ranks_them(task, least):
    episodes = [part for agent in AGENTS for part in ("--episodes", DATA / f"{task}_{agent}.npz")]
    report = run_json("evaluate", DATA / f"{task}_train.npz", *episodes)
    alerts = report["alerts"]
    print(task, {name: value for name, value in report.items() if name.startswith(("average", "auroc"))}, alerts)

    assert report["average_precision"] >= least
    assert report["average_precision"] > max(score["average_precision"] for score in report["paper"].values())
    assert [agent["agent"] for agent in report["agents"]] == [f"{task}_{agent}" for agent in AGENTS]
    low, high = alerts["false_alarms"]["interval"]
    assert low <= 0.05 <= high
    assert alerts["warned"]["rate"] >= 0.9


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(row, id=f"{row.name} {row.horizon}")
        for row in accuracy.ROWS
        if row.least and (row.horizon != 20 or row.task is tasks.noisy_lander)
    ],
)
def test_it_ranks_fresh_states_on_other_horizons_and_on_noisy_and_small_logs(row):
    precision, loss = accuracy.score_forecast(row)
    print(f"{row.name}, horizon {row.horizon}: average precision {precision:.3f}, log loss {loss:.4f}")
    assert precision >= row.least


def test_false_alarms_keep_to_the_rate_across_refits():
    alarms, episodes, calibrating = accuracy.false_alarms(tasks.box2d("lunar"), refits=3)
    print("false alarms in", alarms, "of", episodes)
    assert np.all(abs(alarms / episodes - 0.05) <= 2.6 * np.sqrt(0.05 * 0.95 * (1 / episodes + 1 / calibrating)))


def test_an_irrelevant_feature_is_seldom_on_top():
    assert features.irrelevant_on_top() < 0.02


def test_one_step_before_lava_the_cell_ahead_is_on_top():
    train, fresh = tasks.lava_crossing()
    assert features.is_ahead(forecast_directions(fit(train), features.before_failures(fresh, 1))) >= 0.9


def test_icu_sepsis_is_near_the_exact_probabilities(tmp_path, server):
    mdp, errors = Sepsis.read(), []
    exact = mdp.death_probabilities()
    for seed in range(5):
        log, states = mdp.sample(5000, seed)
        # A server gives the risks of `brink analyze` without the report, which would take most of the time.
        server.run("load", f"sepsis-{seed}", log.write(tmp_path / "sepsis.npz"), "--horizon", 200, "--wait")
        risks = [e.risk for e in brink.Client(server.url).model(f"sepsis-{seed}").explain(mdp.centres)]
        visits = np.bincount(states[log.steps_left > 0], minlength=LIVE)
        errors.append(np.sqrt(np.average((risks - exact) ** 2, weights=visits)))
    print("visit-weighted RMSE", np.round(errors, 4), "mean", np.mean(errors))
    assert np.mean(errors) <= 0.035


@pytest.mark.parametrize("half", [0, 1])
def test_before_a_sideways_exit_x_or_its_velocity_is_on_top(half):
    """The recorded actors hardly ever leave the screen, so this holds out every other exit of the training log."""
    log = Log.read(DATA / "lunar_train.npz")
    exits = np.flatnonzero((log.episode_ends == FATAL) & (abs(log.observations[log.final_rows, 0]) >= 1))
    held = np.isin(np.arange(len(log.episode_ends)), exits[half::2])
    states = log.observations[log.per_state(held) & np.isin(log.steps_left, (10, 15, 20, 25, 30))]
    sideways = actors.sideways(forecast_directions(fit(log.select(~held)), states)).mean()
    print(f"x or its velocity is on top in {sideways:.1%} of {len(states)} states before {held.sum()} exits")
    assert sideways >= 0.9


def test_cartpole_fails_by_the_carts_position_or_velocity(tmp_path):
    log = DATA / "public" / "imitation" / "cartpole_final.npz"
    run("analyze", log, "--fatal", "terminated && length < 500", "--episodes", log, "--out", tmp_path)
    episodes = {}
    for step in steps(tmp_path):
        episodes.setdefault(step["episode"], []).append(step["direction"])
    before = [direction for found in episodes.values() if len(found) <= 500 for direction in found[-21:-1]]
    by_cart = np.mean([direction is not None and np.abs(direction).argmax() < 2 for direction in before])
    print(f"the cart is the top feature in {by_cart:.1%} of the {len(before)} states before a failure")
    assert len(before) == 42 * 20
    assert by_cart >= 0.95


def test_lava_behind_a_wall_gives_the_start_no_direction_and_lava_ahead_gives_x():
    states = np.array([[0, 0], [3, 0], [3, 3]], np.float32)
    start, *beside_lava = explain(Log.read(DATA / "lava_train.npz"), states)
    assert (start["direction"], start["reason"]) == (None, "no logged failure is within 6 steps")
    for e in beside_lava:
        assert start["risk"] < 0.01 < 0.3 < e["risk"]
        assert e["direction"][0] == 1
