"""`brink.fit` and `brink.serve`, which need no server of the user's own."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from brink_carts import carts
from brink_fixtures import environment, run, wait_until

import brink
from brink.importers import from_episodes

NEAR_THE_EDGE = {"x": 0.9, "v": 0.04}


def frame_of(episodes):
    tables = [
        pd.DataFrame(e.observations, columns=["x", "v"]).assign(episode=i, terminated=False)
        for i, e in enumerate(episodes)
    ]
    for table in tables:
        table.loc[len(table) - 1, "terminated"] = True
    return pd.concat(tables, ignore_index=True)


@pytest.fixture(scope="module")
def frame():
    return frame_of(carts(300, 0))


@pytest.fixture(scope="module")
def fitted(frame):
    return brink.fit(frame, fatal={"left": "terminated && x < -1", "right": "terminated && x > 1"}, horizon=10)


def test_a_frame_a_file_and_arrays_give_one_forecast(frame, tmp_path):
    frame.to_parquet(path := tmp_path / "-odd name.parquet")
    forms = [frame, path, {name: frame[name].to_numpy() for name in frame}, frame.set_index("episode")]
    forecasts = [brink.fit(form, fatal="terminated && abs(x) > 1", horizon=10) for form in forms]
    run("fit", path, "--fatal", "terminated && abs(x) > 1", "--horizon", "10", "--out", tmp_path / "own.onnx")
    risks = {forecast.risk(NEAR_THE_EDGE) for forecast in [*forecasts, brink.Forecast.load(tmp_path / "own.onnx")]}
    assert len(risks) == 1 and risks.pop() > 0.9


def test_every_result_is_drawn(fitted, tmp_path):
    answer, scores, modes, report = (
        fitted.explain(NEAR_THE_EDGE),
        fitted.evaluate(frame_of(carts(80, 1))),
        fitted.failure_modes(),
        fitted.report(),
    )
    assert answer.risk_by_cause["right"] > 0.9 and "By cause: right" in answer._repr_html_()
    assert scores["held_out"]["episodes"] == 80 and scores["average_precision"] > 0.8
    assert f"Average precision {scores['average_precision']:.3f}" in scores._repr_html_()
    assert {mode["cause"] for mode in modes["modes"]} == {"left", "right"} and "right: more" in modes._repr_html_()
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().lower().startswith(
        "<!doctype"
    ) and "<script" not in report._repr_html_()
    assert pickle.loads(pickle.dumps(fitted)).risk(NEAR_THE_EDGE) == answer.risk


def test_a_matrix_has_a_group_for_each_row(frame):
    states = np.stack([frame[["x", "v"]], np.random.default_rng(0).normal(size=(len(frame), 2))], axis=1)
    log = {"observations": states, "episode": frame.episode, "terminated": frame.terminated}
    forecast = brink.fit(log, fatal="terminated && abs(obs_0_0) > 1", horizon=10)
    [cart, noise] = forecast.explain(np.array([[0.9, 0.04], [0, 0]])).groups
    assert (cart["name"], noise["name"]) == ("obs_0", "obs_1") and cart["share"] > 0.95


def test_faults_name_their_cause(frame):
    with pytest.raises(brink.BrinkError, match="(?s)the data.*--fatal"):
        brink.fit(frame)
    with pytest.raises(brink.BrinkError, match="speed"):
        brink.fit(frame, fatal="speed > 1")
    with pytest.raises(TypeError, match="as text"):
        brink.fit(frame, fatal=lambda step: True)
    with pytest.raises(TypeError, match="Name them"):
        brink.fit(frame.to_numpy())


def test_progress_shows_and_ctrl_c_stops_the_work(tmp_path):
    script = """
import signal, sys, numpy as np, brink
signal.signal(signal.SIGINT, signal.default_int_handler)  # which a job in the background does not inherit
sys.modules["ipykernel"] = sys
random = np.random.default_rng(0)
log = {"observations": random.normal(size=(600_000, 12)), "terminals": random.random(600_000) < 0.005}
brink.fit(log, fatal="terminated && obs_0 > 0")
"""
    env = environment({"TMPDIR": tmp_path})
    with subprocess.Popen(
        [sys.executable, "-c", script], env=env, stderr=subprocess.PIPE, start_new_session=True
    ) as child:
        shown = b""
        while b"fitting" not in shown:
            assert (more := child.stderr.read1()), shown
            shown += more
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate()[1]
    with pytest.raises(ProcessLookupError):
        os.killpg(child.pid, 0)
    assert not list(tmp_path.glob("brink-*"))


def test_a_private_server_needs_its_token_and_keeps_only_what_it_is_told_to(tmp_path):
    for data, kept in (None, []), (tmp_path / "data", ["carts"]):
        with brink.serve(data) as client:
            from_episodes(carts(100, 0), client.model("carts"), features=["x", "v"])
            client.model("carts").wait()
            assert client.model("carts").explain(NEAR_THE_EDGE).risk > 0.9
            assert client.model("carts").picture(0).startswith(b"\x89PNG")
            with pytest.raises(brink.Denied):
                brink.Client(client.url).models()
        with pytest.raises(brink.Unreachable):
            client.models()
        with brink.serve(data) as client:
            assert [status.name for status in client.models()] == kept


def test_a_private_server_ends_with_a_killed_process(tmp_path):
    script = "import brink, os\nwith brink.serve() as c: c.model('m').create(['x']); os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script], env=environment({"TMPDIR": tmp_path})).returncode == -9
    wait_until(lambda: not list(tmp_path.glob("brink-*")), "the server to clean up")


def test_the_binary_and_the_package_are_one_release():
    assert run("--version").stdout.split()[-1] == brink.__version__
