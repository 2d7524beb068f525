"""The names of the values of a Gymnasium space, and the members of its batches."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from brink import names
from brink.batch import MAX_WIDTH, check_name
from brink.problems import log


def member(values: Any, index: int | slice) -> Any:
    """Return one member of a batch, or a slice of its members."""
    if isinstance(values, Mapping):
        return {key: member(part, index) for key, part in values.items()}
    if isinstance(values, tuple):
        parts = (member(part, index) for part in values)
        return type(values)(*parts) if hasattr(values, "_fields") else tuple(parts)
    return getattr(values, "iloc", values)[index]


def count(values: Any) -> int:
    """Return the number of a batch's members."""
    if isinstance(values, Mapping):
        return count(next(iter(values.values())))
    return count(values[0]) if isinstance(values, tuple) else len(values)


Shapes = Sequence[tuple[str, tuple[int, ...]]]  # the name and the shape of each part of an observation


def feature_names(space: Any) -> list[str]:
    """Name the values of a member of a Gymnasium space."""
    return names.spell_out(shapes(space))


def shapes(space: Any, name: str = "") -> Shapes:
    """Return the parts of a member of a Gymnasium space. The keys of a Dict are taken in sorted order."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        parts = [(f"{name}_{key}" if name else str(key), space[key]) for key in sorted(space.keys(), key=str)]
        return [own for path, part in parts for own in shapes(part, path)]
    name = name or "obs"
    if isinstance(space, spaces.Tuple):
        return [own for i, part in enumerate(space) for own in shapes(part, f"{name}_{i}")]
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise ValueError(f"{name} is a {type(space).__name__} space, which is not a fixed row of numbers. {_DERIVE}")
    shape = space.shape or ()
    if math.prod(shape) > MAX_WIDTH:
        raise ValueError(f"{name} has the shape {shape}, like an image, and the limit is {MAX_WIDTH} values. {_DERIVE}")
    return [(name, shape)]


_DERIVE = (
    "Pass state=, a function from an observation to a short vector, and features=, the names of its values. "
    "For images, pass an encoder of brink.vision as state="
)
_RENAME = "To rename or choose values, pass state= too, a function from an observation to a list of them"
_INDEXED = re.compile(r"obs(_\d+)*")  # the names of the values of a space without keys


def check_features(features: Sequence[str], width: int | None = None) -> list[str]:
    if isinstance(features, str):
        raise TypeError(f"features must be a list of names, not the text {features!r}")
    checked = [check_name("a feature's name", name) for name in features]
    if width is not None and len(checked) != width:
        raise ValueError(f"features has {len(checked)} names, but an observation has {width} values")
    if not 0 < len(checked) <= MAX_WIDTH:
        raise ValueError(f"a state needs 1 to {MAX_WIDTH} features, not {len(checked)}")
    if repeated := [name for name, count in Counter(checked).items() if count > 1]:
        raise ValueError(f"two features are named {repeated[0]!r}: give each a name of its own")
    return checked


def are_keys(own: Sequence[str]) -> bool:
    """Whether an observation's own names say more than where its values lie."""
    return not (names.are_numbered(own) or all(map(_INDEXED.fullmatch, own)))


def choose_features(own: Sequence[str], features: Sequence[str] | None) -> list[str]:
    """Return the user's names for an observation's values, or else its own. If it has names, the user only orders."""
    if len(own) > MAX_WIDTH:
        raise ValueError(
            f"an observation has {len(own)} values, like an image, and the limit is {MAX_WIDTH}. {_DERIVE}"
        )
    chosen = check_features(own if features is None else features, len(own))
    try:
        names.order(chosen, own)
    except names.OtherNames as error:
        if are_keys(own):
            raise names.OtherNames(f"features= is not what an observation holds: {error}. {_RENAME}") from None
    return chosen


def derived_features(features: Sequence[str] | None) -> list[str]:
    if features is None:
        raise ValueError("state= needs features=, the names of the values that it returns")
    return check_features(features)


def action_names(space: Any) -> list[str]:
    """Return the names of an action's values, or none if actions cannot be logged."""
    try:
        own = feature_names(space)
    except ValueError:
        own = []
    if not 0 < len(own) <= MAX_WIDTH:
        log.warning("brink: actions are not recorded, as they are no row of at most %d numbers", MAX_WIDTH)
        return []
    return own


def first_action(space: Any) -> int:
    """Return the number of a Discrete space's first action, which is logged as 0."""
    from gymnasium.spaces import Discrete

    return int(space.start) if isinstance(space, Discrete) else 0
