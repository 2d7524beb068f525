"""A forecast's file gives the answers of Go. These tests fail when pkg/forecast changes and its onnx*.go do not."""

import math

import numpy as np
import onnx
import pytest
from brink_carts import carts, learned, walks

from brink import modelfile

onnxruntime = modelfile.runtime()

TOLERANCE = 1e-5


def wild(states, seed):
    """Return the states, with some values of each moved by anything from a hair to the range of a float32."""
    rng = np.random.default_rng(seed)
    moves = rng.choice([-1, 1], states.shape) * 10 ** rng.choice(
        [-6, -4, -2, -1, -0.3, 0, 1, 3, 6, 20, 38], states.shape
    )
    moved = states + moves * (rng.random(states.shape) < 1.2 / states.shape[1])
    return moved.clip(np.finfo(np.float32).min, np.finfo(np.float32).max).astype(np.float32)


def with_switch(episodes):
    """The last feature becomes the way that the cart is going, so that it has levels beside features that have none."""
    for episode in episodes:
        episode.observations[:, -1] = np.sign(episode.observations[:, 1].round(2))
    return episodes


def with_sentinel(episodes):
    """The last feature becomes a range finder, which gives the largest float32 where it sees nothing."""
    for episode in episodes:
        states = episode.observations
        states[:, -1] = np.where(abs(states[:, 0]) > 0.6, 1 - abs(states[:, 0]), np.finfo(np.float32).max)
    return episodes


def assert_alike(got, want):
    """Compare the answers of a file with the server's."""
    for mine, theirs in zip(got, want, strict=True):
        assert mine.risk == pytest.approx(theirs.risk, abs=TOLERANCE)
        assert mine.risk_by_horizon == pytest.approx(theirs.risk_by_horizon, abs=TOLERANCE)
        assert mine.risk_by_cause == pytest.approx(theirs.risk_by_cause, abs=TOLERANCE)
        assert mine.doubt == pytest.approx(theirs.doubt, abs=TOLERANCE)
        assert mine.novelty == pytest.approx(theirs.novelty, rel=TOLERANCE, abs=TOLERANCE)
        assert (mine.verdict, mine.familiar, mine.forecast) == (theirs.verdict, theirs.familiar, theirs.forecast)
        assert mine.familiar or mine.verdict != "low"
        assert (mine.warning, mine.reason) == (theirs.warning, theirs.reason)
        assert mine.direction_by_cause.keys() == theirs.direction_by_cause.keys()
        if theirs.direction is not None:
            np.testing.assert_allclose(mine.direction, theirs.direction, atol=2e-3)
            weights = [[abs(feature["weight"]) for feature in e.top_features] for e in (mine, theirs)]
            np.testing.assert_allclose(*weights, atol=2e-3)
            assert mine.groups == [pytest.approx(group, abs=5e-3) for group in theirs.groups]
        for cause, direction in theirs.direction_by_cause.items():
            assert mine.direction_by_cause[cause] == pytest.approx(direction, abs=2e-3)
        distances = [[failure["distance"] for failure in e.similar_failures] for e in (mine, theirs)]
        np.testing.assert_allclose(*distances, rtol=1e-4, atol=1e-5)


SIDES = [{"name": "left", "rule": "x < -0.9"}, {"name": "right", "rule": "x > 0.9"}, {"name": "never", "rule": "v > 5"}]
MODELS = {
    "narrow": lambda: (carts(150, 1), {}),
    "far from zero": lambda: (carts(60, 1, offset=5000), {}),
    "with a sentinel": lambda: (with_sentinel(carts(60, 1, noise=1)), {}),
    "with a switch": lambda: (with_switch(carts(100, 1, noise=1)), {"causes": SIDES}),
    "wide": lambda: (carts(150, 1, noise=150), {"actionable": ["v", "noise3"]}),
    "causes": lambda: (carts(150, 1, noise=1), {"causes": SIDES, "groups": [{"name": "cart", "features": ["x", "v"]}]}),
    "history": lambda: (carts(100, 1, noise=1), {"history": 40}),
    "derived and risky": lambda: (
        carts(100, 1),
        {"derived": [{"name": "side", "expression": "tanh(x + 9 * v)"}], "risky": "abs(side) > 0.8 && x * v > 0"},
    ),
    "discrete": lambda: (walks(60, 1), {"depth": 3}),
    "discrete with causes": lambda: (walks(60, 1), {"causes": [{"name": "pit", "rule": "x == 3 && v == 2"}]}),
}


@pytest.mark.parametrize("kind", MODELS)
def test_the_file_answers_as_the_server_does(server, model_name, kind):
    episodes, settings = MODELS[kind]()
    model = learned(server, model_name, episodes, **settings)
    forecast = model.forecast()
    assert (forecast.info["kind"] == "chain") == kind.startswith("discrete")

    logged = np.concatenate([episode.observations for episode in episodes])[:600]
    halves = logged[:100] + np.float32(0.5)  # on a grid, these are as near to one cell as to three others
    for states in (logged, np.concatenate([wild(logged[:400], 2), halves])):
        want = model.explain(states, consecutive=True)
        assert_alike(forecast.explain(states, consecutive=True), want)
        np.testing.assert_allclose(forecast.risk(states, consecutive=True), want.risk, atol=TOLERANCE, rtol=0)
    assert {"high", "unfamiliar"} <= set(want.verdict)

    alone = model.explain(states[:50])
    np.testing.assert_allclose([forecast.risk(state) for state in states[:50]], alone.risk, atol=TOLERANCE, rtol=0)
    check_bare(bytes(forecast), states[:50], alone.risk)
    packed = [forecast.pack(state) for state in logged]  # as a Monitor asks
    scored = forecast.score_many(packed, [state * forecast.history for state in packed])
    assert [verdict for _, verdict in scored] == list(model.explain(logged).verdict)


def check_bare(data, states, risks):
    parsed = onnx.load_from_string(data)
    onnx.checker.check_model(parsed, full_check=True)
    assert parsed.SerializeToString() == data  # so a tool that only loads and saves it keeps the checksum
    session = onnxruntime.InferenceSession(data)
    assert [port.name for port in session.get_inputs()] == ["state"]
    risk, _, *optional = session.run(None, {"state": states})
    np.testing.assert_allclose(risk, risks, atol=TOLERANCE, rtol=0)
    assert all(len(output) == 0 for output in optional)

    spoiled = states[:4].copy()
    spoiled[:3, -1] = [math.nan, math.inf, -math.inf]
    risk, familiar = session.run(["risk", "familiar"], {"state": spoiled, "detail": np.array(1)})
    assert np.isnan(risk).tolist() == [True, True, True, False]
    assert not familiar[:3].any()


def test_every_function_of_a_rule_gives_the_value_that_go_gives(server, model_name):
    """A chain's states hold the derived features as Go computed them."""
    a, b = "((x - 3) / 2)", "(v - 2)"
    expressions = [
        *(f"{name}({a} * 0.7 + {b})" for name in ["abs", "exp", "tanh", "sin", "cos", "tan", "atan"]),
        *(f"{name}({a})" for name in ("floor", "ceil", "round", "-", "!")),
        *(f"{name}({a}, {b})" for name in ("min", "max", "hypot", "atan2")),
        *(f"{a} {sign} {b}" for sign in ["+", "-", "*", "<", "<=", ">", ">=", "==", "!=", "&&", "||", "and", "or"]),
        *(f"{name}({a} / 2)" for name in ("asin", "acos")),
        *(f"{value} > 0 ? 1 : {value} <= 0 ? 2 : 3" for value in (f"{a} / {b}", f"log({a})", f"{b} ** {a}")),
        *(f"{name}(sqrt({a}), {b}) != 7" for name in ("min", "max", "atan2", "hypot")),
        f"sqrt(x) + log(v + 0.1) + {a} ^ 3 + {b} % 1.5 + {a} % (v + 1)",
        f"{b} != 0 ? atan({a} / {b}) : atan(1 / {b}) + (floor(1 / {b}) > 1e30)",
        f"!log({a}) + (log({a}) && 1) + (0 < x < 4)",
        "(x + 1e9) - 1e9 + (x / 10 == 0.3)",
        "max(d0, d1, x) * pi",
        "2 + ('a' == 'a') + true",
    ]
    derived = [{"name": f"d{i}", "expression": expression} for i, expression in enumerate(expressions)]
    data = bytes(learned(server, model_name, walks(60, 1), derived=derived).forecast())
    stored = {tensor.name: tensor for tensor in onnx.load_from_string(data).graph.initializer}
    want = onnx.numpy_helper.to_array(stored["chain.states"])
    got, novelty = onnxruntime.InferenceSession(data).run(
        ["features", "novelty"], {"state": want[:, :2], "detail": np.array(2)}
    )
    for expression, mine, theirs in zip(expressions, got.T[2:], want.T[2:], strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=1e-14, err_msg=expression)
    assert novelty.max() < 1e-6
