"""Joins NumPy, torch and JAX arrays where they lie, and brings many steps to the host in one copy."""

import itertools
import sys
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink.batch import Floats
from brink.names import numbers


def _library(array: Any) -> str:
    return type(array).__module__.partition(".")[0].removesuffix("lib") if type(array) is not np.ndarray else "numpy"


def is_on_host(array: Any) -> bool:
    return bool(array.is_cpu) if hasattr(array, "detach") else _library(array) != "jax"


def join(parts: Sequence[Any], runs: Sequence[int], chosen: Any, spare: deque[Floats]) -> Any:
    """Return a float32 copy of some matrices side by side, on the device of the first, without waiting for it.

    `chosen` picks rows, and comes from `indices`. On the host the copy is flat, and may reuse a spare one: each of
    the `runs` of matrices lies apart, which is quicker to write and to read.
    """
    if is_on_host(first := parts[0]):
        matrices = [on_host(part) if chosen is None else on_host(part)[chosen] for part in parts]
        size, at, rest = sum(matrix.size for matrix in matrices), 0, iter(matrices)
        flat = spare.pop() if spare else None
        flat = flat if flat is not None and flat.size == size else np.empty(size, np.float32)
        for run in (list(itertools.islice(rest, count)) for count in runs):
            out = flat[at : (at := at + sum(matrix.size for matrix in run))]
            np.concatenate(run, axis=1, out=out.reshape(len(run[0]), -1), casting="unsafe")
        return flat
    if hasattr(first, "detach"):
        torch = sys.modules["torch"]
        joined = torch.cat([torch.as_tensor(part, device=first.device).detach().float() for part in parts], dim=1)
    else:
        joined = sys.modules["jax"].numpy.concatenate(parts, axis=1, dtype=np.float32)
        joined = joined.copy() if len(parts) == 1 else joined  # the caller may give its buffer away
    return joined if chosen is None else joined[chosen]


def part(joined: Floats, count: int, columns: slice) -> Floats:
    """Return the columns of one run, from what `join` made of matrices with `count` rows."""
    if joined.ndim == 2:
        return joined[:, columns]
    return joined[count * columns.start : count * columns.stop].reshape(count, -1)


def indices(rows: NDArray[np.intp], like: Any) -> Any:
    """Return the numbers of some rows, on the device of an array."""
    is_torch = hasattr(like, "detach") and not is_on_host(like)
    return sys.modules["torch"].as_tensor(rows, device=like.device) if is_torch else rows


def stack(matrices: Sequence[Any], out: Floats) -> Floats:
    """Copy what `join` left on a device into an array on the host."""
    if hasattr(matrices[0], "detach"):
        torch = sys.modules["torch"]
        torch.from_numpy(out).copy_(torch.stack(matrices))
    else:
        out[:] = sys.modules["jax"].numpy.stack(matrices)
    return out


def on_host(array: Any) -> NDArray[Any]:
    return array if type(array) is np.ndarray else numbers(array)
