import json
import subprocess
import sys

import numpy as np
import pytest

import brink

BOX = {"type": "box", "low": [0, None], "high": [100, None]}
CHOLESKY = [[0.1], [1, 2]]
EXPERTS = {"metric": [0.1], "prototypes": [[15]], "weights": [1], "actions": [[1.5, 4]]}


def document(action=BOX, **parts):
    environment = {"observation": {"size": 1}, "action": action}
    return {"format": "brink-policy", "version": 1, "environment": environment, **parts}


def test_actions_are_in_the_environments_units():
    policy = brink.Policy(document(experts=EXPERTS, cholesky=CHOLESKY))
    assert policy.act([15]).tolist() == [87.5, 2]
    assert policy.act([80]) == pytest.approx([50, 0])


def test_noise_has_the_policys_covariance():
    policy, rng = brink.Policy(document(experts=EXPERTS, cholesky=CHOLESKY)), np.random.default_rng(0)
    actions = np.array([policy.act([80], rng=rng) for _ in range(5000)])
    np.testing.assert_allclose(np.cov(actions.T), [[25, 5], [5, 5]], rtol=0.1)


def test_softmax_draws_follow_the_probabilities():
    network = {"shift": [0], "scale": [1], "layers": [[[1, 0], [0, 0], [-1, 0]]]}
    policy = brink.Policy(document({"type": "discrete", "n": 3, "start": 5}, network=network))
    rng, state, chances = np.random.default_rng(0), [np.log(2)], [4 / 7, 2 / 7, 1 / 7]
    assert policy.probabilities(state) == pytest.approx(chances)
    assert np.bincount([policy.act(state, rng=rng) - 5 for _ in range(5000)]) / 5000 == pytest.approx(chances, abs=0.03)


def test_controllers_need_the_step():
    steps = [{"gain": [[0], [gain]], "offset": [5, 1], "cholesky": CHOLESKY} for gain in (2, 3)]
    policy = brink.Policy(document(steps=steps))
    assert [policy.act([10], step).tolist() for step in (0, 1, 9)] == [[100, 21], [100, 31], [100, 31]]
    with pytest.raises(ValueError, match="pass step"):
        policy.act([10])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "not a Brink policy"),
        ({"version": 2}, "format version 2"),
        ({"cholesky": [[1]]}, "cholesky must be finite numbers of shape"),
        ({"experts": EXPERTS | {"actions": [[None, 1]]}}, "actions must be finite"),
        ({"experts": {}}, "it has no 'weights'"),
        ({"steps": []}, "exactly one"),
    ],
)
def test_a_bad_file_is_named(tmp_path, change, message):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps(document(experts=EXPERTS, cholesky=CHOLESKY) | change))
    with pytest.raises(ValueError, match=f"bad.json: .*{message}"):
        brink.Policy.load(path)


@pytest.mark.parametrize("observation", [[], [1, 2], [np.nan]])
def test_a_bad_observation_is_refused(observation):
    with pytest.raises(ValueError, match="the observation"):
        brink.Policy(document(experts=EXPERTS, cholesky=CHOLESKY)).act(observation)


def test_needs_no_gymnasium():
    code = "import sys; sys.modules['gymnasium'] = None; import brink; brink.Policy"
    subprocess.run([sys.executable, "-c", code], check=True)
