import brink_pucks
import cartpole
import pytest
from brink_fixtures import run

import brink


@pytest.fixture(scope="package")
def pole(tmp_path_factory):
    """A log of 30,000 steps of a CartPole agent that fails more often than not."""
    log = cartpole.record(cartpole.AGENTS["wobbly"], 30_000, seed=77)
    return log.write(tmp_path_factory.mktemp("logs") / "pole.npz")


@pytest.fixture(scope="package")
def live(server, pole):
    """The name of a model of that log."""
    server.run("load", "actions-pole", pole, "--wait")
    return "actions-pole"


@pytest.fixture(scope="package")
def pucks(tmp_path_factory):
    """A log of the puck's policy with noise."""
    return brink_pucks.record(tmp_path_factory.mktemp("logs") / "pucks.npz")


@pytest.fixture(scope="package")
def untried(pucks):
    out = pucks.with_name("guard.onnx")
    run("guard", pucks, "--action-names", "force along x,force along y", "--out", out)
    return brink.Guard.load(out)


@pytest.fixture(scope="package")
def pole_guard(tmp_path_factory):
    """An untried guard for a deterministic CartPole policy, from a log of it with random exploration."""
    folder = tmp_path_factory.mktemp("logs")
    log = cartpole.record(cartpole.exploring(cartpole.leaning, 0.2), 50_000, seed=5, probabilities=False)
    run("guard", log.write(folder / "leaning.npz"), "--out", folder / "guard.onnx")
    return brink.Guard.load(folder / "guard.onnx")
