"""A locally weighted logistic forecast in NumPy, fitted for many states at once."""

import numpy as np
from logs import TRUNCATED, Array, Log
from scipy.spatial import cKDTree
from scipy.special import expit, logit

from bench.peer import cover, scaled

HORIZON, NEIGHBOURS, PENALTY = 20, 256, 0.1


class ForecastPeer:
    def __init__(self, log: Log, epsilon: float) -> None:
        self.mean, self.deviation = (
            log.observations.mean(axis=0, dtype=float),
            log.observations.std(axis=0, dtype=float),
        )
        z = scaled(log.observations, self.mean, self.deviation)
        representatives, node = cover(z, epsilon)
        self.tree, self.centres = cKDTree(representatives), np.zeros_like(representatives)
        np.add.at(self.centres, node, z / np.bincount(node)[node, None])
        self.failed = np.bincount(node, log.fails_within(HORIZON))
        self.known = np.bincount(node, log.per_state(log.episode_ends != TRUNCATED) | (log.steps_left >= HORIZON))

    def risk(self, states: Array) -> Array:
        z = scaled(states, self.mean, self.deviation)
        distance, near = self.tree.query(z, min(NEIGHBOURS, self.tree.n), workers=-1)
        kernel = np.exp(-3 * np.square(distance / np.maximum(distance[:, -1:], 1e-12)))
        failed, known = kernel * self.failed[near], kernel * self.known[near]
        risk: Array = failed.sum(axis=1) / np.maximum(known.sum(axis=1), 1e-12)
        mixed = np.flatnonzero((risk > 1e-9) & (risk < 1 - 1e-9))
        for rows in np.array_split(mixed, len(mixed) // 16 + 1):
            risk[rows] = fit(self.centres[near[rows]] - z[rows, None], failed[rows], known[rows], risk[rows])
        return risk


def fit(offsets: Array, failed: Array, known: Array, rate: Array) -> Array:
    """Newton's method on a stack of logistic regressions. Returns each one's probability at the origin."""
    design = np.pad(offsets, ((0, 0), (0, 0), (1, 0)), constant_values=1)
    penalty = np.r_[1e-9, [PENALTY] * offsets.shape[2]]
    beta = np.zeros((len(design), len(penalty)))
    beta[:, 0] = logit(rate)
    active = np.arange(len(design))
    for _ in range(50):
        if not len(active):
            break
        x, turned = design[active], design[active].transpose(0, 2, 1)
        p = expit(x @ beta[active, :, None])
        expected = known[active, :, None] * p
        slope = turned @ (failed[active, :, None] - expected) - (penalty * beta[active])[..., None]
        step = np.linalg.solve(turned @ (x * (expected * (1 - p))) + np.diag(penalty), slope)
        largest = np.abs(x @ step).max(axis=1)
        beta[active] += step[..., 0] / np.maximum(largest / 6, 1)
        active = active[largest[:, 0] > 0.01]
    risk: Array = expit(beta[:, 0])
    return risk
