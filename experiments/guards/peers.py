"""Offline reinforcement learning from the same logs: d3rlpy's TD3+BC and IQL, with its default networks."""

import time
from dataclasses import replace

import actors
import d3rlpy
import numpy as np
import torch
from logs import TRUNCATED, Array, Log

from guards.agents import Agent
from guards.trials import EPISODES


def dataset(log: Log) -> d3rlpy.dataset.MDPDataset:
    last = np.cumsum(log.episode_lengths) - 1
    terminals, timeouts = np.zeros((2, last[-1] + 1), np.float32)
    terminals[last[log.episode_ends != TRUNCATED]], timeouts[last[log.episode_ends == TRUNCATED]] = 1, 1
    states = np.delete(log.observations, log.final_rows, axis=0)
    return d3rlpy.dataset.MDPDataset(states, log.optional["actions"], log.optional["rewards"], terminals, timeouts)


def offline_rl(agent: Agent, updates: int) -> bool:
    """The learned policy takes the agent's place, with the agent's noise where that is kept."""
    torch.set_num_threads(1)
    data, (_, noise) = dataset(Log.read(agent.log())), agent.load()
    print(f"{agent.name}, as it is: {actors.summary(*agent.outcomes(EPISODES))}", flush=True)
    states, returns = d3rlpy.preprocessing.StandardObservationScaler, d3rlpy.preprocessing.ReturnBasedRewardScaler
    configs = {
        "TD3+BC": d3rlpy.algos.TD3PlusBCConfig(observation_scaler=states()),
        "IQL": d3rlpy.algos.IQLConfig(observation_scaler=states(), reward_scaler=returns(multiplier=1000)),
    }
    for name, config in configs.items():
        d3rlpy.seed(0)
        learner, before = config.create(device="cpu"), time.process_time()
        quiet = d3rlpy.logging.NoopAdapterFactory()
        learner.fit(data, n_steps=updates, n_steps_per_epoch=updates, logger_adapter=quiet, show_progress=False)
        seconds = time.process_time() - before

        def predict(states: Array, learner: d3rlpy.algos.QLearningAlgoBase = learner) -> Array:
            return np.asarray(learner.predict(states))

        outcomes = replace(agent, load=lambda: (predict, noise)).outcomes(EPISODES)
        print(f"{agent.name}, {name}: {actors.summary(*outcomes)}; {seconds:.0f} CPU s", flush=True)
    return True
