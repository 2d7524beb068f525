"""`brink evaluate` as a user runs it, against scikit-learn on the risks that `brink analyze` writes."""

import json

import numpy as np
import pytest
from brink_fixtures import run, run_json
from brink_walks import random_walk
from logs import FATAL, SAFE, Log
from sklearn.metrics import average_precision_score, roc_auc_score

HORIZON = 20


def walks(seed, episodes, pull=0.0):
    """Random walks that fail at x = 1 and end safely at x = -1, pulled towards failure."""
    random = np.random.default_rng(seed)
    paths = [random_walk(random, 0.12, pull) for _ in range(episodes)]
    lengths = np.array([len(path) - 1 for path in paths])
    ends = np.array([FATAL if path[-1, 0] > 0 else SAFE for path in paths])
    return Log(np.vstack(paths), lengths, ends, {"feature_names": np.array(["x", "y"])})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("evaluate")


@pytest.fixture(scope="module")
def train(folder):
    return walks(1, 400).write(folder / "train.npz")


@pytest.fixture(scope="module")
def scored(train, folder):
    """The report on a held-out log, and for each non-final state its explanation, outcome and episode."""
    log = walks(2, 200)
    flags = (train, "--episodes", log.write(folder / "held.npz"))
    run("analyze", *flags, "--out", folder)
    steps = [json.loads(line) for line in (folder / "steps.jsonl").read_text().splitlines()]
    live = log.steps_left > 0
    episodes = log.per_state(np.arange(200))[live]
    return run_json("evaluate", *flags), np.array(steps)[live], log.fails_within(HORIZON)[live], episodes


def field(steps, name):
    return np.array([step[name] for step in steps], float)


def test_the_forecast_and_the_papers_scores_equal_scikit_learn(scored):
    report, steps, doomed, _ = scored
    for got, score in [
        (report, field(steps, "risk")),
        (report["paper"]["risky"], field(steps, "risky")),
        (report["paper"]["graded_risk"], field(steps, "graded_risk")),
        (report["paper"]["hops_to_risk"], -np.nan_to_num(field(steps, "hops_to_risk"), nan=1e9)),
    ]:
        assert got["average_precision"] == pytest.approx(average_precision_score(doomed, score))
        assert got["auroc"] == pytest.approx(roc_auc_score(doomed, score))


def test_the_interval_is_that_of_resampled_episodes(scored):
    report, steps, doomed, episodes = scored
    random, risk = np.random.default_rng(0), field(steps, "risk")
    copies = random.multinomial(200, np.full(200, 1 / 200), 150)
    resampled = [average_precision_score(doomed, risk, sample_weight=drawn[episodes]) for drawn in copies]
    assert report["average_precision_interval"] == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.02)


def test_the_calibration_table_counts_each_state_once_and_is_near_the_diagonal(scored):
    report, steps, doomed, _ = scored
    risk = field(steps, "risk")
    assert sum(row["states"] for row in report["calibration"]) == len(risk)
    for row in report["calibration"]:
        inside = (risk >= row["from"]) & ((risk < row["to"]) | (row["to"] == 1))
        assert (row["mean_risk"], row["observed"]) == pytest.approx((risk[inside].mean(), doomed[inside].mean()))
        assert row["states"] < 500 or abs(row["mean_risk"] - row["observed"]) < 0.1


def test_more_false_alarms_buy_an_earlier_warning(scored, train, folder):
    strict = scored[0]["alerts"]
    loose = run_json("evaluate", train, "--episodes", folder / "held.npz", "--false-alarm-rate", 0.3)["alerts"]
    for alerts, rate in ((strict, 0.05), (loose, 0.3)):
        low, high = alerts["false_alarms"]["interval"]
        assert low < rate == alerts["asked_false_alarm_rate"] < high
    assert loose["threshold"] < strict["threshold"]
    assert loose["warned"]["rate"] >= strict["warned"]["rate"] > 0.5
    assert loose["lead_steps"]["median"] > strict["lead_steps"]["median"] >= 1


def test_agents_are_ranked_by_risk_for_a_person(train, folder):
    pulls = {"steady": 0, "careful": -0.04, "reckless": 0.04}
    logs = [walks(3, 30, pull).write(folder / f"{name}.npz") for name, pull in pulls.items()]
    printed = run("evaluate", train, *(part for log in logs for part in ("--episodes", log))).stdout
    assert printed.index("reckless") < printed.index("steady") < printed.index("careful")
    for part in ("average precision", "graded risk", "Calibration", "lead time"):
        assert part in printed


def test_a_split_follows_the_seed_the_share_and_a_risky_rule(folder):
    flags = ("evaluate", walks(4, 80).write(folder / "short.npz"), "--hold-out", 0.5)
    report = run_json(*flags)
    assert (report["learned"]["episodes"], report["held_out"]["episodes"]) == (40, 40)
    assert run_json(*flags) == report != run_json(*flags, "--seed", 1) | {"seed": 0}
    assert run_json(*flags, "--risky", "y > 0.5")["learned"]["failures"] > 2 * report["learned"]["failures"]


def test_a_log_that_cannot_be_evaluated_gets_the_cause_and_the_fix(train, folder):
    for arguments, advice in [
        ((walks(5, 8, -0.3).write(folder / "safe.npz"),), "--fatal or --risky"),
        ((walks(5, 1, 0.3).write(folder / "one.npz"),), "--episodes"),
        ((train, "--hold-out", 1), "--hold-out must be above 0 and below 1"),
    ]:
        done = run("evaluate", *arguments, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert advice in done.stderr
