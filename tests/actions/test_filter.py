"""The action filter from the command, over HTTP and in Python."""

import json

import numpy as np
import pytest
from brink_fixtures import run

import brink

LIMITS = {
    "anchor": [0.1, 0],
    "low": [-1, -1],
    "high": [1, None],
    "linear": [{"weights": [100, 100], "at_most": 120}],
    "balls": [{"center": [0, 0], "radius": 1.3}],
}


def feasible(actions):
    x, y = np.array(actions, np.float64).T
    return (abs(x) <= 1) & (y >= -1) & (100 * x + 100 * y <= 120) & (np.hypot(x, y) <= 1.3)


def test_all_three_give_the_same_feasible_actions(server, tmp_path):
    (path := tmp_path / "limits.json").write_text(json.dumps(LIMITS))
    actions, safe = np.random.default_rng(0).normal(size=(300, 2)), brink.Filter.load(path)
    python = np.array([safe.apply(action) for action in actions])
    assert feasible(python).all() and ((python == actions).all(axis=1) == feasible(actions)).all()
    assert feasible([safe.apply(action) for action in actions.astype(np.float32)]).all()

    lines = run("filter", path, input="\n".join(map(json.dumps, actions.tolist()))).stdout.splitlines()
    np.testing.assert_allclose([json.loads(line) for line in lines], python, atol=1e-12)
    _, answer = server.request("POST", "/v1/filter", {"limits": LIMITS, "actions": actions.tolist()})
    np.testing.assert_allclose([result["action"] for result in answer["results"]], python, atol=1e-12)

    assert "line 2" in run("filter", path, input="[0, 0]\n[null, 0]\n", check=False).stderr
    assert "line 2 is longer" in run("filter", path, input="[0, 0]\n" + "[0, 0] " * 2**18, check=False).stderr
    status, refusal = server.request("POST", "/v1/filter", {"limits": LIMITS, "actions": [[0, 0], [1]]})
    assert status == 400 and "actions[1]" in refusal["message"]


def test_python_takes_any_convex_function():
    safe = brink.Filter([0, 0], convex=[lambda action: abs(action).sum() - 1])
    np.testing.assert_allclose(safe.apply([3, -1]), [0.75, -0.25])
    with pytest.raises(ValueError, match="NaN"):
        safe.apply([np.nan, 0])
    with pytest.raises(ValueError, match=r"not strictly within high\[1\]"):
        brink.Filter([0, 1], low=-1, high=1)
