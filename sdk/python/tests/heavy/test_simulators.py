"""BatchRecorder with torch and JAX, and its adapters with the real rsl_rl and TorchRL."""

import brink_batches as batches
import numpy as np
import pytest
import torch
from brink_batches import Simulator
from brink_episodes import assert_both_ends, assert_same, crashed, read, witnessed
from tensordict import TensorDict

import brink


class Distant(torch.Tensor):
    """Takes the way of a GPU's tensors, on a machine without one."""

    is_cpu = False


def to_device(array):
    return torch.from_numpy(array).as_subclass(Distant)


def to_jax(array):
    import jax

    return jax.numpy.array(array)


@pytest.mark.parametrize("sample", [1, 0.5])
@pytest.mark.parametrize("finals", [True, False])
@pytest.mark.parametrize("convert", [torch.from_numpy, to_device, to_jax])
def test_tensors_are_logged_as_arrays_are(convert, finals, sample, tmp_path):
    simulator = Simulator(4)
    with brink.BatchRecorder(tmp_path / "run.npz", sample=sample) as recorder:
        batches.record(simulator, recorder, 120, finals, convert)
    assert_same(read(recorder.path), simulator.episodes(finals, None if sample == 1 else [1, 3]))


class Landers:
    num_envs, num_actions, max_episode_length, device, cfg = 4, 2, 100, "cpu", {}

    def __init__(self, finals):
        self.simulator, self.finals = Simulator(self.num_envs, "LunarLanderContinuous-v3"), finals
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long)

    def get_observations(self, states=None):
        return TensorDict(
            {"policy": torch.tensor(self.simulator.states if states is None else states)}, [self.num_envs]
        )

    def step(self, actions):
        _, rewards, fell, timed_out = map(torch.as_tensor, self.simulator.step(actions.numpy().copy()))
        extras = {"final_obs": self.get_observations(self.simulator.finals)} if self.finals else {}
        return (
            self.get_observations(),
            rewards.float(),
            (fell | timed_out).long(),
            extras | {"time_outs": timed_out & ~fell},
        )


@pytest.mark.parametrize("finals", [True, False])
def test_rsl_rl_trains_through_the_recorder(finals, tmp_path):
    from rsl_rl.runners import OnPolicyRunner

    inner = Landers(finals)
    env = brink.rsl_rl.Recorder(inner, tmp_path / "run.npz", fatal=crashed)
    network = {"class_name": "MLPModel", "hidden_dims": [16]}
    config = {"num_steps_per_env": 110, "save_interval": 100, "obs_groups": {"actor": ["policy"], "critic": ["policy"]}}
    config |= {"algorithm": {"class_name": "PPO", "num_learning_epochs": 1}, "critic": network}
    config["actor"] = network | {"distribution_cfg": {"class_name": "GaussianDistribution"}}
    torch.manual_seed(0)
    OnPolicyRunner(env, config).learn(4, init_at_random_ep_len=True)
    env.close()
    assert inner.episode_length_buf.any()
    assert_both_ends(inner.simulator.episodes())
    assert_same(read(env.recorder.path), inner.simulator.episodes(finals))


@pytest.mark.parametrize(("count", "resets"), [(1, False), (3, False), (3, True)])
@pytest.mark.parametrize("name", ["CartPole-v1", "LunarLanderContinuous-v3"])
def test_torchrl_batches_are_logged_as_the_environments_ran(name, count, resets, tmp_path):
    from torchrl.collectors import Collector
    from torchrl.envs import GymWrapper, SerialEnv

    made = []

    def make():
        made.append(witnessed(name))
        return GymWrapper(made[-1])

    env = make() if count == 1 else SerialEnv(count, make)
    env.set_seed(0)
    torch.manual_seed(0)
    collector = Collector(env, frames_per_batch=count * 107, total_frames=count * 107 * 4, reset_at_each_iter=resets)
    for witness in made:  # forget the steps with which the collector tried the environment
        witness.seen = witness.seen[-1:] if witness.seen and not witness.seen[-1]["rewards"] else []
    assert (
        sum(batch.numel() for batch in brink.torchrl.record(collector, tmp_path / "run.npz", crashed))
        == count * 107 * 4
    )
    expected = [episode for witness in made for episode in witness.episodes]
    assert np.sum([len(episode["rewards"]) for episode in expected]) == count * 107 * 4
    assert_same(read(tmp_path / "run.npz"), expected)
