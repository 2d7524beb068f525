"""A Stable-Baselines3 callback that records what the training environments did."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv

from brink.lanes import Lanes, Results
from brink.recording import Destination, Options, Recording
from brink.step import Fatal, check_fatal

if TYPE_CHECKING:
    from typing_extensions import Unpack


class RecorderCallback(BaseCallback):
    """Records each call of `learn`, with the observations and rewards that lie beneath any VecNormalize.

    It takes the options of `brink.gym.Recorder`. With `probabilities`, it also logs those of the discrete actions
    of PPO or A2C, at the cost of a second pass through the policy.
    """

    def __init__(
        self, to: Destination, fatal: Fatal | None = None, *, probabilities: bool = False, **options: Unpack[Options]
    ) -> None:
        super().__init__()
        self.recording: Recording | None = None
        self._to, self._fatal, self._options = to, check_fatal(fatal), options
        self._probabilities = probabilities

    @property
    def path(self) -> Path | None:
        """The file that the last call of `learn` wrote."""
        return self.recording.path if self.recording else None

    def _on_training_start(self) -> None:
        if self._probabilities and not (
            isinstance(self.model.policy, ActorCriticPolicy) and isinstance(self.model.action_space, Discrete)
        ):
            raise ValueError("probabilities=True needs an actor-critic policy, as in PPO, and Discrete actions")
        if self.recording:  # still open if an exception ended the last call of learn
            self._on_training_end()
        normalizer = self.model.get_vec_normalize_env()
        env = normalizer.venv if normalizer else self.training_env
        spaces = env.observation_space, env.action_space
        self.recording = Recording(*spaces, to=self._to, fatal=self._fatal, **self._options)
        self._lanes = Lanes(self.recording, env.num_envs)
        observations = normalizer.get_original_obs() if normalizer else self.model._last_obs
        self._lanes.start(observations, whole=self.model.num_timesteps == 0)
        self._tap = _Tap(env)

    def _on_step(self) -> bool:
        taken, self._tap.steps = self._tap.steps, 0
        if taken != 1 or self._tap.was_reset:  # something else, such as an evaluation, has used the environments
            self._tap.was_reset = False
            self._lanes.start(self._tap.before, whole=False)
        actions, results = self._tap.actions, self._tap.results
        assert results is not None
        self._lanes.step(actions, self._lanes.pack_actions(actions), self._pack_probabilities(), results)
        return True

    def _pack_probabilities(self) -> list[bytes] | None:
        if not self._probabilities:
            return None
        policy: Any = self.model.policy
        with torch.no_grad():
            chances = policy.get_distribution(self.locals["obs_tensor"]).distribution.probs
        return self._lanes.pack_probabilities(chances.cpu().numpy())

    def _on_training_end(self) -> None:
        assert self.recording is not None
        self._tap.remove()
        self.recording.close()


class _Tap:
    """Keeps the last step of a VecEnv as it was before any wrapper saw it.

    VecNormalize clips a terminal observation in place, and a crash is just the outlier that it clips, so normalising
    cannot be undone afterwards. This shadows the environment's methods instead of wrapping it, because EvalCallback
    requires the training and evaluation environments to have the same wrappers.
    """

    _METHODS = ("reset", "step_async", "step_wait")

    def __init__(self, env: VecEnv) -> None:
        self.steps, self.was_reset = 0, False
        self.before: Any = None  # the observations that the last step started from
        self.actions: Any = None
        self.results: Results | None = None
        self._env = env
        self._observations: Any = None
        self._originals = {name: getattr(env, name) for name in self._METHODS}
        self._shadowed = {name: vars(env)[name] for name in self._METHODS if name in vars(env)}
        vars(env).update({name: getattr(self, name) for name in self._METHODS})

    def remove(self) -> None:
        if vars(self._env).get("step_wait") == self.step_wait:  # not while a later tap lies on top
            for name in self._METHODS:
                del vars(self._env)[name]
            vars(self._env).update(self._shadowed)

    def reset(self) -> Any:
        self._observations, self.was_reset = self._originals["reset"](), True
        return self._observations

    def step_async(self, actions: Any) -> None:
        self.actions = np.array(actions)
        self._originals["step_async"](actions)

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = result = self._originals["step_wait"]()
        kept = [dict(info) for info in infos]
        truncated = dones & np.array([bool(info.get("TimeLimit.truncated")) for info in kept])
        self.before, self._observations = self._observations, copy.deepcopy(observations)
        self.results = Results(
            self._observations,
            rewards.copy(),
            dones & ~truncated,
            truncated,
            info=kept.__getitem__,
            final=lambda i: kept[i]["terminal_observation"],
        )
        self.steps += 1
        return result
