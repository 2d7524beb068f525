import hashlib
import math
import multiprocessing
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from brink_carts import carts, learned

import brink

SIDES = [{"name": "left", "rule": "x < -0.9"}, {"name": "<right>", "rule": "x > 0.9"}]
STATES = carts(1, 5)[0].observations


@pytest.fixture(scope="module")
def model(server):
    groups = [{"name": "cart", "features": ["x", "v"]}]
    derived = [{"name": "ratio", "expression": "x / (v + 1)"}]
    return learned(server, "forecast-carts", carts(60, 1), causes=SIDES, groups=groups, derived=derived, history=4)


def test_names_are_matched_and_shapes_kept(model):
    forecast = model.forecast()
    risks = forecast.risk(STATES)
    assert risks.shape == (len(STATES),) and forecast.risk(STATES[:0]).shape == (0,)
    x, v = STATES[3].tolist()
    for state in (STATES[3], [x, v], (x, v), {"v": v, "x": x}, STATES[3].astype(float)):
        assert type(forecast.risk(state)) is float
        assert forecast.risk(state) == pytest.approx(risks[3], abs=1e-6)
    np.testing.assert_array_equal(forecast.risk(pd.DataFrame({"v": STATES[:, 1], "x": STATES[:, 0]})), risks)
    with pytest.raises(brink.OtherNames):
        forecast.risk({"x": x, "w": v})


def test_a_models_risks_are_those_of_its_explanations(model):
    np.testing.assert_allclose(model.risk(STATES), model.explain(STATES).risk, atol=1e-5)
    assert model.risk(STATES[3], horizon=80) == pytest.approx(model.explain(STATES[3]).risk_by_horizon[80], abs=1e-5)


def test_risk_at_any_horizon_lies_on_the_curve(model):
    forecast, state = model.forecast(), [0.5, 0.02]
    curve = forecast.explain(state).risk_by_horizon
    assert curve[10] == forecast.risk(state) and curve[1] < 0.1 < curve[80]
    for horizon in (1, 10, 12, 80, 100, forecast.horizons[-1]):
        want = np.interp(horizon, list(curve), list(curve.values()))
        assert forecast.risk(state, horizon=horizon) == pytest.approx(want)


def test_a_history_can_be_given_in_three_ways(model):
    forecast = model.forecast()
    want = forecast.risk(STATES, consecutive=True)
    assert abs(want - forecast.risk(STATES)).max() > 1e-4
    each = [forecast.risk(state, history=STATES[:at]) for at, state in enumerate(STATES)]
    np.testing.assert_allclose(each, want, atol=1e-6)
    np.testing.assert_allclose(forecast.risk(STATES[9:], history=STATES[:9], consecutive=True), want[9:], atol=1e-6)
    np.testing.assert_allclose(forecast.risk(STATES[9:11], history=[STATES[:9], STATES[1:10]]), want[9:11], atol=1e-6)


@pytest.mark.parametrize(
    ("states", "options", "message"),
    [
        ([0.0], {}, "1 values, but the forecast has 2 features"),
        (np.zeros((3, 5)), {}, "5 values"),
        ([0, math.nan], {}, r"value 1 of state 0 \('v'\) is NaN"),
        ([[0, 0]] * 300 + [[math.inf, 0]], {}, "value 0 of state 300"),
        ([1, -1], {}, "a derived feature"),
        ([0, 0], {"history": [[0, math.nan]]}, "the history"),
        ([[0, 0]] * 3, {"history": [STATES]}, "each of the 3 states"),
        ([0, 0], {"horizon": 0}, "between 1 and 160"),
        ([0, 0], {"horizon": 161}, "fit with a longer horizon"),
    ],
)
def test_bad_input_is_refused(model, states, options, message):
    with pytest.raises(ValueError, match=message):
        model.forecast().risk(states, **options)


def test_an_explanation_shows_its_causes_curve_and_groups(model):
    for explainer in (model, model.forecast()):
        explanation = explainer.explain([0.7, 0.03])
        assert max(explanation.risk_by_cause, key=explanation.risk_by_cause.get) == "<right>"
        assert "risk_by_cause" in repr(explanation)
        page = explanation._repr_html_()
        assert all(part in page for part in ("&lt;right&gt;", "within 80 steps", "cart", "doubt", explanation.forecast))


def resealed(data):
    return data[:-64] + hashlib.sha256(data[:-76]).hexdigest().encode()


def test_a_bad_file_is_refused_with_its_cause(model, tmp_path):
    data, path = bytes(model.forecast()), tmp_path / "bad.onnx"
    cases = [
        (b"", "empty"),
        (b"episode,step,x\n", "not a forecast that Brink wrote"),
        (data[:20], "cut short"),
        (data[:-1], "cut short"),
        (resealed(data.replace(b"version\x12\x011", b"version\x12\x012")), "version 2.*upgrade"),
        (resealed(data.replace(b"kind\x12\x08forecast", b"kind\x12\x08sentinel")), "holds a 'sentinel'"),
        (resealed(data.replace(b'"horizons"', b'"horizonz"')), "damaged"),
        (resealed(data.replace(b"MatMul", b"MatMux")), "cannot open"),
    ]
    for at in np.random.default_rng(0).integers(10, len(data), 30):
        cases.append((data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], "checksum"))
    for content, message in cases:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"{re.escape(str(path))}: .*{message}"):
            brink.Forecast.load(path)


def test_threads_forks_and_pickles_share_a_forecast(model):
    forecast = model.forecast()
    states = list(STATES) * 20
    want = [forecast.risk(state) for state in states]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(forecast.risk, states)) == want
    assert pickle.loads(pickle.dumps(forecast)).risk(states[0]) == want[0]
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(forecast.risk(states[0])))
    child.start()
    assert ours.poll(60) and ours.recv() == want[0]
    child.join()


def test_a_forecast_is_fetched_again_only_when_it_has_changed(server, model_name):
    model = brink.Client(server.url).model(model_name)
    model.create(["x", "v"], horizon=10)
    with pytest.raises(brink.Conflict, match="no transitions"):
        model.forecast()
    learned(server, model_name, [episode for episode in carts(20, 1) if episode.end == "safe"])
    with pytest.raises(brink.Conflict, match="no failure"):
        model.forecast()
    learned(server, model_name, carts(30, 2))
    first = model.forecast()
    assert model.forecast() is first
    learned(server, model_name, carts(30, 3))
    assert first.id != model.forecast().id == model.explain([0, 0]).forecast
