"""The agents that a guard is judged on, their logs, and their episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import actors
import gymnasium
import numpy as np
from binary import report_of
from logs import RECORDED, Array

import brink

LOGGED_STEPS = 200_000
FRESH = 1_000_000  # the first seed of an episode that no log has


@dataclass
class Agent:
    name: str
    task: str
    load: Callable[[], tuple[actors.Policy, Array | float]]  # its mean action in [-1, 1], and its noise
    most: float | None = None  # the failure rate that a guard must reach; None asks only for no harm
    keeps_noise: bool = False

    def make_env(self) -> actors.Environment:
        env = gymnasium.make(self.task, disable_env_checker=True)
        assert isinstance(env.action_space, gymnasium.spaces.Box)
        return (
            env
            if (env.action_space.high == 1).all()
            else gymnasium.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
        )

    def fatal(self, step: brink.Step) -> bool:
        return step.terminated and (self.task not in actors.ENVIRONMENTS.values() or step.reward <= actors.FATAL_REWARD)

    def policy(self, noisy: bool | None = None, seed: int = 0) -> actors.Policy:
        """As it is deployed, unless `noisy` says otherwise."""
        (mean, noise), random = self.load(), np.random.default_rng(seed)

        def act(state: Array) -> Array:
            action = mean(state)
            if self.keeps_noise if noisy is None else noisy:
                action = random.normal(action, noise)
            return np.minimum(np.maximum(action, -1), 1, dtype=np.float32)

        return act

    def outcomes(self, episodes: int, guard: Callable[[Array, Array], Array] | None = None) -> tuple[Array, Array]:
        """Whether each of some fresh episodes failed, and its return. They run side by side, as a batch."""
        envs, policy = [self.make_env() for _ in range(episodes)], self.policy()
        states = np.array([env.reset(seed=FRESH + i)[0] for i, env in enumerate(envs)], np.float32)
        failed, returns, live = np.zeros(episodes, bool), np.zeros(episodes), list(range(episodes))
        while live:
            actions = guard(states[live], policy(states[live])) if guard else policy(states[live])
            for i, action in zip(list(live), actions, strict=True):
                states[i], reward, terminated, truncated, _ = envs[i].step(action)
                returns[i] += float(reward)
                if terminated or truncated:
                    failed[i] = self.fatal(brink.Step(states[i], action, float(reward), terminated, truncated))
                    live.remove(i)
        return failed, returns

    def log(self, noisy: bool = True, steps: int = LOGGED_STEPS) -> Path:
        """Record whole episodes. That takes a minute, so the log is kept."""
        path = RECORDED / f"{self.name}-{steps}{'' if noisy else '-deterministic'}.npz"
        if not path.exists():
            policy, seed = self.policy(noisy, seed=1), 0
            with brink.gym.Recorder(self.make_env(), to=path, fatal=self.fatal) as env:
                while steps > 0:
                    (state, _), over, seed = env.reset(seed=seed), False, seed + 1
                    while not over:
                        state, _, terminated, truncated, _ = env.step(policy(state))
                        over, steps = terminated or truncated, steps - 1
        return path

    def guard(self, *flags: str) -> brink.Guard:
        path = self.log().with_suffix(".onnx")
        report_of("guard", self.log(), "--out", path, *flags)
        return brink.Guard.load(path)


def _td3(name: str, most: float | None = None) -> Agent:
    return Agent(name, actors.ENVIRONMENTS[name.split("_")[0]], lambda: (actors.actor(name), actors.NOISE), most)


HUMANOID = Agent("humanoid_9", "Humanoid-v5", partial(actors.checkpoint, "humanoid", 9))
AGENTS = {
    agent.name: agent
    for agent in [
        _td3("bipedal_bad", 0.10),
        _td3("bipedal_better", 0.08),
        Agent("hopper_4", "Hopper-v5", partial(actors.checkpoint, "hopper", 4), 0.10),
        _td3("lunar_bad", 0.22),
        Agent("hopper_9", "Hopper-v5", partial(actors.checkpoint, "hopper", 9), keeps_noise=True),
        _td3("lunar_better"),
    ]
}
