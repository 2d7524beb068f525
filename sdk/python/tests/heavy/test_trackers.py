"""Each real tracker, offline."""

import json

import brink_batches as batches
import gymnasium
import pytest
from brink_batches import Simulator
from brink_episodes import FATAL, play

import brink


def record(to, track):
    """Return the failure rate."""
    simulator = Simulator(16)
    with brink.BatchRecorder(
        to, ["x", "v", "angle", "spin"], track=track, settings={"horizon": 5}, track_interval=600
    ) as recorder:
        batches.record(simulator, recorder, 300, True)
        recorder.set_training_step(77)
    episodes = simulator.episodes()
    return sum(episode["end"] == FATAL for episode in episodes) / len(episodes)


def assert_figures(figures, rate):
    assert figures["brink/failure_rate"] == pytest.approx(rate, abs=1e-6)
    assert 0 < figures["brink/mean_risk"] < 1
    top = {name.rpartition("/")[2]: value for name, value in figures.items() if "top_features" in name}
    assert max(top, key=top.get) in ("angle", "spin")


def events(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(str(folder)).Reload()


def test_tensorboard_with_a_file(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "board") as writer:
        rate = record(tmp_path / "run.npz", writer)
    found = events(tmp_path / "board")
    assert_figures({tag: found.Scalars(tag)[-1].value for tag in found.Tags()["scalars"]}, rate)
    [picture] = found.Images("brink/episode")
    assert picture.step == 77 and picture.width > 1000


def test_causes_have_rates_of_their_own(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    fatal = {
        "left/side": lambda step: step.terminated and step.observation[2] < 0,
        "right": lambda step: step.terminated,
    }
    with SummaryWriter(tmp_path / "board") as writer:
        with brink.gym.Recorder(gymnasium.make("CartPole-v1"), tmp_path / "run.npz", fatal, track=writer) as env:
            play(env, 3000)
        left, right, both = (
            events(tmp_path / "board").Scalars(f"brink/failure_rate{name}")[-1]
            for name in ("_by_cause/left_side", "_by_cause/right", "")
        )
    assert 0.3 < left.value < 0.7 and left.value + right.value == pytest.approx(both.value) and both.step == 3000


def test_wandb_with_a_server(server, model_name, tmp_path, monkeypatch):
    for name, value in {
        "MODE": "offline",
        "ERROR_REPORTING": "false",
        "CACHE_DIR": tmp_path,
        "CONFIG_DIR": tmp_path,
    }.items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    import wandb

    with wandb.init(dir=tmp_path) as run:
        run.log({"loss": 1}, step=1000)
        rate = record(brink.Client(server.url).model(model_name), run)
        figures = json.loads(json.dumps(dict(run.summary), default=str))
    wandb.teardown()
    assert_figures(figures, rate)
    assert figures["brink/step"] == 77 and list(
        tmp_path.glob("wandb/offline-run-*/files/media/images/brink/episode*.png")
    )


def test_mlflow_with_a_server(server, model_name, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    import mlflow

    mlflow.set_tracking_uri((tmp_path / "runs").as_uri())
    with mlflow.start_run() as run:
        rate = record(brink.Client(server.url).model(model_name), mlflow)
    assert_figures(mlflow.get_run(run.info.run_id).data.metrics, rate)
    assert mlflow.MlflowClient().get_metric_history(run.info.run_id, "brink/mean_risk")[-1].step == 77
    assert list((tmp_path / "runs").rglob("*.png"))


def test_a_tracker_that_fails_does_not_stop_the_recording(tmp_path, caplog):
    class Full:
        def add_scalar(self, *_):
            raise OSError("no space")

    with brink.BatchRecorder(tmp_path / "run.npz", track=Full()) as recorder:
        batches.record(Simulator(2), recorder, 50, True)
    assert recorder.path.exists() and recorder.lost_steps == 0 and "the tracker misses figures" in caplog.text
    with pytest.raises(TypeError, match="track must be"):
        brink.BatchRecorder(tmp_path / "other.npz", track="tensorboard")
