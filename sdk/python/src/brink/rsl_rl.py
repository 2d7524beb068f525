"""Records an environment with rsl_rl's interface, such as Isaac Lab's RslRlVecEnvWrapper."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from brink.batchjudge import BatchJudge, Marks
from brink.batchrecorder import BatchRecorder
from brink.outlet import Destination, Options
from brink.step import Step

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Recorder:
    """Give it to the runner in place of the environment. `recorder` is its BatchRecorder.

    `state` is the group of the observations to record, or a function from all of them to an array or to named arrays.
    """

    env: Any
    recorder: BatchRecorder
    _judge: BatchJudge
    _state: Callable[[Any], Any]

    def __init__(
        self,
        env: Any,
        to: Destination,
        fatal: Marks,
        *,
        safe: Marks | bool | None = None,
        state: str | Callable[[Any], Any] = "policy",
        features: Sequence[str] | None = None,
        sample: float = 1,
        **options: Unpack[Options],
    ) -> None:
        read: Callable[[Any], Any] = (lambda observations: observations[state]) if isinstance(state, str) else state
        recorder = BatchRecorder(to, features, sample=sample, **options)
        vars(self).update(env=env, recorder=recorder, _judge=BatchJudge(fatal, safe), _state=read)
        recorder.start(read(env.get_observations()))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "env"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.env, name, value)  # the runner sets the episodes' lengths

    def reset(self, *arguments: Any, **options: Any) -> Any:
        result = self.env.reset(*arguments, **options)
        self.recorder.start(self._state(result[0] if isinstance(result, tuple) else result))
        return result

    def step(self, actions: Any) -> Any:
        taken = actions.clone()  # an environment may clip them in place
        result = observations, rewards, dones, extras = self.env.step(actions)
        done = dones.bool()
        timed_out = done & extras["time_outs"].bool() if "time_outs" in extras else done & False
        finals = extras.get("final_obs")
        step = Step(observations if finals is None else finals, taken, rewards, done & ~timed_out, timed_out, extras)
        finals = None if finals is None else self._state(finals)
        self.recorder.step(
            taken, self._state(observations), rewards, final_observations=finals, **self._judge.endings(step)
        )
        return result

    def close(self) -> None:
        self.recorder.close()
        if hasattr(self.env, "close"):
            self.env.close()
