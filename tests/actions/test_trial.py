"""A guard's trial, in real simulators, and its statistics against SciPy's."""

import brink_pucks
import cartpole
import gymnasium
import numpy as np
import pytest
from brink_pucks import Puck, fell, policy
from scipy import stats

import brink
from brink import trial


def test_a_tried_guard_carries_its_result(untried, tmp_path):
    guard, report = untried.trial(Puck, policy, fatal=fell, episodes=60)
    rate = report.failure_rate
    assert report.helps and rate.plain.low > 0.2 and rate.guarded.value < 0.1 and rate.change.high < 0
    assert report.mean_return.change.low > 0 and "The guard helps" in str(report)
    guard.save(tmp_path / "tried.onnx")
    loaded = brink.Guard.load(tmp_path / "tried.onnx")
    assert loaded.tried and loaded.report == report and loaded.setting == report.setting
    assert loaded.apply([0.8, 0, 0.02, 0], [0, 0])[0] < 0
    assert not loaded.with_setting(0.9).tried and not untried.tried


def test_a_deterministic_cartpole_policy_fails_at_most_half_as_often(pole_guard):
    _, report = pole_guard.trial(lambda: gymnasium.make("CartPole-v1"), cartpole.leaning, fatal=fell, episodes=40)
    assert report.failure_rate.plain.value > 0.5
    assert report.helps and report.failure_rate.guarded.value <= report.failure_rate.plain.value / 2


class Mirrored(Puck):
    """Its motors are wired the other way round from the log's."""

    def step(self, action):
        return super().step(-action)


class Costly(Puck):
    """It pays for each step less than it costs."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -1.0, *rest


def test_it_returns_no_guard_where_none_helps(untried):
    guard, report = untried.trial(Mirrored, lambda observation: -policy(observation), fatal=fell, episodes=30)
    assert guard is None and not report.helps and "No setting" in report.reason

    guard, report = untried.trial(Costly, policy, fatal=fell, episodes=40)
    assert guard is None or report.mean_return.change.high >= 0
    guard, report = untried.trial(Costly, policy, fatal=fell, episodes=40, keep_return=False)
    assert guard is not None and report.mean_return.change.high < 0
    with pytest.raises(ValueError, match="at least 20 episodes"):
        untried.trial(Puck, brink_pucks.policy, fatal=fell, episodes=5)


class Lottery:
    """A player for whom every setting does nothing but draw the outcome again."""

    def __init__(self, seed):
        self.random, self.seeds = np.random.default_rng(seed), []

    def play(self, setting, seeds):
        self.seeds.append(set(seeds))
        return [trial.Outcome(self.random.random() < 0.4, self.random.normal(), 1, 1) for _ in seeds]


def test_choosing_among_useless_settings_seldom_finds_a_gain():
    settings, players = trial.candidates("abc", "xy"), list(map(Lottery, range(300)))
    reports = [trial.run(player, settings, 50, 0, True) for player in players]
    assert np.mean([report.helps for report in reports]) <= 0.04
    assert (
        np.mean([report.failure_rate.change.low <= 0 <= report.failure_rate.change.high for report in reports]) >= 0.92
    )
    *choosing, plain, guarded = players[0].seeds
    assert plain == guarded and len(plain) == 50 and not plain & set.union(*choosing)


@pytest.mark.parametrize("count", [20, 200])
def test_the_statistics_are_scipys(count):
    values = np.random.default_rng(count).normal(size=count)
    np.testing.assert_allclose(trial._mean(values)[1:], stats.ttest_1samp(values, 0).confidence_interval(), atol=1e-3)
    failed = values > 1
    wilson = stats.binomtest(failed.sum(), count).proportion_ci(method="wilson")
    np.testing.assert_allclose(trial._rate(failed)[1:], wilson, atol=1e-6)
    assert trial._chance_of(count, 7) == pytest.approx(stats.binomtest(7, count + 7, alternative="less").pvalue)
