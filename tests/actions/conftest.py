import cartpole
import pytest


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
