"""Recorders apply a guard to a share of the episodes, and log what was proposed and what was applied."""

import brink_pucks
import gymnasium
import numpy as np
import pytest
from brink_browser import browser, new_tab  # noqa: F401
from brink_pucks import FEATURES, Puck, fell, policy
from logs import FATAL, Log
from playwright.sync_api import expect

import brink


def proposed_of(log):
    return np.column_stack([log.optional[f"column_proposed_action_{j}"] for j in range(2)])


def starts(log):
    return np.delete(log.observations, log.final_rows, axis=0)


@pytest.mark.parametrize("vector", [False, True])
def test_a_share_of_the_episodes_is_guarded_and_logged_apart(untried, tmp_path, vector):
    guard, to = untried.with_setting(0.3), tmp_path / "run.npz"
    if vector:
        envs = gymnasium.vector.SyncVectorEnv([Puck] * 8)
        envs = brink.gym.VectorRecorder(envs, to, fell, features=FEATURES, guard=guard, guard_share=0.5)
        observations, _ = envs.reset(seed=0)
        for _ in range(1000):
            observations, *_ = envs.step(policy(observations))
        envs.close()
    else:
        brink_pucks.record(to, 150, noise=0, guard=guard, guard_share=0.5)
    plain, guarded = Log.read(to), Log.read(tmp_path / "run-guarded.npz")
    assert 0.4 < len(plain.episode_ends) / len(guarded.episode_ends) < 2.5
    assert np.mean(guarded.episode_ends == FATAL) < np.mean(plain.episode_ends == FATAL) / 3
    assert "column_proposed_action_0" not in plain.optional
    np.testing.assert_array_equal(plain.optional["actions"], policy(starts(plain)))
    np.testing.assert_array_equal(proposed_of(guarded), policy(starts(guarded)))
    np.testing.assert_allclose(
        guarded.optional["actions"], guard.apply(starts(guarded), proposed_of(guarded)), atol=2e-3
    )


def test_a_loop_that_guards_by_itself_logs_what_was_proposed(tmp_path):
    with brink.gym.Recorder(gymnasium.make("CartPole-v1"), tmp_path / "run.npz", fell) as env:
        env.reset(seed=0)
        for step in range(4):
            if step % 2 == 0:
                env.set_proposed(0)
            if step >= 2:
                env.set_probabilities([0.25, 0.75])
            env.step(1)
    logged = Log.read(tmp_path / "run.npz").optional
    assert logged["column_proposed_action_0"].tolist() == [0, 1, 0, 1] and logged["actions"].tolist() == [[1]] * 4
    assert logged["action_probabilities"][2:].tolist() == [[0.25, 0.75]] * 2


def test_a_recorder_refuses_a_guard_that_does_not_fit(untried, tmp_path):
    for options, error in [
        ({"guard": untried, "features": FEATURES}, brink.Untried),
        ({"guard": untried.with_setting(0.1), "features": list("abcd")}, brink.OtherNames),
        ({"guard": untried.with_setting(0.1), "features": FEATURES, "guard_share": 0}, ValueError),
    ]:
        with pytest.raises(error):
            brink.gym.Recorder(Puck(), tmp_path / "run.npz", fell, **options)


def test_guarded_episodes_have_their_own_agent_and_show_both_actions(
    untried,
    pucks,
    server,
    model_name,
    new_tab,  # noqa: F811
    tmp_path,
):
    server.run("load", model_name, pucks, "--wait")
    model = brink.Client(server.url).model(model_name)
    brink_pucks.record(model, 30, noise=0, agent="v1", guard=untried.with_setting(0.3), guard_share=0.5)
    model.wait()
    guarded = model.episodes(agent="v1+guard")
    assert len(guarded) + len(model.episodes(agent="v1")) == 30
    episode = model.episode(guarded[0]["ordinal"])
    np.testing.assert_allclose(episode.proposed_actions[:-1], policy(episode.states[:-1]), atol=1e-6)

    step = np.flatnonzero((episode.proposed_actions != episode.actions).any(axis=1))[0]
    page = new_tab().open(server.url, f"{model_name}/episodes/{guarded[0]['ordinal']}?step={step}")
    expect(page.get_by_role("region", name="The chosen step")).to_contain_text("changed from the proposed")
    expect(page.get_by_role("heading", name="Guard")).to_be_visible()
    expect(page.get_by_role("cell", name="at this step")).to_be_visible(timeout=60_000)

    # A file keeps both too, and they are no features.
    again = brink.Client(server.url).model(f"{model_name}-again")
    server.run("load", again.name, brink_pucks.record(tmp_path / "run.npz", 9, guard=untried.with_setting(0.3)))
    assert again.wait().settings["features"] == FEATURES and not again.status().settings.get("columns")
    assert again.episode(0).proposed_actions.shape == again.episode(0).actions.shape
