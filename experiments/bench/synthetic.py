"""The benchmark's made-up logs."""

import numpy as np
from logs import FATAL, SAFE, Log

STAYS, STAY_STATES, MEASUREMENTS = 19_286, 14, 47


def patients(memory: float = 0.97) -> Log:
    """270,000 states of 47 independent normal features, each of which keeps `memory` of its value over a step."""
    random = np.random.default_rng(0)
    states = random.standard_normal((STAYS, STAY_STATES, MEASUREMENTS), np.float32)
    for step in range(1, STAY_STATES):
        states[:, step] = memory * states[:, step - 1] + np.sqrt(1 - memory**2) * states[:, step]
    ends = np.where(states[:, -1, 0] > 1.2, FATAL, SAFE)
    return Log(states.reshape(-1, MEASUREMENTS), np.full(STAYS, STAY_STATES - 1), ends)


def jittered(log: Log, copies: int, share: float = 0.05) -> Log:
    """Copies of a log, with noise of a share of each feature's deviation on every state."""
    states = np.tile(log.observations.astype(np.float32), (copies, 1))
    noise = np.random.default_rng(0).standard_normal(states.shape, np.float32)
    states += noise * (share * log.observations.std(axis=0)).astype(np.float32)
    named = {name: values for name, values in log.optional.items() if name == "feature_names"}
    return Log(states, np.tile(log.episode_lengths, copies), np.tile(log.episode_ends, copies), named)
