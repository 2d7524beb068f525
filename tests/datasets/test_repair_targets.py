"""What repairs and rules must achieve on the full-size data."""

import repair
from brink_fixtures import run_json
from logs import data_sets
from sepsis import Sepsis


def test_sepsis_deaths_fall_within_the_budget():
    mdp = Sepsis.read()
    report, overlay = repair.repair(mdp.sample(20_000, seed=31)[0])
    deaths, kl = repair.sepsis_outcome(mdp, overlay)
    assert "refusal" not in report and deaths <= 0.212 and kl <= 0.02


def test_twenty_rules_fit_the_good_lander():
    assert run_json("rules", data_sets() / "lunar_good.npz", "--count", 20)["held_out"]["r2"] >= 0.55
