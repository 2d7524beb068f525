"""Actions and the guard on the full-size logs."""

import actors
import numpy as np
from brink_fixtures import run_json
from guards.agents import AGENTS
from logs import FATAL, Log, data_sets

import brink


def test_a_doomed_state_has_one_risk_and_no_action_that_saves_it(server, model_name):
    server.run("load", model_name, data_sets() / "lunar_train.npz", "--wait")
    model, fresh = brink.Client(server.url).model(model_name), Log.read(data_sets() / "lunar_bad.npz")
    states = fresh.observations[fresh.final_rows[fresh.episode_ends == FATAL] - 2]
    answers = [model.action_risks(state) for state in states]
    risks = model.explain(states).risk
    doomed = [(answer, risk) for answer, risk in zip(answers, risks, strict=True) if answer["risk"] and risk > 0.95]
    assert len(doomed) > 20 and all(answer["risk"] == risk for answer, risk in doomed)
    assert all(answer["verdict"] != "avoidable" and answer["lowest_risk"] > 0.5 for answer, _ in doomed)


def test_the_bad_walker_falls_far_less_with_a_guard_from_its_recorded_log(tmp_path):
    agent = AGENTS["bipedal_bad"]
    run_json(
        "guard", data_sets() / "bipedal_bad.npz", "--shift", 0.15, "--gate", "slope", "--out", tmp_path / "guard.onnx"
    )
    plain, guarded = agent.outcomes(30), agent.outcomes(30, brink.Guard.load(tmp_path / "guard.onnx").apply)
    print(actors.summary(*plain), actors.summary(*guarded))
    assert np.mean(guarded[0]) < np.mean(plain[0]) - 0.2 and np.mean(guarded[1]) > np.mean(plain[1])
