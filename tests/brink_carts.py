"""Small logs whose forecasts are quick to fit."""

import numpy as np

import brink
from brink.importers import Episode, from_episodes


def carts(count, seed, noise=0, offset=0.0):
    """Carts drift along a table, and fall off its left or its right end unless they are parked first."""
    rng, episodes = np.random.default_rng(seed), []
    for _ in range(count):
        x, v, states = rng.uniform(-0.5, 0.5), rng.normal(0, 0.02), []
        while len(states) < 60 and not (states and abs(states[-1][0] - offset) > 1):
            states.append([x + offset, v, *rng.normal(size=noise)])
            x, v = x + v, 0.97 * v + rng.normal(0, 0.005)
        episodes.append(Episode(np.array(states, np.float32), end="fatal" if len(states) < 60 else "safe"))
    return episodes


def walks(count, seed):
    """Walks on a grid of 8 by 6 cells, whose last column is lava."""
    rng, episodes = np.random.default_rng(seed), []
    for _ in range(count):
        states = [(0, rng.integers(6))]
        while len(states) < 80 and states[-1][0] < 7:
            states.append(np.clip(np.add(states[-1], [(1, 0), (-1, 0), (0, 1), (0, -1)][rng.integers(4)]), 0, (7, 5)))
        episodes.append(Episode(np.array(states, np.float32), end="fatal" if states[-1][0] == 7 else "truncated"))
    return episodes


def learned(server, name, episodes, **settings):
    model, width = brink.Client(server.url).model(name), episodes[0].observations.shape[1]
    features = ["x", "v", *(f"noise{j}" for j in range(width - 2))]
    from_episodes(episodes, to=model, features=features, settings={"horizon": 10} | settings)
    model.wait()
    return model
