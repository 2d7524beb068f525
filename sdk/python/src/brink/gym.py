"""Gymnasium wrappers that record episodes, and that put the current risk into `info`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

try:
    import gymnasium
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("brink.gym needs Gymnasium: pip install 'gymnasium>=1.1'", name=error.name) from error
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv, VectorWrapper

from brink import normalisers
from brink.batch import Floats
from brink.guard import Guard
from brink.guarding import Guarding
from brink.judge import Fatal
from brink.lanes import Lanes, Results
from brink.monitor import Monitor, VectorMonitor
from brink.outlet import Destination, Records
from brink.recording import Lane, Options, Recording, unpack
from brink.step import Step

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Monitor", "Recorder", "Step", "VectorMonitor", "VectorRecorder"]


class Recorder(Records, gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Records an environment's episodes to a model on a server, or to an .npz file that `close` writes.

    `fatal` is given each episode's last `Step`, and says whether it was a failure. It may be a dictionary of such
    functions by cause. A `guard` acts in a random `guard_share` of the episodes, and both the proposed and the applied
    action are logged. docs/python.md describes the options.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        to: Destination,
        fatal: Fatal | None = None,
        *,
        guard: Guard | None = None,
        guard_share: float = 1,
        **options: Unpack[Options],
    ) -> None:
        arguments: dict[str, Any] = {"to": to, "fatal": fatal, "guard": guard, "guard_share": guard_share}
        gymnasium.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments, **options)
        gymnasium.Wrapper.__init__(self, env)
        normalisers.check(env)
        self.recording = Recording(env.observation_space, env.action_space, to=to, fatal=fatal, **options)
        self.outlet, self._lane = self.recording.outlet, Lane(self.recording)
        self._guarding = None if guard is None else Guarding(guard, guard_share, self.recording, env.action_space)
        self._probabilities = b""
        self._proposed: bytes | None = None  # None until one is set; empty where the next action is the policy's own

    def set_proposed(self, action: Any) -> None:
        """Log, with the next step, the action that the policy proposed before a guard or a filter changed it."""
        self._proposed = self.recording.pack_action(action)

    def set_probabilities(self, probabilities: Any) -> None:
        """Log, with the next step, the probability that the agent gave each discrete action."""
        self._probabilities = self.recording.pack_probabilities(probabilities)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._lane.finish()
        observation, info = self.env.reset(seed=seed, options=options)
        self._lane.start(self.recording.pack_state(observation))
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        recording, lane = self.recording, self._lane
        packed = recording.pack_action(action)  # first, since an environment may clip it in place
        tail, self._probabilities = self._probabilities, b""
        if self._proposed is not None or lane.guarded:
            tail += (self._proposed or packed) if recording.logs_proposed() else b""
            self._proposed = None if self._proposed is None else b""
            if self._guarding and lane.guarded and lane.state is not None:
                own = unpack(packed)[None] - np.float32(recording.layout.first_choice)
                if not np.array_equal(
                    guarded := self._guarding.apply(unpack(lane.state)[None], own, True), own, equal_nan=True
                ):
                    [action] = self._guarding.for_env(guarded)
                    packed = recording.pack_action(action)
        try:
            result = self.env.step(action)
        except BaseException:
            lane.finish()
            raise
        try:
            observation, reward, terminated, truncated, info = result
        except ValueError:  # Safety-Gymnasium returns a cost too
            observation, reward, cost, terminated, truncated, info = cast(Any, result)
            info = {**info, "cost": cost}
            recording.expect_cost()
        if lane.state is not None:
            state, rest = (
                recording.pack_state(observation),
                packed + recording.pack_results(reward, info) + tail,
            )
            if terminated or truncated:
                flags, length = (bool(terminated), bool(truncated)), lane.length + 1 if lane.whole else None
                ending = recording.decide(Step(observation, action, cast(float, reward), *flags, info, length))
                lane.finish(ending, ended=True, last_row=state + rest)
            else:
                lane.add(state, rest)
        elif not (terminated or truncated):  # the environment has reset itself, or a step went unseen
            lane.start(recording.pack_state(observation), whole=lane.ended)
        return result

    def close(self) -> None:
        self.outlet.close()
        super().close()


class VectorRecorder(Records, VectorWrapper):
    """A `Recorder` for a vector environment, in any autoreset mode."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        to: Destination,
        fatal: Fatal | None = None,
        *,
        guard: Guard | None = None,
        guard_share: float = 1,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(env)
        normalisers.check(env)
        spaces = env.single_observation_space, env.single_action_space
        self.recording = Recording(*spaces, to=to, fatal=fatal, **options)
        self.outlet, self._lanes = self.recording.outlet, Lanes(self.recording, env.num_envs)
        self._guarding = None if guard is None else Guarding(guard, guard_share, self.recording, spaces[1])
        self._probabilities: Floats | None = None
        self._proposed: Floats | None = None
        self._proposes = False  # once it is set, every step logs one
        # The attribute comes first: vector environments of one class share, and overwrite, their metadata.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        if mode is None:
            raise ValueError("the environment does not say when it resets: set its metadata['autoreset_mode']")
        self._mode = AutoresetMode(mode)
        # Without shared memory, the workers of an AsyncVectorEnv still owe their automatic reset after a manual one.
        unshared = isinstance(env.unwrapped, AsyncVectorEnv) and not env.unwrapped.shared_memory
        self._may_reset_twice = unshared and self._mode is AutoresetMode.NEXT_STEP
        self._just_ended = np.zeros(env.num_envs, bool)

    def set_probabilities(self, probabilities: Any) -> None:
        """Log, with the next step, a row of action probabilities for each environment."""
        self._probabilities = self._lanes.read_probabilities(probabilities)

    def set_proposed(self, actions: Any) -> None:
        """Log, with the next step, the actions that the policy proposed before a guard or a filter changed them."""
        self._proposed, self._proposes = self._lanes.read_actions(actions), True

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask")  # first, since the environment removes it
        observations, infos = self.env.reset(seed=seed, options=options)
        self._lanes.start(observations, mask)
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        # A tuple is a batch of a Tuple space, unless the space is another: then it has an action for each environment.
        plain = isinstance(actions, tuple) and not isinstance(self.single_action_space, gymnasium.spaces.Tuple)
        batch = list(actions) if plain else actions
        lanes, logged = self._lanes, {"probabilities": self._probabilities}
        logged["actions"] = own = lanes.read_actions(batch)
        if own is not None and (self._guarding or self._proposes) and self.recording.logs_proposed():
            logged["proposed"] = own if self._proposed is None else self._proposed
            if not self._proposes:
                logged["proposed"] = np.where(lanes.guarded[:, None], own, np.float32("nan"))
        self._probabilities = self._proposed = None
        if own is not None and self._guarding:
            logged["actions"] = guarded = self._guarding.apply(lanes.states, own, lanes.guarded & lanes.running)
            if (changed := (guarded != own).any(axis=1) & lanes.guarded & np.isfinite(own).all(axis=1)).any():
                actions = batch = np.array(batch, self.single_action_space.dtype)
                actions[changed] = self._guarding.for_env(guarded[changed])
        try:
            result = self.env.step(actions)
        except BaseException:
            lanes.stop()
            raise
        observations, rewards, *costs, terminated, truncated, infos = cast(Any, result)
        if self._may_reset_twice:
            done = terminated | truncated
            lanes.stop(self._just_ended & (rewards == 0) & ~done, ended=True)
            self._just_ended = done
        results = Results(observations, rewards, terminated, truncated, lambda i: _info_of(infos, i))
        if costs:  # as Safety-Gymnasium returns them
            self.recording.expect_cost()
            [results.costs] = costs
        if self._mode is AutoresetMode.SAME_STEP:
            results.final = lambda i: _info_of(infos, i)["final_obs"]
            results.info = lambda i: _info_of(infos, i, final=terminated[i] or truncated[i])
        lanes.step(batch, logged, results)
        return result

    def close(self, **kwargs: Any) -> None:
        if hasattr(self, "outlet"):  # Gymnasium also closes a wrapper whose constructor raised
            self.outlet.close()
            self.env.close(**kwargs)


def _info_of(infos: Any, index: int, final: bool = False) -> Mapping[str, Any]:
    """Return one environment's info, from a dictionary of arrays with masks or from a list."""
    if not isinstance(infos, Mapping):
        return infos[index]["final_info"] if final else infos[index]  # type: ignore[no-any-return]
    if final:
        return _info_of(infos.get("final_info", {}), index)
    return {
        key: _info_of(values, index) if isinstance(values, Mapping) else values[index]
        for key, values in infos.items()
        if (infos[f"_{key}"][index] if f"_{key}" in infos else not str(key).startswith("_") and _is_batch(values))
    }


def _is_batch(values: Any) -> bool:
    return isinstance(values, Mapping | list) or np.ndim(values) > 0
