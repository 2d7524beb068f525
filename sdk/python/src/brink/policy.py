"""Act with a policy that `brink train` wrote. It needs only NumPy.

policy = brink.Policy.load("policy.json")
observation, reward, terminated, truncated, info = env.step(policy.act(observation))
"""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink import documents
from brink.names import Names, numbered

VERSION = 1

Array = NDArray[np.float64]


class Policy:
    """A trained policy of any method. It keeps no state, so threads and episodes may share it."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        """Take the parsed JSON of a policy file. Raises ValueError if it is anything else."""
        documents.read(document, "policy", VERSION, self._read)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        """Read a policy file."""
        return documents.load(path, cls)

    def _read(self, document: Mapping[str, Any]) -> None:
        self.observation_size: int = document["environment"]["observation"]["size"]
        names = document["environment"]["observation"].get("names")
        self._names = Names(names or numbered(self.observation_size), np.float64)
        self._action = _Action(document["environment"]["action"])
        inputs, outputs = self.observation_size, self._action.outputs
        if sum(key in document for key in ("network", "experts", "steps")) != 1:
            raise ValueError('it needs exactly one of "network", "experts" and "steps"')

        # A function for the mean output and a factor for its noise, for each time step or one for all.
        self._steps: list[tuple[Callable[[Array], Array], Array | None]]
        if "steps" in document:
            self._steps = [(_controller(s, inputs, outputs), _factor(s, outputs)) for s in document["steps"]]
        elif "experts" in document:
            self._steps = [(_experts(document["experts"], inputs, outputs), _factor(document, outputs))]
        else:
            factor = None if self._action.discrete else _factor(document, outputs)
            self._steps = [(_network(document["network"], inputs, outputs), factor)]
        if not self._steps:
            raise ValueError('its "steps" are empty')

    def act(self, observation: Any, step: int | None = None, rng: np.random.Generator | None = None) -> Any:
        """Return the action for one observation: an int or an array, as the action space holds it.

        Without `rng` there is no noise; with it, the action is drawn as in training. A MOTO policy needs `step`, which
        counts from 0 in each episode. An observation that carries names is matched to the `--features` of the
        training. Pass one with Discrete parts, which training saw one-hot, through `gymnasium.spaces.flatten` first.
        """
        if step is None and len(self._steps) > 1:
            raise ValueError("this policy has a controller for each time step: pass step, from 0 in each episode")
        if step is not None and step < 0:
            raise ValueError(f"the step is {step}; steps count from 0")
        mean, factor = self._steps[min(step or 0, len(self._steps) - 1)]
        output = mean(self._vector(observation))
        if rng is not None:
            # The greatest logit after Gumbel noise is a soft-max draw.
            output += rng.gumbel(size=len(output)) if factor is None else factor @ rng.standard_normal(len(output))
        return self._action.decode(output)

    def probabilities(self, observation: Any) -> Array:
        """Return the chance of each action under a soft-max policy, which PAPI trains for discrete actions."""
        mean, factor = self._steps[0]
        if factor is not None:
            raise ValueError("only a PAPI policy with discrete actions has probabilities")
        logits = mean(self._vector(observation))
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits)))

    def _vector(self, observation: Any) -> Array:
        vector = self._names.row(observation)
        if len(vector) != self.observation_size:
            raise ValueError(
                f"the observation has {len(vector)} numbers, but the policy takes {self.observation_size}. "
                "One that is not from a Box needs gymnasium.spaces.flatten"
            )
        if not np.isfinite(vector).all():
            raise ValueError("the observation is not finite")
        return vector


class _Action:
    """Turns a policy's output into an action. For a bounded dimension, -1 and 1 stand for the bounds."""

    def __init__(self, space: Mapping[str, Any]) -> None:
        self.discrete = space["type"] == "discrete"
        if self.discrete:
            self.outputs, self._start = int(space["n"]), int(space.get("start", 0))
            return
        if space["type"] != "box":
            raise ValueError(f"the action's type is {space['type']!r}")
        bounds = [
            (-math.inf if low is None else low, math.inf if high is None else high)
            for low, high in zip(space["low"], space["high"], strict=True)
        ]
        units = [(min(max(0, a), b), 1) if math.isinf(b - a) else ((a + b) / 2, (b - a) / 2) for a, b in bounds]
        self.outputs = len(bounds)
        self._low, self._high = np.array(bounds, float).T
        self._centre, self._scale = np.array(units, float).T
        self._shape = self._low.reshape(space.get("shape", -1)).shape
        self._dtype = np.float32 if space.get("float32") else np.float64

    def decode(self, output: Array) -> Any:
        if self.discrete:
            return self._start + int(output.argmax())
        action = np.clip(self._centre + self._scale * output, self._low, self._high)
        return action.astype(self._dtype).reshape(self._shape)


def _numbers(name: str, values: Any, *shape: int) -> Array:
    array = np.array(values, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"its {name} must be finite numbers of shape {shape}")
    return array


def _factor(holder: Mapping[str, Any], size: int) -> Array:
    rows = [row + [0] * (size - 1 - i) for i, row in enumerate(holder["cholesky"])]
    return _numbers("cholesky", rows, size, size)


def _controller(step: Mapping[str, Any], inputs: int, outputs: int) -> Callable[[Array], Array]:
    gain, offset = _numbers("gain", step["gain"], outputs, inputs), _numbers("offset", step["offset"], outputs)
    return lambda state: gain @ state + offset


def _experts(mixture: Mapping[str, Any], inputs: int, outputs: int) -> Callable[[Array], Array]:
    count = len(mixture["weights"])
    metric, weights = _numbers("metric", mixture["metric"], inputs), _numbers("weights", mixture["weights"], count)
    prototypes = _numbers("prototypes", mixture["prototypes"], count, inputs)
    actions = _numbers("actions", mixture["actions"], count, outputs)
    if min(metric.min(), weights.min()) < 0:
        raise ValueError("its metric and weights must not be negative")

    def mean(state: Array) -> Array:
        shares = weights * np.exp(-((prototypes - state) ** 2) @ metric)
        return np.asarray(shares @ actions / (1 + shares.sum()))

    return mean


def _network(network: Mapping[str, Any], inputs: int, outputs: int) -> Callable[[Array], Array]:
    shift, scale = _numbers("shift", network["shift"], inputs), _numbers("scale", network["scale"], inputs)
    if scale.min() <= 0:
        raise ValueError("its scale must be positive")
    sizes = [inputs, *map(len, network["layers"][:-1]), outputs]
    *hidden, head = (_numbers("layers", rows, sizes[i + 1], sizes[i] + 1) for i, rows in enumerate(network["layers"]))

    def mean(state: Array) -> Array:
        values = (state - shift) / scale
        for layer in hidden:
            values = np.tanh(layer[:, :-1] @ values + layer[:, -1])
        return head[:, :-1] @ values + head[:, -1]

    return mean
