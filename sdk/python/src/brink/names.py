"""Turns observations and actions into rows of numbers, matching by name whatever carries names.

Dictionaries, named tuples, dataclasses, structured arrays, data frames and series carry names, which join as
`spaces.feature_names` joins those of a space. Arrays, lists and plain tuples carry none, and are read by position.
"""

import dataclasses
import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
_Shapes = tuple[tuple[str, tuple[int, ...]], ...]  # the name and the shape of each part of one observation

UNNAMED = "obs"
_POSITION = re.compile(r"(?:(?:obs|observations?|states?)_?)?(\d+)")
_PREFIX = re.compile(r"^(o:|(obs|observations?|states?)[./:])", re.IGNORECASE)  # which the reader of logs drops too
_SEPARATOR = re.compile(r"[./\[,]")
_PLAIN = frozenset({float, int, bool, np.float32, np.float64, np.int64})
_KEPT_ORDERS = 64


class OtherNames(ValueError):
    """A value carries names, and they are not the ones that are needed."""


class Names:
    """The names of a row's values, in order. Threads may share it.

    A value without names is not checked against them: the caller compares its width. With `plain_tuples`, the fields
    of a named tuple are positions, as in a Tuple space. A result may share memory with the value.
    """

    def __init__(self, names: Sequence[str], dtype: DTypeLike = np.float32, plain_tuples: bool = False) -> None:
        self.names = list(names)
        self._dtype, self._plain_tuples = dtype, plain_tuples
        self._orders: dict[_Shapes, NDArray[np.intp]] = {}

    def row(self, value: Any) -> Array:
        """Return one observation, or a table with one row, as a vector."""
        # The first two cases come at every step of an environment, so they skip the search for parts.
        if _is_plain_array(value):
            return np.asarray(value, self._dtype).ravel()
        if type(value) is dict and value and all(map(_is_plain_array, value.values())):
            shapes = tuple([(_label(key), part.shape) for key, part in value.items()])
            joined: Array = np.concatenate(list(value.values()), axis=None, dtype=self._dtype)
            return joined[self.order_of(shapes)]
        if _is_table(value) or _is_listed(value) and carries_names(value):
            return self.rows(value).ravel()
        parts = _Parts(value, False, self._dtype, self._plain_tuples)
        row = parts.joined()
        return row[self.order_of(parts.shapes())] if parts.named else row

    def rows(self, values: Any) -> Array:
        """Return a list of observations, or a batch as a vector environment or a table holds it, as a matrix."""
        if _is_listed(values):
            return np.stack([self.row(value) for value in values])
        parts = _Parts(values, True, self._dtype, self._plain_tuples)
        rows = parts.joined()
        return rows[:, self.order_of(parts.shapes())] if parts.named else rows

    def one_or_many(self, value: Any) -> Array:
        """Return a vector for what is one observation, and a matrix for a batch."""
        if _is_listed(value) or _is_table(value):
            return self.rows(value)
        parts = _Parts(value, False, self._dtype, self._plain_tuples)
        row, shapes = parts.joined(), [shape for _, shape in parts.shapes()]
        fits = row.size == len(self.names)
        if parts.named:
            return (
                self.rows(value) if not fits and _Parts(value, True, self._dtype).is_named_batch() else self.row(value)
            )
        if isinstance(value, tuple) and not fits and any(shapes):
            raise ValueError(
                f"this tuple has {row.size} values, and there are {len(self.names)} features. "
                "Pass several observations as a list, or a batch of a Tuple space to explain_many"
            )
        if isinstance(value, tuple) or len(shapes[0]) < 2 or (fits and shapes[0][0] != 1):
            return row
        return self.rows(value)

    def order_of(self, shapes: _Shapes) -> NDArray[np.intp]:
        """Return the place of each name among the values of some named parts."""
        if (found := self._orders.get(shapes)) is None:
            given = spell_out(shapes)
            squeezed = spell_out((name, tuple(size for size in shape if size != 1)) for name, shape in shapes)
            found = np.array(_match(self.names, squeezed) or order(self.names, given), np.intp)
            if len(self._orders) < _KEPT_ORDERS:
                self._orders[shapes] = found
        return found


def carries_names(value: Any) -> bool:
    """Whether an observation, or any in a list or a batch of them, carries names."""
    if type(value) in _PLAIN:
        return False
    return _fields(value, False) is not None or (_holds_objects(value) and any(map(carries_names, value)))


def names_in(values: Any, batch: bool = True) -> list[str]:
    """Return the names of the values of a batch's members, or of one observation. They are numbered if it has none."""
    if batch and _is_listed(values):
        values, batch = next(iter(values)), False
    parts = _Parts(values, batch, np.float32)
    own = spell_out(parts.shapes())
    return own if parts.named and not are_numbered(own) else numbered(len(own))


def nested_like(value: Any, row: Array, names: Names) -> dict[Any, Any]:
    """Return a row as dictionaries with the keys and shapes of a value that carries the row's names."""
    shapes = _Parts(value, False, row.dtype).shapes()
    own = row[np.argsort(names.order_of(shapes))]
    pieces = iter(np.split(own, np.cumsum([math.prod(shape) for _, shape in shapes])))

    def fill(part: Any) -> Any:
        if (fields := _fields(part, False)) is not None:
            return {key: fill(field) for key, field in fields}
        return tuple(map(fill, part)) if isinstance(part, tuple) else next(pieces).reshape(np.shape(part))[()]

    return dict(fill(value))


def numbered(width: int) -> list[str]:
    """Return the names of features that have none of their own."""
    return [f"{UNNAMED}_{i}" for i in range(width)]


def are_numbered(names: Sequence[str]) -> bool:
    """Whether names, such as obs_0 and obs_1, say no more than a position."""
    return _positions(names) is not None


def order(wanted: Sequence[str], given: Sequence[str]) -> list[int]:
    """Return the place among the given names of each wanted one. Raises OtherNames unless they are the same names."""
    if (places := _match(wanted, given)) is not None:
        return places
    needed, present = _spellings(wanted), _spellings(given)
    faults = {
        "Missing": [name for name, spelling in zip(wanted, needed, strict=True) if spelling not in present],
        "Unknown": [name for name, spelling in zip(given, present, strict=True) if spelling not in needed],
        "Repeated": [name for name, count in Counter(given).items() if count > 1],
    }
    found = "".join(f"{fault}: {_listed(names)}. " for fault, names in faults.items() if names)
    raise OtherNames(
        f"values are matched by name, and {_listed(given)} are not {_listed(wanted)}. {found}"
        "Give just those names, or a plain array in that order"
    )


def _match(wanted: Sequence[str], given: Sequence[str]) -> list[int] | None:
    if len(wanted) != len(given):
        return None
    for spell in (list, _spellings):
        places, needed = {name: at for at, name in enumerate(spell(given))}, spell(wanted)
        if len(places) == len(given) and places.keys() == set(needed):
            return [places[name] for name in needed]
    return _positions(given)


def _positions(names: Sequence[str]) -> list[int] | None:
    """Return the place of each number from 0 on, if the names are just those numbers."""
    if list(names) == [UNNAMED]:
        return [0]
    places = {int(found[1]): at for at, name in enumerate(names) if (found := _POSITION.fullmatch(name))}
    return [places[number] for number in range(len(names))] if places.keys() == set(range(len(names))) else None


def _spellings(names: Sequence[str]) -> list[str]:
    """Spell arm.grip as arm_grip and pose[1] as pose_1, and the only value of a vector x as x."""
    spelled = [_SEPARATOR.sub("_", _PREFIX.sub("", name)).replace("]", "") for name in names]
    known = set(spelled)
    return [name[:-2] if name.endswith("_0") and f"{name[:-2]}_1" not in known else name for name in spelled]


def spell_out(shapes: Iterable[tuple[str, tuple[int, ...]]]) -> list[str]:
    return ["_".join([name, *map(str, index)]) for name, shape in shapes for index in np.ndindex(shape)]


def _listed(names: Sequence[str], most: int = 12) -> str:
    shown = [f"{name!r:.60}" for name in names[:most]] + [f"and {len(names) - most} more"] * (len(names) > most)
    return f"[{', '.join(shown)}]"


class _Parts:
    """The arrays that one observation, or a batch of them, is made of."""

    def __init__(self, value: Any, batch: bool, dtype: DTypeLike, plain_tuples: bool = False) -> None:
        self.named = False
        self._batch, self._dtype, self._plain_tuples = batch, dtype, plain_tuples
        self._arrays: list[tuple[str, Array]] = []
        self._add("", value)

    def shapes(self) -> _Shapes:
        return tuple((name, array.shape[self._batch :]) for name, array in self._arrays)

    def is_named_batch(self) -> bool:
        return self.named and self._share_a_length()

    def _share_a_length(self) -> bool:
        lengths = {array.shape[:1] for _, array in self._arrays}
        return len(lengths) == 1 and () not in lengths

    def joined(self) -> Array:
        arrays = [array for _, array in self._arrays]
        if not arrays:
            raise ValueError("the observation holds no values")
        if not self._batch:
            return arrays[0].ravel() if len(arrays) == 1 else np.concatenate(arrays, axis=None)
        if not self._share_a_length():
            shapes = {name: array.shape for name, array in self._arrays}
            raise ValueError(f"each part of a batch needs a row for each member, but the shapes are {shapes!s:.200}")
        tables = [array.reshape(len(array), math.prod(array.shape[1:])) for array in arrays]
        return tables[0] if len(tables) == 1 else np.concatenate(tables, axis=1)

    def _add(self, name: str, value: Any) -> None:
        is_tuple = isinstance(value, tuple)
        fields = None if is_tuple and self._plain_tuples else _fields(value, self._batch)
        if fields is not None:
            self.named = True
            for key, field in fields:
                self._add(f"{name}_{_label(key)}" if name else _label(key), field)
        elif is_tuple:
            for i, part in enumerate(value):
                self._add(f"{name or UNNAMED}_{i}", part)
        elif self._batch and name and _is_listed(value):  # a column of dictionaries
            inner = Names(names_in(value), self._dtype)
            columns = inner.rows(value).T
            self._add(name, dict(zip(inner.names, columns, strict=True)) if carries_names(value) else columns.T)
        else:
            self._arrays.append((name or UNNAMED, numbers(value, self._dtype)))


def numbers(value: Any, dtype: DTypeLike = np.float32) -> Array:
    """Convert anything like an array, including a torch tensor that has a gradient or lies on another device."""
    if hasattr(value, "detach"):
        value = (value.detach().cpu().float() if dtype is np.float32 else value.detach().cpu().double()).numpy()
    elif hasattr(value, "to_numpy") and np.asarray(value).dtype == object:  # a column with a vector in each cell
        value = np.asarray(value).tolist()
    return np.asarray(value, dtype)


def _fields(value: Any, batch: bool) -> Iterable[tuple[Any, Any]] | None:
    """Return the named parts of a value, or None if it has no names. No library of tables is imported for that."""
    if type(value) in _PLAIN:
        return None
    if isinstance(value, np.ndarray | np.void):
        return [(name, value[name]) for name in value.dtype.names] if value.dtype.names else None
    if isinstance(value, Mapping):  # sorted, so that a row does not depend on how a dictionary was built
        return sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, tuple):
        return zip(value._fields, value, strict=True) if hasattr(value, "_fields") else None
    if hasattr(value, "iloc"):  # pandas. The index of a column numbers its rows, and names nothing.
        is_column = value.ndim == 1 and (batch or value.index.equals(type(value)(range(len(value))).index))
        return None if is_column else list(value.items())
    if hasattr(value, "columns"):  # Arrow and Polars
        return [(name, value[name]) for name in getattr(value, "column_names", value.columns)]
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def _label(key: Any) -> str:
    """Spell a key, which for a column of a data frame may have several levels."""
    return "_".join(str(level) for level in key if level != "") if isinstance(key, tuple) else str(key)


def _is_plain_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biuf"


def _holds_objects(value: Any) -> bool:
    if isinstance(value, list | tuple | deque):
        return True
    return getattr(value, "ndim", 0) == 1 and getattr(value, "dtype", None) == np.dtype(object)


def _is_listed(values: Any) -> bool:
    """Whether these are observations one after another, each with parts of its own."""
    if isinstance(values, tuple) or not _holds_objects(values):
        return False
    if hasattr(values, "iloc") and any(isinstance(label, str) for label in values.index):
        return False  # a row of a data frame
    return any(isinstance(value, tuple) or carries_names(value) for value in values)


def _is_table(value: Any) -> bool:
    is_structured = isinstance(value, np.ndarray) and value.dtype.names is not None and value.ndim > 0
    return is_structured or (hasattr(value, "columns") and not hasattr(value, "_fields") and hasattr(value, "shape"))
