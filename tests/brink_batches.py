"""A simulator of many environments, as Isaac Lab and Brax step them, made of plain ones that note their episodes."""

import numpy as np
from brink_episodes import FATAL, LIMITS, witnessed


class Simulator:
    """It resets within the step, and overwrites its buffers."""

    def __init__(self, count, name="CartPole-v1"):
        self.envs, self._limit = [witnessed(name) for _ in range(count)], LIMITS[name]
        self.states = np.array([env.reset(seed=seed)[0] for seed, env in enumerate(self.envs)])
        self.finals = self.states.copy()
        for seed, env in enumerate(self.envs):
            env.action_space.seed(seed)

    def step(self, actions=None):
        actions = np.array([env.action_space.sample() for env in self.envs]) if actions is None else actions
        results = []
        for i, (env, action) in enumerate(zip(self.envs, actions, strict=True)):
            self.finals[i], reward, terminated, truncated, _ = env.step(action)
            self.states[i] = env.reset()[0] if terminated or truncated else self.finals[i]
            results.append((reward, terminated, truncated))
        return actions, *map(np.array, zip(*results, strict=True))

    def episodes(self, finals=True, only=None):
        """Without final observations, the state before stands for the last of an episode that has ended."""
        episodes = [episode for i in only or range(len(self.envs)) for episode in self.envs[i].episodes]
        for at, episode in enumerate(episodes):
            if not finals and (episode["end"] == FATAL or len(episode["rewards"]) == self._limit):
                episodes[at] = episode | {"states": episode["states"][:-1] + episode["states"][-2:-1]}
        return episodes


def record(simulator, recorder, steps, finals, convert=np.asarray):
    recorder.start(convert(simulator.states))
    for _ in range(steps):
        actions, rewards, fell, timed_out = map(convert, simulator.step())
        last = convert(simulator.finals) if finals else None
        recorder.step(
            actions, convert(simulator.states), rewards, fatal=fell, truncated=timed_out, final_observations=last
        )
