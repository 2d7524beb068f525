"""Serve a Gymnasium environment to `brink train`.

    brink train --method papi -- python -m brink.env CartPole-v1

For an environment with wrappers, or one that is not registered, call `serve` from a script of your own.
"""

import argparse
import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from brink import names
from brink.spaces import are_keys

PROTOCOL = "brink-env"
VERSION = 1

# Environments write "no bound" as the largest float32 as often as infinity.
_UNBOUNDED = 1e30

Message = dict[str, Any]


def serve(make: Callable[[], Any], *, name: str | None = None, features: Sequence[str] | None = None) -> None:
    """Answer `brink train` on standard input and output until it is done, with environments from `make`.

    From this call on, whatever the process prints goes to standard error. A checkpoint resumes only on an
    environment of the same `name`, which is the command line by default. `features` names the observation's numbers.
    """
    requests, answers = _take_standard_streams()
    copies = _Copies(make, name, features)
    try:
        for line in requests:
            try:
                answer = json.dumps(copies.answer(json.loads(line)), separators=(",", ":"))
            except Exception as error:
                if not isinstance(error, _Refusal):
                    traceback.print_exc()
                answer = json.dumps({"error": str(error) if isinstance(error, _Refusal) else repr(error)})
            print(answer, file=answers, flush=True)
    finally:
        copies.close()


def _take_standard_streams() -> tuple[TextIO, TextIO]:
    """Keep the protocol's streams from all other code, C libraries and child processes included."""
    requests, answers = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return requests, answers


class _Refusal(Exception):
    """A failure whose message says all that a traceback would."""


class _Copies:
    """The environments of one run. Gymnasium is imported late, since importing can print."""

    def __init__(self, make: Callable[[], Any], name: str | None, features: Sequence[str] | None) -> None:
        self._make, self._name, self._features = make, name, features
        self._envs: list[Any] = []

    def answer(self, request: Message) -> Message:
        return {"open": self._open, "reset": self._reset, "step": self._step}[request["op"]](request)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _open(self, request: Message) -> Message:
        from gymnasium import spaces

        if (request.get("protocol"), request.get("version")) != (PROTOCOL, VERSION):
            raise _Refusal(
                f"brink.env speaks version {VERSION} of the protocol. Install the release that matches brink"
            )
        for _ in range(request["envs"]):
            self._envs.append(self._make())
        if len({id(env.unwrapped) for env in self._envs}) < len(self._envs):
            raise _Refusal("the function given to serve() must make a new environment at every call")
        first = self._envs[0]
        self._observations, self._actions = first.observation_space, first.action_space
        if not self._observations.is_np_flattenable:
            raise _Refusal(f"observations from {self._observations} are not vectors. Add a wrapper that makes them so")
        self._flatten = spaces.flatten.dispatch(type(self._observations))
        self._discrete = isinstance(self._actions, spaces.Discrete)
        return {
            "protocol": PROTOCOL,
            "version": VERSION,
            "name": self._name,
            "max_steps": first.spec and first.spec.max_episode_steps,
            "observation": {"size": int(spaces.flatdim(self._observations)), "names": self._names()},
            "action": _describe(self._actions),
        }

    def _names(self) -> list[str]:
        """Return the user's names. Where the space has keys they must be those, in any order."""
        features = list(self._features or [])
        if not (features and are_keys(own := _flattened_names(self._observations))):
            return features
        try:
            return [features[at] for at in names.order(own, features)]
        except names.OtherNames as error:
            raise _Refusal(f"the features are not those of the observation space: {error}") from error

    def _reset(self, request: Message) -> Message:
        starts = [self._envs[i].reset(seed=seed)[0] for i, seed in zip(request["envs"], request["seeds"], strict=True)]
        return {"observations": self._vectors(starts)}

    def _step(self, request: Message) -> Message:
        actions = request["actions"]
        if not self._discrete:
            actions = np.array(actions, self._actions.dtype).reshape(len(actions), *self._actions.shape)
        steps = [self._envs[i].step(action) for i, action in zip(request["envs"], actions, strict=True)]
        observations, rewards, terminated, truncated, _ = zip(*steps, strict=True)
        return {
            "observations": self._vectors(observations),
            "rewards": _finite("a reward", np.array(rewards, float).reshape(len(steps))),
            "terminated": [bool(flag) for flag in terminated],
            "truncated": [bool(flag) for flag in truncated],
        }

    def _vectors(self, observations: Sequence[Any]) -> Any:
        return _finite("an observation", np.array([self._flatten(self._observations, o) for o in observations], float))


def _flattened_names(space: Any, name: str = "") -> list[str]:
    """Name what `gymnasium.spaces.flatten` makes: keys in the space's own order, and Discrete values one-hot."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        parts = [(f"{name}_{key}" if name else str(key), part) for key, part in space.items()]
    elif isinstance(space, spaces.Tuple):
        parts = [(f"{name or 'obs'}_{i}", part) for i, part in enumerate(space)]
    else:
        shape = space.shape if isinstance(space, spaces.Box | spaces.MultiBinary) else (spaces.flatdim(space),)
        return ["_".join([name or "obs", *map(str, index)]) for index in np.ndindex(shape)]
    return [feature for path, part in parts for feature in _flattened_names(part, path)]


def _finite(what: str, values: NDArray[np.float64]) -> Any:
    if not np.isfinite(values).all():
        raise _Refusal(f"it returned {what} that is NaN or infinite")
    return values.tolist()


def _describe(space: Any) -> Message:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return {"type": "discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        low, high = ([x if abs(x) < _UNBOUNDED else None for x in b.ravel().tolist()] for b in (space.low, space.high))
        return {"type": "box", "low": low, "high": high, "shape": space.shape, "float32": space.dtype == np.float32}
    raise _Refusal(f"its actions are {space}; brink trains Discrete actions and Box actions of floats. Add a wrapper")


def _json_object(text: str) -> Message:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("""needs a JSON object, such as '{"continuous": true}'""")
    return value


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m brink.env",
        description="Serve a Gymnasium environment to brink train.",
        epilog="example: brink train --method papi -- python -m brink.env CartPole-v1",
    )
    parser.add_argument("id", metavar="ENV_ID", help="a registered id, or MODULE:ID to import MODULE first")
    parser.add_argument("--kwargs", type=_json_object, default={}, metavar="JSON", help="arguments for gymnasium.make")
    parser.add_argument("--features", type=lambda text: text.split(","), metavar="A,B", help="the observation's names")
    arguments = parser.parse_args()

    def make() -> Any:
        import gymnasium

        try:
            return gymnasium.make(arguments.id, **arguments.kwargs)
        except gymnasium.error.Error as error:
            raise _Refusal(str(error)) from error

    name = f"{arguments.id} {json.dumps(arguments.kwargs, sort_keys=True)}" if arguments.kwargs else arguments.id
    serve(make, name=name, features=arguments.features)


if __name__ == "__main__":
    main()
