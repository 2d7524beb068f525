"""Episodes sampled from ICU-Sepsis, an MDP that its authors fitted to MIMIC-III (github.com/icu-sepsis/icu-sepsis)."""

from dataclasses import dataclass

import numpy as np
from logs import FATAL, SAFE, Array, Log, data_sets

LIVE = 713  # states; the next two are death and survival
DEATH = 713


@dataclass
class Sepsis:
    transitions: Array  # by state, action and next state
    start: Array
    clinicians: Array  # their policy, by state and action
    centres: Array  # the 47 features of each live state

    @classmethod
    def read(cls) -> "Sepsis":
        with np.load(data_sets() / "public" / "icu-sepsis" / "dynamics.npz") as file:
            return cls(file["tx_mat"], file["d_0"], file["expert_policy"], file["state_cluster_centers"][:LIVE])

    def death_probabilities(self, policy: Array | None = None) -> Array:
        """The exact probability of death from each live state, under the clinicians' policy or another."""
        policy = self.clinicians if policy is None else policy
        chain = np.einsum("sa,sat->st", policy[:LIVE], self.transitions[:LIVE])
        return np.linalg.solve(np.eye(LIVE) - chain[:, :LIVE], chain[:, DEATH])

    def death_rate(self, policy: Array | None = None) -> float:
        return float(self.start[:LIVE] @ self.death_probabilities(policy))

    def sample(self, episodes: int, seed: int) -> tuple[Log, Array]:
        """A log of the clinicians' episodes, and the MDP's state in each of its rows.

        The ends have no features, so an episode's last live state stands for its final one.
        """
        random = np.random.default_rng(seed)

        def draw(probabilities: Array) -> int:
            shares = probabilities.cumsum()
            return int(shares.searchsorted(random.random() * shares[-1], side="right"))

        states, actions, lengths, ends = [], [], [], []
        for _ in range(episodes):
            state, steps = draw(self.start), 0
            while state < LIVE:
                states.append(state)
                actions.append(draw(self.clinicians[state]))
                state, steps = draw(self.transitions[state, actions[-1]]), steps + 1
            states.append(states[-1])
            lengths.append(steps)
            ends.append(FATAL if state == DEATH else SAFE)
        observations = self.centres[states].astype(np.float32)
        optional = {"actions": np.array(actions, np.float32)[:, None]}
        return Log(observations, np.array(lengths), np.array(ends, np.uint8), optional), np.array(states)
