"""The survival curves and the hazard ratio of `brink compare`, against lifelines."""

import lifelines
import numpy as np
import pandas as pd
import pytest
from brink_fixtures import run_json

TRUNCATED, FATAL, SAFE = range(3)


def test_the_curves_match_lifelines(tmp_path):
    random, tables = np.random.default_rng(0), {}
    for name, scale in (("baseline", 150), ("candidate", 250)):
        fails, cut = 1 + random.exponential(scale, 500).astype(int), random.integers(20, 400, 500)
        steps, ends = (
            np.minimum(fails, cut),
            np.where(fails <= cut, FATAL, random.choice([TRUNCATED] * 9 + [SAFE], 500)),
        )
        states = np.cumsum(random.normal(size=((steps + 1).sum(), 1)), axis=0)
        np.savez(tmp_path / f"{name}.npz", observations=states, episode_lengths=steps, episode_ends=ends)
        # An episode that has ended safely can never fail.
        tables[name] = pd.DataFrame({"steps": np.where(ends == SAFE, 10**6, steps), "failed": ends == FATAL})
    compared = run_json("compare", tmp_path / "baseline.npz", tmp_path / "candidate.npz")

    for name, table in tables.items():
        curve, ours = lifelines.KaplanMeierFitter().fit(table.steps, table.failed), compared[name]
        assert ours["survival"]["steps"] == sorted(set(table.steps[table.failed]))
        assert ours["survival"]["share"] == pytest.approx(curve.predict(ours["survival"]["steps"]).tolist(), abs=1e-12)
        assert ours["failure_rate"]["value"] == pytest.approx(1 - curve.predict(ours["within_steps"]), abs=1e-12)
    both = pd.concat([table.assign(candidate=float(name == "candidate")) for name, table in tables.items()])
    cox = lifelines.CoxPHFitter().fit(both, "steps", "failed")
    assert compared["hazard_ratio"]["value"] == pytest.approx(cox.hazard_ratios_["candidate"], rel=0.01)
