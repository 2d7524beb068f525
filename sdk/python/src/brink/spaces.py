"""Observations and actions as rows of named numbers.

The keys of a dictionary are taken in sorted order, so a row does not depend on how a space or a value was built.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from brink.batch import MAX_WIDTH, Floats, check_name


def flatten(value: Any) -> Floats:
    """Return one observation or action as a vector, which may share memory with it."""
    if isinstance(value, Mapping | tuple):
        return np.concatenate([flatten(part) for part in _parts(value)])
    return _floats(value).ravel()


def flatten_many(values: Any) -> Floats:
    """Return a batch, as a vector environment gives it, as a matrix with a row for each member."""
    if isinstance(values, Mapping | tuple):
        return np.concatenate([flatten_many(part) for part in _parts(values)], axis=1)
    rows = _floats(values)
    return rows.reshape(len(rows), math.prod(rows.shape[1:]))


def member(values: Any, index: int | slice) -> Any:
    """Return one member of a batch, or a slice of its members."""
    if isinstance(values, Mapping):
        return {key: member(part, index) for key, part in values.items()}
    if isinstance(values, tuple):
        return tuple(member(part, index) for part in values)
    return values[index]


def _floats(value: Any) -> Floats:
    """Convert anything like an array, including a torch tensor that has a gradient or lies on another device."""
    return np.asarray(value.detach().float().cpu().numpy() if hasattr(value, "detach") else value, np.float32)


def _parts(value: Mapping[Any, Any] | tuple[Any, ...]) -> Sequence[Any]:
    return [value[key] for key in sorted(value, key=str)] if isinstance(value, Mapping) else value


def numbered(width: int) -> list[str]:
    """Return the names of features that have none of their own."""
    return [f"obs_{i}" for i in range(width)]


def feature_names(space: Any, name: str = "") -> list[str]:
    """Name the values that `flatten` makes of a member of a Gymnasium space."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        parts = [(f"{name}_{key}" if name else str(key), space[key]) for key in sorted(space.keys(), key=str)]
        return [feature for path, part in parts for feature in feature_names(part, path)]
    name = name or "obs"
    if isinstance(space, spaces.Tuple):
        return [feature for i, part in enumerate(space) for feature in feature_names(part, f"{name}_{i}")]
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise ValueError(f"{name} is a {type(space).__name__} space, which is not a fixed row of numbers. {_DERIVE}")
    shape = space.shape or ()
    if math.prod(shape) > MAX_WIDTH:
        raise ValueError(f"{name} has the shape {shape}, like an image, and the limit is {MAX_WIDTH} values. {_DERIVE}")
    return ["_".join([name, *map(str, index)]) for index in np.ndindex(shape)]


_DERIVE = "Pass state=, a function from an observation to a short vector, and features=, the names of its values."


def check_features(features: Sequence[str], width: int | None = None) -> list[str]:
    if isinstance(features, str):
        raise TypeError(f"features must be a list of names, not the text {features!r}")
    names = [check_name("a feature's name", name) for name in features]
    if width is not None and len(names) != width:
        raise ValueError(f"features has {len(names)} names, but an observation has {width} values")
    if not 0 < len(names) <= MAX_WIDTH:
        raise ValueError(f"a state needs 1 to {MAX_WIDTH} features, not {len(names)}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two features are named {repeated[0]!r}: pass features=, with a different name for each")
    return names


def name_features(space: Any, features: Sequence[str] | None) -> list[str]:
    """Return the user's names for the values of a space, or else its own."""
    own = feature_names(space)
    return check_features(own if features is None else features, len(own))
