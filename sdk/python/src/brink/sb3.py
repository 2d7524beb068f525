"""A Stable-Baselines3 callback that records what the training environments did."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from brink import normalisers
from brink.client import Model
from brink.judge import Fatal, Judge
from brink.lanes import Lanes, Results
from brink.outlet import Destination
from brink.recording import Options, Recording

if TYPE_CHECKING:
    from typing_extensions import Unpack


class RecorderCallback(BaseCallback):
    """Records each call of `learn`, with the observations and rewards that lie beneath any VecNormalize.

    It takes the options of `brink.gym.Recorder`. With `probabilities`, it also logs those of the discrete actions
    of PPO, A2C or DQN, at the cost of a second pass through the policy. With `checkpoint_every`, episodes get the
    agent "NAME-STEPS", after the last multiple of so many steps of training, so that a run can be compared with itself.
    """

    def __init__(
        self,
        to: Destination,
        fatal: Fatal | None = None,
        *,
        probabilities: bool = False,
        checkpoint_every: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__()
        self.recording: Recording | None = None
        self._judge = Judge(fatal, options.get("safe"))
        self._to, self._fatal, self._options = to, fatal, options
        self._probabilities, self._checkpoint_every = probabilities, checkpoint_every
        if checkpoint_every is not None and not (checkpoint_every >= 1 and isinstance(to, Model)):
            raise ValueError("checkpoint_every is a number of steps, and needs a server, since a file keeps no agents")

    @property
    def path(self) -> Path | None:
        """The file that the last call of `learn` wrote."""
        return self.recording.outlet.path if self.recording else None

    def _on_training_start(self) -> None:
        if self._probabilities and not (
            isinstance(self.model, PPO | A2C | DQN) and isinstance(self.model.action_space, Discrete)
        ):
            raise ValueError("probabilities=True needs PPO, A2C or DQN, and Discrete actions")
        if self.recording:  # still open if an exception ended the last call of learn
            self._on_training_end()
        normalizer = self.model.get_vec_normalize_env()
        env = normalizer.venv if normalizer else self.training_env
        normalisers.check(env.unwrapped)
        spaces = env.observation_space, env.action_space
        self.recording = Recording(*spaces, to=self._to, fatal=self._fatal, **self._options)
        self.recording.judge = self._judge  # which remembers what earlier calls of learn showed of the task
        self._lanes = Lanes(self.recording, env.num_envs)
        self._name_agent()
        observations = normalizer.get_original_obs() if normalizer else self.model._last_obs
        self._lanes.start(observations, whole=self.model.num_timesteps == 0)
        self._tap = _Tap(env)

    def _on_step(self) -> bool:
        taken, self._tap.steps = self._tap.steps, 0
        # Something else, such as an evaluation, may have used the environments. The last step may then be its own.
        if disturbed := taken != 1 or self._tap.was_reset:
            self._tap.was_reset = False
            self._lanes.start(self._tap.before, whole=False)
        actions, results = self._tap.actions, self._tap.results
        assert results is not None
        chances = self._lanes.read_probabilities(self._chances()) if self._probabilities and not disturbed else None
        self._name_agent()
        self._lanes.step(actions, {"actions": self._lanes.read_actions(actions), "probabilities": chances}, results)
        return True

    def _name_agent(self) -> None:
        assert self.recording is not None
        outlet, steps = self.recording.outlet, self.model.num_timesteps
        outlet.training_step = steps
        if every := self._checkpoint_every:
            outlet.set_agent(f"{self._options.get('agent') or 'checkpoint'}-{steps // every * every}")

    def _chances(self) -> Any:
        """Return the probabilities with which the step's actions were drawn. The policy has not changed since."""
        model: Any = self.model
        if not isinstance(self.model, DQN):
            with torch.no_grad():
                return model.policy.get_distribution(self.locals["obs_tensor"]).distribution.probs
        warming_up = model.num_timesteps - model.n_envs < model.learning_starts
        exploration = 1.0 if warming_up else model.exploration_rate
        greedy, _ = model.policy.predict(model._last_obs, deterministic=True)
        chances = np.full((model.n_envs, model.action_space.n), exploration / model.action_space.n)
        chances[np.arange(model.n_envs), greedy] += 1 - exploration
        return chances

    def _on_training_end(self) -> None:
        assert self.recording is not None
        self._tap.remove()
        self.recording.outlet.close()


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
